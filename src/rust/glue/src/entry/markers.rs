//! The entry points that check or sum up the markers and scores of cells.

use cellshift_core::cells::{QuantileRequest, Shape, marker_quantiles, marker_shapes};
use cellshift_core::numeric::medians::{GroupSummary, summarise_groups};
use extendr_api::prelude::*;

use crate::bridge::convert::{count, field, indices, integers, outcome, reals, to_reals};
use crate::bridge::session::Session;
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

#[extendr]
fn shapes_of_markers(source: Robj, panel: Robj, control: Robj) -> Robj {
    outcome(with_panel(&source, &panel, &control, marker_shapes), |shapes| {
        let each = |read: fn(&Shape) -> f64| to_reals(shapes.iter().map(read));
        list!(
            low = each(|shape| shape.quantiles[0]),
            middle = each(|shape| shape.quantiles[1]),
            high = each(|shape| shape.quantiles[2]),
            top = each(|shape| shape.quantiles[3]),
            noise = each(|shape| shape.noise),
            whole = shapes.iter().map(|shape| shape.is_whole).collect_robj()
        )
        .into()
    })
}

#[extendr]
fn fingerprint_cells(source: Robj, panel: Robj, control: Robj) -> Robj {
    let prints = with_panel(&source, &panel, &control, |panel, monitor| panel.fingerprints(monitor));
    outcome(prints, |prints| {
        prints.into_iter().map(|print| print.map_or(i32::na(), i32::from)).collect_robj()
    })
}

#[extendr]
fn summarise_scores(scores: Robj, groups: Robj, group_count: Robj, threshold: f64, control: Robj) -> Robj {
    let (scores, groups, group_count) = (reals(&scores), integers(&groups), count(&group_count));
    let found = Session::new(&control).run(|_| Ok(summarise_groups(scores, groups, group_count, threshold)));
    outcome(found, |groups| {
        let figure = |read: fn(&GroupSummary) -> f64| {
            to_reals(groups.iter().map(|group| if group.count > 0 { read(group) } else { f64::na() }))
        };
        list!(
            abnormality = figure(|group| group.median),
            outlying = figure(|group| group.share_above),
            n_cells = groups.iter().map(|group| group.count as i32).collect_robj()
        )
        .into()
    })
}

extendr_module! {
    mod markers;
    fn quantiles_of_markers;
    fn shapes_of_markers;
    fn fingerprint_cells;
    fn summarise_scores;
}
