//! The entry points of the published mixed models, of components and of single genes.

use cellshift_core::distance::{MixedGenes, Published, PublishedContrast, mixed_genes, published_distances};
use cellshift_core::linear::{Coefficient, Factor};
use extendr_api::prelude::*;

use crate::bridge::convert::{
    count, elements, factor, outcome, reals, to_list, to_matrix, to_positions, to_reals,
};
use crate::bridge::models::{by_type, cell_types};
use crate::bridge::recipe::recipe;
use crate::bridge::source::with_source;

#[extendr]
fn fit_components(
    source: Robj,
    types: Robj,
    steps: Robj,
    components: Robj,
    weights: Robj,
    control: Robj,
) -> Robj {
    let (types, recipe) = (cell_types(&types), recipe(&steps));
    let options = (count(&components), (!weights.is_null()).then(|| reals(&weights)));
    let found = with_source(&source, &control, |source, monitor| {
        published_distances(source, &types, &recipe, options, monitor)
    });
    outcome(found, |found| by_type(found, |own| outcome(own, from_published)))
}

#[extendr]
fn fit_genes(source: Robj, types: Robj, steps: Robj, control: Robj) -> Robj {
    let (types, recipe) = (cell_types(&types), recipe(&steps));
    let found =
        with_source(&source, &control, |source, monitor| mixed_genes(source, &types, &recipe, monitor));
    outcome(found, |found| by_type(found, from_genes))
}

#[extendr]
fn combine_factors(factors: Robj) -> Robj {
    let combined = elements(&factors).iter().map(factor).reduce(Factor::by).expect("at least one factor");
    to_positions(&combined.codes)
}

fn from_published(published: Published) -> Robj {
    list!(
        lambda = published.pca.deviations,
        scores = to_matrix(published.pca.scores.as_ref()),
        loadings = to_matrix(published.pca.loadings.as_ref()),
        criterion = published.criteria,
        contrasts = to_list(published.contrasts.into_iter().map(from_contrast))
    )
    .into()
}

fn from_contrast(contrast: PublishedContrast) -> Robj {
    let effects = || contrast.effects.iter();
    list!(
        beta = to_reals(effects().map(|effect| effect.estimate)),
        beta_sd = to_reals(effects().map(|effect| effect.standard_error)),
        dfs = to_reals(effects().map(|effect| effect.df)),
        gene_effects = contrast.gene_effects,
        squared = contrast.squared_distance,
        squared_se = contrast.squared_distance_se,
        wald_sum = contrast.wald_sum,
        p_sum = contrast.p_sum,
        p_max = contrast.p_max,
        posterior = contrast.posterior.to_vec()
    )
    .into()
}

/// Each figure is a vector by contrast, and within that by gene. It is empty when nothing could be fitted.
fn from_genes(found: MixedGenes) -> Robj {
    let fits = &found.coefficients;
    let contrasts = fits.iter().flatten().next().map_or(0, Vec::len);
    let figure =
        |read: fn(&Coefficient) -> f64| {
            to_reals((0..contrasts).flat_map(|at| {
                fits.iter().map(move |fit| fit.as_ref().map_or(f64::na(), |fit| read(&fit[at])))
            }))
        };
    list!(
        estimate = figure(|fit| fit.estimate),
        se = figure(|fit| fit.standard_error),
        df = figure(|fit| fit.df),
        detected = found.detected.iter().map(|&cells| cells as i32).collect_robj()
    )
    .into()
}

extendr_module! {
    mod distance;
    fn fit_components;
    fn fit_genes;
    fn combine_factors;
}
