//! The entry points of `gene_effects()` and `gene_set_distances()`.
//!
//! Each figure comes back as a vector by contrast, and within that by gene or by set.

use cellshift_core::distance::{Calibrated, GeneEffects, SetDistances, gene_effects, gene_set_distances};
use cellshift_core::linear::Coefficient;
use extendr_api::prelude::*;

use crate::bridge::convert::{elements, outcome, positions, to_reals};
use crate::bridge::models::{by_type, cell_types};
use crate::bridge::recipe::recipe;
use crate::bridge::source::with_source;

#[extendr]
fn fit_genes(source: Robj, types: Robj, steps: Robj, control: Robj) -> Robj {
    let (types, recipe) = (cell_types(&types), recipe(&steps));
    let found =
        with_source(&source, &control, |source, monitor| gene_effects(source, &types, &recipe, monitor));
    outcome(found, |found| by_type(found, from_effects))
}

#[extendr]
fn fit_gene_sets(source: Robj, types: Robj, steps: Robj, sets: Robj, control: Robj) -> Robj {
    let (types, recipe) = (cell_types(&types), recipe(&steps));
    let sets: Vec<Vec<usize>> = elements(&sets).iter().map(positions).collect();
    let found = with_source(&source, &control, |source, monitor| {
        gene_set_distances(source, &types, &recipe, &sets, monitor)
    });
    outcome(found, |found| by_type(found, from_sets))
}

/// Empty when nothing could be fitted.
fn figure<T>(fits: &[Option<&[T]>], read: impl Fn(&T) -> Option<f64>) -> Robj {
    let contrasts = fits.iter().flatten().next().map_or(0, |fit| fit.len());
    let of = |at: usize| fits.iter().map(move |fit| fit.map(|fit| &fit[at]));
    to_reals((0..contrasts).flat_map(of).map(|fit| fit.and_then(&read).unwrap_or(f64::na())))
}

fn from_effects(found: GeneEffects) -> Robj {
    let fits: Vec<Option<&[Coefficient]>> = found.coefficients.iter().map(Option::as_deref).collect();
    list!(
        estimate = figure(&fits, |fit| Some(fit.estimate)),
        se = figure(&fits, |fit| Some(fit.standard_error)),
        df = figure(&fits, |fit| Some(fit.df)),
        detected = found.detected.iter().map(|&cells| cells as i32).collect_robj()
    )
    .into()
}

fn from_sets(found: SetDistances) -> Robj {
    let fits: Vec<Option<&[Calibrated]>> = found.iter().map(|fit| fit.as_deref().ok()).collect();
    list!(
        squared = figure(&fits, |fit| Some(fit.squared_distance)),
        low = figure(&fits, |fit| Some(fit.test.as_ref()?.low)),
        high = figure(&fits, |fit| Some(fit.test.as_ref()?.high)),
        p = figure(&fits, |fit| Some(fit.test.as_ref()?.p)),
        spread = figure(&fits, |fit| fit.spread),
        single_sample = figure(&fits, |fit| Some(fit.single_sample.into()))
    )
    .into()
}

extendr_module! {
    mod genes;
    fn fit_genes;
    fn fit_gene_sets;
}
