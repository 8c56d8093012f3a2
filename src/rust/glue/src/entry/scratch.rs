//! Entry points that copy cells into temporary files.

use cellshift_core::cells::cells_in_budget;
use cellshift_core::parallel::Parallel;
use cellshift_formats::matrix_market::read_entries;
use cellshift_formats::scratch::{Transposer, regroup, transpose};
use extendr_api::prelude::*;

use crate::bridge::convert::{Element, count, elements, field, outcome, reals, text, to_list};
use crate::bridge::files::{from_stamped, hdf5_matrix, stamped};
use crate::bridge::session::Session;
use crate::bridge::source::with_groups;

/// `NULL` when the groups fit the budget, since one sweep then reads them all.
#[extendr]
fn regroup_cells(source: Robj, groups: Robj, path: &str, control: Robj) -> Robj {
    let copy = with_groups((&source, &groups, &control), |source, groups, monitor| {
        let is_large = groups.iter().map(|group| group.len()).sum::<usize>() > cells_in_budget(source);
        is_large.then(|| Ok((regroup(source, groups, path, monitor)?, source.bytes_per_cell()))).transpose()
    });
    outcome(copy, |copy| {
        copy.map_or(r!(NULL), |(file, bytes)| {
            list!(copy = from_stamped(file), bytes_per_cell = bytes as f64).into()
        })
    })
}

/// Copies each part that cannot be read by cell to its `target`, by way of `buckets`.
#[extendr]
fn copy_by_cell(parts: Robj, budget: f64, control: Robj) -> Robj {
    let job = |part: &Element| {
        let by_gene =
            (text(&field(part, "kind")) == "by_gene").then(|| hdf5_matrix(part, ["cells", "genes"]));
        let paths = ["buckets", "target"].map(|name| text(&field(part, name)).to_owned());
        let size = (count(&field(part, "cells")), reals(&field(part, "entries"))[0] as usize);
        (stamped(&field(part, "file")), by_gene, size, paths)
    };
    let jobs: Vec<_> = elements(&parts).iter().map(job).collect();
    let copies = Session::new(&control).run(|monitor| {
        jobs.into_iter().par_try_map(|(file, by_gene, (cells, entries), [buckets, target])| {
            let transposer = Transposer::new(cells, entries, &buckets, budget as usize)?;
            match by_gene {
                Some(matrix) => transpose(&matrix, &transposer, monitor)?,
                None => read_entries(&file, &transposer, monitor)?,
            }
            transposer.finish(&target, monitor)
        })
    });
    outcome(copies, |copies| to_list(copies.into_iter().map(from_stamped)))
}

#[extendr]
fn check_unchanged(file: Robj) -> Robj {
    outcome(stamped(&file).with(|_| Ok(())), |()| ().into())
}

extendr_module! {
    mod scratch;
    fn regroup_cells;
    fn copy_by_cell;
    fn check_unchanged;
}
