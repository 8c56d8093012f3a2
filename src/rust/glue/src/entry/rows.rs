//! The fit of rows, for the few numbers of each sample that R holds.

use cellshift_core::Monitor;
use cellshift_core::numeric::{dense, tails};
use cellshift_core::rows::{self, Added, ColumnFits, Design, FoldChange, Noise, Ratio, Regression};
use extendr_api::prelude::*;

use crate::bridge::convert::{factor, field, matrix, outcome, reals, to_matrix, to_positions, to_reals};
use crate::bridge::summaries::contrast;

#[extendr]
fn fit_columns(rows: Robj, values: Robj, noise: Robj, prior_df: f64, is_shuffled: bool) -> Robj {
    let noise = Noise {
        by_observation: reals(&field(&noise, "by_unit")),
        by_column: reals(&field(&noise, "by_column")),
    };
    let found = rows::fit_columns(
        &contrast(&rows),
        matrix(&values),
        noise,
        (prior_df, is_shuffled),
        &Monitor::default(),
    );
    outcome(found, |found: ColumnFits| {
        list!(
            effect = found.effects,
            weights = found.weights,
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

/// `parts` has a row for each effect: the fields of a `Ratio` but its factor, then the effect, its error and its reach.
#[extendr]
fn fold_changes(parts: Robj) -> Robj {
    let read = |own: faer::RowRef<f64>| {
        let ratio =
            Ratio { mean: own[0], offset: own[1], middle: own[2], span: own[3], count: own[4], factor: 0.0 };
        ratio.read(own[5], own[6], own[7])
    };
    let found: Vec<FoldChange> = matrix(&parts).row_iter().map(read).collect();
    let each = |field: fn(&FoldChange) -> f64| to_reals(found.iter().map(field));
    list!(
        estimate = each(|own| own.estimate),
        low = each(|own| own.low),
        high = each(|own| own.high),
        se = each(|own| own.error)
    )
    .into()
}

#[extendr]
fn added_variance(values: Robj, given: Robj, added: Robj, replicate: Robj) -> Robj {
    let found = rows::added_variance(matrix(&values), matrix(&given), matrix(&added), &factor(&replicate));
    outcome(found, |Added { share, p }| list!(share = share, p = p).into())
}

#[extendr]
fn adjusted_p(p: Robj, families: Robj) -> Robj {
    tails::adjusted_within(reals(&p), &factor(&families)).into()
}

#[extendr]
fn independent_columns(columns: Robj) -> Robj {
    to_positions(&dense::independent_columns(matrix(&columns)))
}

/// By row of a `design` of full rank, one less its leverage, and its part in the unit direction of the tested effect.
#[extendr]
fn row_leverages(design: Robj) -> Robj {
    let design = matrix(&design);
    let found = Regression::new(&Design::new(design), &vec![1.0; design.nrows()]);
    outcome(found, |found| list!(direction = found.direction(), retained = found.retained).into())
}

extendr_module! {
    mod rows;
    fn fit_columns;
    fn fold_changes;
    fn added_variance;
    fn adjusted_p;
    fn independent_columns;
    fn row_leverages;
}
