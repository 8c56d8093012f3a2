//! The entry point that sums up each marker in each population of each sample.

use cellshift_core::cells::{QuantileRequest, marker_quantiles};
use extendr_api::prelude::*;

use crate::bridge::convert::{count, field, indices, integers, outcome, reals};
use crate::bridge::source::with_panel;

#[extendr]
fn quantiles_of_markers(source: Robj, panel: Robj, options: Robj, control: Robj) -> Robj {
    let option = |name: &str| field(&options, name);
    let sizes: Vec<usize> = integers(&option("sample_sizes")).iter().map(|&size| size as usize).collect();
    let request = QuantileRequest {
        sample_sizes: &sizes,
        populations: &indices(&option("populations")),
        population_count: count(&option("population_count")),
        probabilities: reals(&option("probabilities")),
        thresholds: reals(&option("thresholds")),
    };
    let found =
        with_panel(&source, &panel, &control, |panel, monitor| marker_quantiles(panel, &request, monitor));
    outcome(found, Robj::from)
}

extendr_module! {
    mod quantiles;
    fn quantiles_of_markers;
}
