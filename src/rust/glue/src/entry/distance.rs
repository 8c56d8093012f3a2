//! The entry points of `scDist()`.

use cellshift_core::distance::{
    Calibrated, Distances, FromUnits, Options, Pair, Published, PublishedContrast, Units, distances,
    jackknife, pair_distances,
};
use cellshift_core::linear::Factor;
use extendr_api::prelude::*;

use crate::bridge::convert::{
    Element, count, elements, factor, field, flag, matrix, optional, outcome, positions, reals, to_list,
    to_matrix, to_positions, to_reals,
};
use crate::bridge::models::{by_type, cell_types, factors};
use crate::bridge::recipe::recipe;
use crate::bridge::session::Session;
use crate::bridge::source::with_source;

#[extendr]
fn estimate_distances(source: Robj, types: Robj, steps: Robj, options: Robj, control: Robj) -> Robj {
    let types = cell_types(&types);
    let recipe = recipe(&steps);
    let options = Options {
        components: count(&field(&options, "components")),
        weights: optional(field(&options, "weights")).map(|weights| reals(&weights).to_vec()),
        in_detail: flag(&field(&options, "in_detail")),
        within_components: flag(&field(&options, "within_components")),
    };
    let found = with_source(&source, &control, |source, monitor| {
        distances(source, &types, &recipe, &options, monitor)
    });
    outcome(found, |found| by_type(found, from_distances))
}

#[extendr]
fn combine_factors(factors: Robj) -> Robj {
    let combined = elements(&factors).iter().map(factor).reduce(Factor::by).expect("at least one factor");
    to_positions(&combined.codes)
}

/// The squared distance between each pair of `types`.
#[extendr]
fn estimate_pairs(source: Robj, types: Robj, steps: Robj, pairs: Robj, weights: Robj, control: Robj) -> Robj {
    let (types, recipe, weights) =
        (cell_types(&types), recipe(&steps), (!weights.is_null()).then(|| reals(&weights)));
    let pair = |pair: &Element| Pair {
        types: positions(&field(pair, "types")).try_into().expect("two types"),
        groups: factors(field(pair, "groups")),
        possible_groups: factors(field(pair, "possible_groups")),
    };
    let pairs: Vec<Pair> = elements(&pairs).iter().map(pair).collect();
    let found = with_source(&source, &control, |source, monitor| {
        pair_distances(source, &types, &recipe, (&pairs, weights), monitor)
    });
    outcome(found, or_missing)
}

/// The change in the squared distance without each of `samples` in turn.
#[extendr]
fn changes_without(model: Robj, samples: Robj, control: Robj) -> Robj {
    let part = |name: &str| field(&model, name);
    let units = Units {
        profiles: matrix(&part("profiles")).to_owned(),
        within: reals(&part("within"))[0],
        cells: reals(&part("cells")).to_vec(),
        samples: positions(&part("samples")),
        fixed: matrix(&part("fixed")).to_owned(),
        groups: factors(part("groups")),
        covariates: matrix(&part("covariates")).to_owned(),
    };
    let (samples, tested) = (positions(&samples), positions(&part("tested"))[0]);
    outcome(Session::new(&control).run(|monitor| jackknife(&units, &samples, tested, monitor)), or_missing)
}

fn or_missing(values: Vec<Option<f64>>) -> Robj {
    to_reals(values.into_iter().map(|value| value.unwrap_or(f64::na())))
}

fn from_distances(found: Distances) -> Robj {
    list!(
        published = found.published.map_or(r!(NULL), |part| outcome(part, from_published)),
        calibrated = found.calibrated.map_or(r!(NULL), |part| outcome(part, from_units))
    )
    .into()
}

fn from_units(FromUnits { contrasts, units, tested }: FromUnits) -> Robj {
    let model = list!(
        profiles = to_matrix(units.profiles.as_ref()),
        within = units.within,
        cells = units.cells,
        samples = to_positions(&units.samples),
        fixed = to_matrix(units.fixed.as_ref()),
        groups = to_list(units.groups.iter().map(|group| to_positions(&group.codes))),
        covariates = to_matrix(units.covariates.as_ref()),
        tested = to_positions(&tested)
    );
    list!(contrasts = to_list(contrasts.into_iter().map(from_calibrated)), model = model).into()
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

fn from_calibrated(found: Calibrated) -> Robj {
    let test = found.test.as_ref();
    list!(
        squared = found.squared_distance,
        low = test.map(|test| test.low),
        high = test.map(|test| test.high),
        p = test.map(|test| test.p),
        single_sample = found.single_sample,
        spread = found.spread,
        influential = found.influence.map(|(sample, _)| sample as i32 + 1),
        squared_without = found.influence.map(|(_, squared)| squared),
        gene_effects = found.gene_effects
    )
    .into()
}

extendr_module! {
    mod distance;
    fn estimate_distances;
    fn combine_factors;
    fn estimate_pairs;
    fn changes_without;
}
