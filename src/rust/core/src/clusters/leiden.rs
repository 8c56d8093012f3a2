//! Leiden communities (Traag, Waltman and van Eck, 2019), by modularity with a resolution.

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus, seq::SliceRandom};

use super::moves::{best_group, move_nodes};
use super::{Graph, Labels};
use crate::numeric::{Tally, starts};
use crate::parallel::Parallel;
use crate::{Monitor, Result};

/// The communities, and their modularity.
pub fn leiden(graph: &Graph, resolution: f64, seed: u64, monitor: &Monitor) -> Result<(Labels, f64)> {
    const MOST_ROUNDS: usize = 10;
    const LEAST_GAIN: f64 = 1e-4;
    let mut search =
        Search { penalty: resolution / graph.total, rng: SeedableRng::seed_from_u64(seed), monitor };
    let (mut labels, mut modularity) = (Labels::singletons(graph.nodes()), f64::NEG_INFINITY);
    for _ in 0..MOST_ROUNDS {
        let before = modularity;
        (labels, modularity) = search.round(graph, labels, resolution)?;
        if modularity - before < LEAST_GAIN {
            break;
        }
    }
    Ok((labels, modularity))
}

struct Search<'a> {
    /// The cost of joining two groups is this times the product of their degrees.
    penalty: f64,
    rng: Xoshiro256PlusPlus,
    monitor: &'a Monitor,
}

impl Search<'_> {
    fn round(&mut self, finest: &Graph, mut labels: Labels, resolution: f64) -> Result<(Labels, f64)> {
        let (mut merged, mut node_of) = (None, Labels::singletons(finest.nodes()).of);
        loop {
            let graph = merged.as_ref().unwrap_or(finest);
            labels = move_nodes(graph, labels, self.penalty, &mut self.rng, self.monitor)?;
            let parts = self.refine(graph, &labels)?;
            // Refinement joined no nodes, so each node of this graph is a finished community, and is connected.
            if parts.count == graph.nodes() {
                return Ok((Labels::new(node_of), graph.modularity(resolution)));
            }
            let mut of_parts = vec![0; parts.count];
            parts.of.iter().zip(&labels.of).for_each(|(&part, &label)| of_parts[part as usize] = label);
            node_of.iter_mut().for_each(|node| *node = parts.of[*node as usize]);
            labels.of = of_parts;
            merged = Some(graph.merge(&parts, self.monitor)?);
        }
    }

    /// Cuts each community into connected parts. Each node that is still alone joins the part that it gains most in.
    fn refine(&mut self, graph: &Graph, labels: &Labels) -> Result<Labels> {
        let seed = self.rng.random::<u64>();
        let (members, places) = rayon::join(|| labels.members(), || labels.places());
        let refine_one = |community: usize| {
            let nodes = members.of(community);
            let mut parts: Vec<u32> = (0..nodes.len() as u32).collect();
            let mut order = parts.clone();
            order.shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(seed ^ community as u64));
            let mut totals: Vec<f64> = nodes.iter().map(|&node| graph.degrees[node as usize]).collect();
            let (mut is_alone, mut tally) = (vec![true; nodes.len()], Tally::new(nodes.len()));
            for own in order {
                self.monitor.check()?;
                if !is_alone[own as usize] {
                    continue;
                }
                let node = nodes[own as usize] as usize;
                for &(other, weight) in graph.edges(node) {
                    let (theirs, at) = places[other as usize];
                    if theirs as usize == community {
                        tally.add(parts[at as usize], weight);
                    }
                }
                let (best, _) = best_group(&tally, own, graph.degrees[node], &totals, self.penalty);
                tally.clear();
                if best != own {
                    parts[own as usize] = best;
                    totals[best as usize] += graph.degrees[node];
                    is_alone[best as usize] = false;
                }
            }
            Ok(Labels::new(parts))
        };
        let parts: Vec<_> = (0..labels.count)
            .par_try_map_largest_first(|&community| members.of(community).len(), refine_one)?;
        let firsts = starts(parts.iter().map(|own| own.count));
        let mut of = vec![0; graph.nodes()];
        of.chunks_mut(4096).zip(places.chunks(4096)).par_for_each(|(of, places)| {
            for (part, &(community, at)) in of.iter_mut().zip(places) {
                *part = firsts[community as usize] as u32 + parts[community as usize].of[at as usize];
            }
        });
        Ok(Labels { of, count: firsts[labels.count] })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::neighbours::{Nearest, Points};
    use crate::testing::uniform;

    /// Modularity from its definition, over all pairs of nodes.
    fn by_definition(graph: &Graph, of: &[u32], resolution: f64) -> f64 {
        let mut sum = 0.0;
        for node in 0..graph.nodes() {
            let inside = graph.edges(node).iter().filter(|edge| of[edge.0 as usize] == of[node]);
            sum += graph.loop_weight(node) + inside.map(|edge| f64::from(edge.1)).sum::<f64>();
            for other in (0..graph.nodes()).filter(|&other| of[other] == of[node]) {
                sum -= resolution * graph.degrees[node] * graph.degrees[other] / graph.total;
            }
        }
        sum / graph.total
    }

    fn components_within(graph: &Graph, of: &[u32]) -> usize {
        let (mut is_seen, mut count) = (vec![false; of.len()], 0);
        for first in 0..of.len() {
            count += usize::from(!is_seen[first]);
            let mut stack = vec![first];
            while let Some(node) = stack.pop() {
                if !std::mem::replace(&mut is_seen[node], true) {
                    stack.extend(
                        graph.edges(node).iter().map(|edge| edge.0 as usize).filter(|&at| of[at] == of[node]),
                    );
                }
            }
        }
        count
    }

    #[test]
    fn a_graph_that_is_large_enough_for_batches_gives_the_same_on_any_threads() {
        let monitor = Monitor::default();
        let raw = uniform(8000 * 3, 1, 1);
        // Eight separate heaps of points.
        let value = |at: usize| raw[(at, 0)] + if (at / 3) >> (at % 3) & 1 == 1 { 5.0 } else { 0.0 };
        let mut points = Points::new(3, (0..8000 * 3).map(value).collect());
        let nearest = Nearest::new(&mut points, 20, true, &monitor).unwrap();
        let on = |threads: usize, resolution: f64| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| leiden(&Graph::jaccard(&points, &nearest, &monitor)?, resolution, 1, &monitor))
                .unwrap()
        };
        assert_eq!(on(1, 1.0), on(5, 1.0));
        let heaps = on(2, 0.01).0.of_cells(&points);
        assert!(
            (0..8000).all(|cell| heaps[cell] == heaps[cell % 8])
                && (0..8).all(|heap| heaps[..8].contains(&heap))
        );
    }

    #[test]
    fn communities_are_connected_and_have_the_modularity_reported() {
        let monitor = Monitor::default();
        for seed in 0..40 {
            let (dimensions, k) = (1 + seed % 5, [1, 3, 10][seed % 3]);
            let resolution = [0.0, 0.3, 1.0, 5.0, 1e4][seed / 8];
            let raw = uniform(300 * dimensions, 1, seed as u64);
            let rows = raw.col_as_slice(0).iter().map(|u| (40.0 * u).round()).collect();
            let mut points = Points::new(dimensions, rows);
            let nearest = Nearest::new(&mut points, k, true, &monitor).unwrap();
            let graph = Graph::jaccard(&points, &nearest, &monitor).unwrap();
            let (labels, modularity) = leiden(&graph, resolution, seed as u64, &monitor).unwrap();
            assert_eq!(components_within(&graph, &labels.of), labels.count);
            assert!((modularity - by_definition(&graph, &labels.of, resolution)).abs() < 1e-6);
            for joined in 1..labels.count.min(20) as u32 {
                let of: Vec<_> =
                    labels.of.iter().map(|&label| if label == joined { 0 } else { label }).collect();
                assert!(by_definition(&graph, &of, resolution) <= modularity + 1e-6);
            }
        }
    }
}
