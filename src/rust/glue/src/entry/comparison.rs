//! The entry points that compare conditions from summaries: calibrated distances and moderated genes.

use cellshift_core::comparison::{self, Compared, Comparison, Distance, Pair, Request};
use cellshift_core::distance::{Profiles, Replicates, WeightedGenes, jackknife};
use extendr_api::prelude::*;
use faer::Mat;

use crate::bridge::convert::{
    Element, elements, field, flag, matrix, optional, outcome, positions, reals, to_list, to_matrix, to_reals,
};
use crate::bridge::session::Session;
use crate::bridge::summaries::{background, from_effects, rows, summarised_types};

fn request(request: &Robj) -> Request<'_> {
    let weights = reals(&field(request, "weights")).iter().copied();
    Request {
        background: background(request),
        genes: positions(&field(request, "genes")).into_iter().zip(weights).collect(),
        centre: optional(field(request, "centre")).map(|centre| reals(&centre)),
        distance: flag(&field(request, "distance")),
        effects: flag(&field(request, "effects")),
        sets: elements(&field(request, "sets")).iter().map(positions).collect(),
    }
}

#[extendr]
fn compare_types(types: Robj, wanted: Robj, control: Robj) -> Robj {
    let (types, request) = (summarised_types(&types), request(&wanted));
    let found = Session::new(&control).run(|monitor| comparison::compare_types(&types, &request, monitor));
    let of_type = |Compared { contrasts, profiles, ambient }| {
        list!(
            contrasts = to_list(contrasts.into_iter().map(from_comparison)),
            units = profiles.map_or(r!(NULL), from_profiles),
            ambient = ambient.map_or(r!(NULL), Robj::from)
        )
        .into()
    };
    outcome(found, |found| to_list(found.into_iter().map(|own| outcome(own, of_type))))
}

/// The profiles of samples, from their `values` as coordinates × samples.
#[extendr]
fn narrowed(values: Robj, control: Robj) -> Robj {
    let width = matrix(&values).nrows();
    let columns: Vec<&[f64]> = reals(&values).chunks(width).collect();
    let genes: Vec<(usize, f64)> = (0..width).map(|at| (at, 1.0)).collect();
    let data = WeightedGenes { values: &columns, units: columns.len(), genes: &genes };
    let none = || Ok(Mat::zeros(columns.len(), 0));
    outcome(
        Session::new(&control).run(|monitor| Profiles::new(data, &none, Vec::new(), monitor)),
        from_profiles,
    )
}

fn from_profiles(Profiles { profiles, exact, noise }: Profiles) -> Robj {
    list!(profiles = to_matrix(profiles.as_ref()), exact = exact as i32, noise = noise).into()
}

/// The squared distance between each pair of `types`.
#[extendr]
fn pair_distances(types: Robj, pairs: Robj, wanted: Robj, control: Robj) -> Robj {
    let (types, request) = (summarised_types(&types), request(&wanted));
    let pair = |pair: &Element| Pair {
        types: positions(&field(pair, "types")).try_into().expect("two types"),
        rows: rows(&field(pair, "rows")),
    };
    let pairs: Vec<Pair> = elements(&pairs).iter().map(pair).collect();
    outcome(
        Session::new(&control).run(|monitor| comparison::pair_distances(&types, &pairs, &request, monitor)),
        or_missing,
    )
}

/// The change in the squared distance without each of `replicates` in turn.
#[extendr]
fn changes_without(units: Robj, replicates: Robj, control: Robj) -> Robj {
    let part = |name: &str| field(&units, name);
    let all = Replicates::new(matrix(&part("profiles")), reals(&part("noise")), &rows(&part("rows")));
    let replicates = positions(&replicates);
    outcome(Session::new(&control).run(|monitor| jackknife(&all, &replicates, monitor)), or_missing)
}

fn or_missing(values: Vec<Option<f64>>) -> Robj {
    to_reals(values.into_iter().map(|value| value.unwrap_or(f64::na())))
}

fn from_comparison(found: Comparison) -> Robj {
    let of_sets = |read: fn(&Distance) -> Option<f64>| {
        or_missing(found.sets.iter().map(|set| set.as_ref().ok().and_then(read)).collect())
    };
    let sets = list!(
        squared = of_sets(|own| Some(own.estimate.squared_distance)),
        low = of_sets(|own| Some(own.estimate.interval?[0])),
        high = of_sets(|own| Some(own.estimate.interval?[1])),
        p = of_sets(|own| own.p),
        spread = of_sets(|own| own.estimate.spread)
    );
    list!(
        ambient = found.ambient,
        means = found.means,
        distance = found.distance.map_or(r!(NULL), |own| outcome(own, from_distance)),
        effects = found.effects.map_or(r!(NULL), |own| outcome(own, from_effects)),
        sets = sets
    )
    .into()
}

fn from_distance((Distance { estimate, p }, gene_effects): (Distance, Vec<f64>)) -> Robj {
    list!(
        squared = estimate.squared_distance,
        low = estimate.interval.map(|bounds| bounds[0]),
        high = estimate.interval.map(|bounds| bounds[1]),
        p = p,
        spread = estimate.spread,
        influential = estimate.influence.map(|(replicate, _)| replicate as i32 + 1),
        squared_without = estimate.influence.map(|(_, squared)| squared),
        gene_effects = gene_effects,
        units = from_profiles(estimate.profiles)
    )
    .into()
}

extendr_module! {
    mod comparison;
    fn compare_types;
    fn narrowed;
    fn pair_distances;
    fn changes_without;
}
