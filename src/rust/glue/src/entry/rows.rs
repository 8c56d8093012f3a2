//! The fit of rows, for the few numbers of each sample that R holds.

use cellshift_core::rows::{self, Added, ColumnFits, Noise};
use cellshift_core::{Monitor, genes};
use extendr_api::prelude::*;

use crate::bridge::convert::{factor, matrix, outcome, reals, to_matrix};
use crate::bridge::summaries::contrast;

#[extendr]
fn fit_columns(rows: Robj, values: Robj, by_observation: Robj, by_column: Robj, prior_df: f64) -> Robj {
    let noise = Noise { by_observation: reals(&by_observation), by_column: reals(&by_column) };
    let found = rows::fit_columns(&contrast(&rows), matrix(&values), noise, prior_df, &Monitor::default());
    outcome(found, |found: ColumnFits| {
        list!(
            effect = found.effects,
            unscaled = found.unscaled,
            variance = found.variances,
            known = found.known,
            df = found.dfs,
            roots = found.roots,
            retained = found.retained,
            residuals = to_matrix(found.residuals.as_ref())
        )
        .into()
    })
}

#[extendr]
fn added_variance(values: Robj, given: Robj, added: Robj, replicate: Robj) -> Robj {
    let found = rows::added_variance(matrix(&values), matrix(&given), matrix(&added), &factor(&replicate));
    outcome(found, |Added { share, p }| list!(share = share, p = p).into())
}

/// The constants of the genes' tests, so that a plan predicts the very tests that will be run.
#[extendr]
fn gene_test_constants() -> Robj {
    list!(
        well_counted = genes::WELL_COUNTED,
        barely_counted = genes::BARELY_COUNTED,
        prior_df = genes::PRIOR_DF,
        tail_df = genes::TAIL_DF,
        burst_power = genes::BURST_POWER,
        burst_floor = genes::BURST_FLOOR
    )
    .into()
}

extendr_module! {
    mod rows;
    fn fit_columns;
    fn added_variance;
    fn gene_test_constants;
}
