//! The entry points of the one pass over the cells.

use cellshift_core::summary::{self, SampledCells, Sums, WeightedCells};
use extendr_api::prelude::*;

use crate::bridge::convert::{
    Element, elements, factor, field, outcome, positions, reals, to_list, to_matrix,
};
use crate::bridge::recipe::recipe;
use crate::bridge::source::with_source;

/// R numbers each type's samples in order of appearance, as `factor` does.
fn sampled_cells(types: &Robj) -> Vec<SampledCells> {
    let one = |own: &Element| SampledCells {
        cells: positions(&field(own, "columns")),
        samples: factor(&field(own, "samples")),
    };
    elements(types).iter().map(one).collect()
}

#[extendr]
fn sum_counts(source: Robj, types: Robj, control: Robj) -> Robj {
    let types = sampled_cells(&types);
    let found =
        with_source(&source, &control, |source, monitor| summary::sum_counts(source, &types, monitor));
    outcome(found, |found| {
        to_list(found.into_iter().zip(&types).map(|(own, cells)| {
            let mut sums: Robj = match own.sums {
                Sums::Whole(sums) => sums.into(),
                Sums::Fractional(sums) => sums.into(),
            };
            sums.set_attrib(dim_symbol(), [own.squares.len() as i32, cells.samples.levels as i32])
                .expect("a matrix");
            list!(
                sums = sums,
                squares = own.squares,
                detected = own.detected,
                totals = own.totals,
                depth = own.depth,
                smallest = own.smallest
            )
            .into()
        }))
    })
}

#[extendr]
fn sum_values(source: Robj, types: Robj, steps: Robj, control: Robj) -> Robj {
    let (types, recipe) = (sampled_cells(&types), recipe(&steps));
    let found = with_source(&source, &control, |source, monitor| {
        summary::sum_values(source, &types, &recipe, monitor)
    });
    outcome(found, |found| {
        let convert = |own: summary::ValueSums| {
            list!(sums = to_matrix(own.sums.as_ref()), squares = own.squares, detected = own.detected)
        };
        to_list(found.into_iter().map(|own| convert(own).into()))
    })
}

#[extendr]
fn sum_weighted(source: Robj, types: Robj, steps: Robj, control: Robj) -> Robj {
    let sum = |own: &Element| (positions(&field(own, "at")), reals(&field(own, "weight")).to_vec());
    let one = |own: &Element| WeightedCells {
        cells: positions(&field(own, "columns")),
        sums: elements(&field(own, "sums")).iter().map(sum).collect(),
    };
    let (types, recipe): (Vec<WeightedCells>, _) =
        (elements(&types).iter().map(one).collect(), recipe(&steps));
    let found = with_source(&source, &control, |source, monitor| {
        summary::sum_weighted(source, &types, &recipe, monitor)
    });
    outcome(found, |found| to_list(found.iter().map(|sums| to_matrix(sums.as_ref()))))
}

extendr_module! {
    mod summary;
    fn sum_counts;
    fn sum_values;
    fn sum_weighted;
}
