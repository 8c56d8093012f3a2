//! The entry points of `cluster_cells()`, `cluster_robustness()` and `compare_clusters()`.

use cellshift_core::Monitor;
use cellshift_core::clusters::{Contingency, Graph, Labels, leiden, silhouette};
use cellshift_core::neighbours::{Nearest, Points};
use cellshift_core::parallel::Parallel;
use extendr_api::prelude::*;

use crate::bridge::convert::{
    count, elements, field, flag, indices, integers, outcome, reals, to_list, to_matrix, to_reals,
};
use crate::bridge::session::Session;
use crate::bridge::source::with_panel;

/// One clustering for each seed, on one graph.
#[extendr]
fn find_clusters(source: Robj, panel: Robj, options: Robj, control: Robj) -> Robj {
    let option = |name: &str| field(&options, name);
    let (k, exact_up_to) = (count(&option("k")), count(&option("exact_up_to")));
    let (resolution, seeds) = (reals(&option("resolution"))[0], integers(&option("seeds")));
    let (with_medians, with_graph) = (flag(&option("medians")), flag(&option("graph")));

    let found = with_panel(&source, &panel, &control, |panel, monitor| {
        // So that the progress bar leaves room for the runs.
        monitor.expect(panel.count() * seeds.len());
        let mut points = Points::new(panel.width(), panel.exact_rows(monitor)?);
        let (graph, recall) = if points.count() > k {
            let is_exact = points.count() <= exact_up_to;
            let nearest = Nearest::new(&mut points, k, is_exact, monitor)?;
            (Some(Graph::jaccard(&points, &nearest, monitor)?), nearest.recall)
        } else {
            (None, None)
        };
        let run = |&seed: &i32| {
            let (labels, modularity) = match &graph {
                Some(graph) => leiden(graph, resolution, seed as u64, monitor)?,
                None => (Labels::singletons(points.count()), f64::NAN),
            };
            monitor.advance(panel.count());
            Ok((labels.by_size(&points), modularity))
        };
        let runs: Vec<_> = seeds.iter().par_try_map(run)?;
        let graph = graph.filter(|_| with_graph);
        let medians = with_medians.then(|| runs[0].0.medians(&points, monitor)).transpose()?;
        Ok((points, runs, medians, recall, graph))
    });
    outcome(found, |(points, runs, medians, recall, graph)| {
        let of_cells =
            |labels: &Labels| labels.of_cells(&points).iter().map(|&at| at as i32 + 1).collect_robj();
        list!(
            labels = to_list(runs.iter().map(|(labels, _)| of_cells(labels))),
            modularity = to_reals(runs.iter().map(|run| run.1)),
            medians = medians.map_or(().into(), |medians| to_matrix(medians.as_ref())),
            recall = recall.map_or(().into(), Robj::from),
            distinct = points.count() as i32,
            graph = graph.map_or(().into(), |graph| to_edges(&graph, &points))
        )
        .into()
    })
}

/// Each edge once, between the first cells of its points.
fn to_edges(graph: &Graph, points: &Points) -> Robj {
    let cell = |point: usize| points.cells_at(point)[0] as i32 + 1;
    let (mut from, mut to, mut weight) = (Vec::new(), Vec::new(), Vec::new());
    for node in 0..graph.nodes() {
        let edges =
            graph.edges(node).iter().map(|&(other, weight)| (cell(other as usize), f64::from(weight)));
        let own = (points.cells_at(node).len() > 1).then(|| (cell(node), graph.loop_weight(node).max(0.0)));
        for edge in edges.chain(own).filter(|edge| edge.0 >= cell(node)) {
            from.push(cell(node));
            to.push(edge.0);
            weight.push(edge.1);
        }
    }
    list!(from = from, to = to, weight = weight).into()
}

fn labellings(list: &Robj) -> Vec<Labels> {
    elements(list).iter().map(|labels| Labels::new(indices(labels))).collect()
}

#[extendr]
fn cluster_silhouettes(source: Robj, panel: Robj, labels: Robj, control: Robj) -> Robj {
    let labellings = labellings(&labels);
    let found = with_panel(&source, &panel, &control, |panel, monitor| {
        silhouette(panel.width(), &panel.exact_rows(monitor)?, &labellings, monitor)
    });
    outcome(found, Robj::from)
}

/// The two indices for each pair of labellings, given as positions in `labels`.
#[extendr]
fn cluster_agreement(labels: Robj, first: Robj, second: Robj, control: Robj) -> Robj {
    let (labellings, first, second) = (labellings(&labels), indices(&first), indices(&second));
    let compare = |monitor: &Monitor, a: u32, b: u32| {
        monitor.check()?;
        let table = Contingency::new(&labellings[a as usize], &labellings[b as usize]);
        Ok((table.adjusted_rand_index(), table.adjusted_mutual_information(monitor)?))
    };
    let found = Session::new(&control)
        .run(|monitor| first.iter().zip(&second).par_try_map(|(&a, &b)| compare(monitor, a, b)));
    outcome(found, |found| {
        let (ari, ami): (Vec<f64>, Vec<f64>) = found.into_iter().unzip();
        list!(ari = ari, ami = ami).into()
    })
}

extendr_module! {
    mod clusters;
    fn find_clusters;
    fn cluster_silhouettes;
    fn cluster_agreement;
}
