//! Turns R's description of a `cell_set` into a source of cells.

use std::sync::mpsc::{SyncSender, sync_channel};

use cellshift_core::cells::{Aligned, Cell, CellSource, Change, Form, Joined, Mapped, Panel, Part};
use cellshift_core::numeric::curve::Curve;
use cellshift_core::{Error, Monitor, Result};
use extendr_api::prelude::{Rinternals, Robj};

use super::convert::{Element, count, elements, field, integers, optional, positions, reals, text};
use super::files::{events, hdf5_matrix, packed};
use super::matrices::{by_marker, in_memory};
use super::session::{Request, Session};

/// Runs `work` on the source, off R's thread.
pub fn with_source<T: Send>(
    source: &Robj,
    control: &Robj,
    work: impl FnOnce(&dyn CellSource, &Monitor) -> Result<T> + Send,
) -> Result<T> {
    let mut session = Session::new(control);
    let source = joined(source, &mut session)?;
    session.run(|monitor| work(&source, monitor))
}

fn joined<'a>(source: &'a Robj, session: &mut Session) -> Result<Joined<'a>> {
    let mut part = |part: &Element<'a>| -> Result<Part<'a>> {
        let destination = optional(field(part, "destination")).map(|rows| {
            let row = |&row: &i32| (row > 0).then(|| row as usize - 1);
            integers(&rows).iter().map(row).collect()
        });
        let source: Box<dyn CellSource> = match text(&field(part, "kind")) {
            "matrix" => Box::new(in_memory(part)?),
            "by_marker" => Box::new(by_marker(part)),
            "reader" => Box::new(ReadByR::new(part, session)),
            "fcs" => Box::new(events(part)),
            "hdf5" => Box::new(hdf5_matrix(part, ["genes", "cells"])),
            "packed" => Box::new(packed(part)),
            other => panic!("unknown kind of part {other}"),
        };
        let source = match optional(field(part, "alignment")) {
            Some(alignment) => {
                let of_batch = |curves| elements(curves).iter().map(curve).collect();
                let curves = elements(&field(&alignment, "curves")).iter().map(of_batch).collect();
                Box::new(Aligned { source, curves, batches: integers(&field(&alignment, "batches")) })
            }
            None => source,
        };
        let source = match optional(field(part, "change")) {
            Some(described) => Box::new(Mapped { source, change: change(&described) }),
            None => source,
        };
        Ok(Part { source, destination })
    };
    let parts = elements(&field(source, "parts")).iter().map(&mut part).collect::<Result<_>>()?;
    Ok(Joined::new(count(&field(source, "genes")), parts, reals(&field(source, "budget"))[0] as usize))
}

pub fn curve<'a>(table: &Element<'a>) -> Option<Curve<'a>> {
    (!table.is_null()).then(|| Curve { from: reals(&field(table, "from")), to: reals(&field(table, "to")) })
}

fn change(described: &Robj) -> Change {
    let number = |name: &str| reals(&field(described, name))[0];
    match optional(field(described, "cofactor")) {
        Some(cofactors) => Change::Asinh(reals(&cofactors).to_vec()),
        None => Change::Counts(Form { rate: number("rate"), tolerance: number("tolerance") }),
    }
}

/// Runs `work` on the cells and markers that `panel` chooses.
pub fn with_panel<T: Send>(
    source: &Robj,
    panel: &Robj,
    control: &Robj,
    work: impl FnOnce(&Panel, &Monitor) -> Result<T> + Send,
) -> Result<T> {
    let cells = optional(field(panel, "cells")).as_ref().map(positions);
    let markers = positions(&field(panel, "markers"));
    let cofactors = optional(field(panel, "cofactor")).map(|cofactors| reals(&cofactors).to_vec());
    with_source(source, control, |source, monitor| {
        work(&Panel { source, cells, markers, cofactors }, monitor)
    })
}

/// A matrix that only R can read, such as a DelayedArray.
struct ReadByR {
    genes: usize,
    cells: usize,
    bytes_per_cell: usize,
    /// Cells are asked for within aligned blocks of this many.
    block: usize,
    reader: usize,
    requests: SyncSender<Request>,
}

impl ReadByR {
    fn new(part: &Robj, session: &mut Session) -> Self {
        let (reader, requests) = session.add_reader(field(part, "read").clone());
        let [genes, cells, bytes_per_cell, block] =
            ["genes", "cells", "bytes_per_cell", "block"].map(|name| count(&field(part, name)));
        Self { genes, cells, bytes_per_cell, block, reader, requests }
    }
}

impl CellSource for ReadByR {
    fn genes(&self) -> usize {
        self.genes
    }

    fn cells(&self) -> usize {
        self.cells
    }

    fn bytes_per_cell(&self) -> usize {
        self.bytes_per_cell
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn read(&self, cells: &[usize]) -> Result<Vec<Cell<'_>>> {
        let mut read = Vec::with_capacity(cells.len());
        for block in cells.chunk_by(|a, b| a / self.block == b / self.block) {
            let (reply, answer) = sync_channel(1);
            let request = Request::Read { reader: self.reader, cells: block.to_vec(), reply };
            self.requests.send(request).map_err(|_| Error::Interrupted)?;
            read.extend(answer.recv().map_err(|_| Error::Interrupted)??);
        }
        Ok(read)
    }
}

/// Runs `work` on the source, with a list of groups of its columns.
pub fn with_groups<T: Send>(
    (source, groups, control): (&Robj, &Robj, &Robj),
    work: impl FnOnce(&dyn CellSource, &[&[usize]], &Monitor) -> Result<T> + Send,
) -> Result<T> {
    let groups: Vec<Vec<usize>> = elements(groups).iter().map(positions).collect();
    let groups: Vec<&[usize]> = groups.iter().map(Vec::as_slice).collect();
    with_source(source, control, |source, monitor| work(source, &groups, monitor))
}
