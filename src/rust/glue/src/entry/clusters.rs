//! The entry points of `cluster_cells()`, `cluster_robustness()` and `compare_clusters()`, and of k-means.

use cellshift_core::clusters::{Contingency, Graph, Labels, leiden, silhouette};
use cellshift_core::neighbours::{Centres, Nearest, Points, Space};
use cellshift_core::parallel::Parallel;
use extendr_api::prelude::*;
use faer::Mat;

use crate::bridge::convert::{
    count, elements, field, flag, indices, integers, matrix, optional, outcome, reals, to_list, to_matrix,
    to_reals,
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

/// The two indices between every two labellings, as symmetric matrices.
#[extendr]
fn cluster_agreement(labels: Robj, control: Robj) -> Robj {
    let labellings = labellings(&labels);
    let count = labellings.len();
    let pairs: Vec<(usize, usize)> = (0..count).flat_map(|a| (0..a).map(move |b| (a, b))).collect();
    let found = Session::new(&control).run(|monitor| {
        monitor.expect(pairs.len());
        pairs.iter().par_try_map(|&(a, b)| {
            monitor.check()?;
            monitor.advance(1);
            let table = Contingency::new(&labellings[a], &labellings[b]);
            Ok([table.adjusted_rand_index(), table.adjusted_mutual_information(monitor)?])
        })
    });
    outcome(found, |found| {
        let [ari, ami] = [0, 1].map(|index| {
            let mut all = Mat::ones(count, count);
            pairs
                .iter()
                .zip(&found)
                .for_each(|(&(a, b), own)| (all[(a, b)], all[(b, a)]) = (own[index], own[index]));
            to_matrix(all.as_ref())
        });
        list!(ari = ari, ami = ami).into()
    })
}

/// For each row of `points`, the number of its nearest centre. The centres are the means of some `groups` of the
/// rows, or else those of k-means with `k` and `seed`.
#[extendr]
fn nearest_centres(points: Robj, centres: Robj, control: Robj) -> Robj {
    let (points, option) = (matrix(&points), |name: &str| optional(field(&centres, name)));
    let groups: Option<Vec<_>> =
        option("groups").map(|groups| elements(&groups).iter().map(indices).collect());
    let [k, seed] = ["k", "seed"].map(|name| option(name).map_or(0, |value| count(&value)));
    let found = Session::new(&control).run(|monitor| {
        let Space { dimensions, rows } = Space::new(points, &(0..points.nrows()).collect::<Vec<_>>())?;
        let centres = match &groups {
            Some(groups) => {
                Centres::of_groups(&rows, dimensions, &groups.iter().map(Vec::as_slice).collect::<Vec<_>>())
            }
            None => Centres::fit_best(&rows, dimensions, k, seed as u64, monitor)?,
        };
        centres.assign(&rows, monitor)
    });
    outcome(found, |nearest| nearest.iter().map(|&at| at as i32 + 1).collect_robj())
}

extendr_module! {
    mod clusters;
    fn find_clusters;
    fn cluster_silhouettes;
    fn cluster_agreement;
    fn nearest_centres;
}
