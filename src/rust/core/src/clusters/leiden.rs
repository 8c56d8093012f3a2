//! Leiden communities (Traag, Waltman and van Eck, 2019), by modularity with a resolution.
//!
//! Nodes are moved one at a time, so that each move is sure to raise the modularity. Three steps run in
//! parallel: finding the nodes that would move, refining the communities, and merging the graph.

use std::collections::VecDeque;

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus, seq::SliceRandom};

use super::graph::{Tally, task_length};
use super::{Graph, Labels};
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
            labels = self.move_nodes(graph, labels)?;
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

    /// Returns the group that a node gains most by joining, and that gain compared with being alone. `tally`
    /// has the weight of the node's links to each group, and is emptied. `totals` has the groups' degrees.
    #[inline(always)]
    fn best_group(&self, tally: &mut Tally, own: u32, degree: f64, totals: &[f64]) -> (u32, f64) {
        // A move must gain more than the rounding of the weights, or nodes could circle for ever.
        const ROUNDING: f64 = 1e-6;
        let cost = self.penalty * degree;
        let mut best = (own, tally.get(own) - cost * (totals[own as usize] - degree) + ROUNDING * degree);
        tally.drain(|group, links| {
            let gain = links - cost * totals[group as usize];
            if gain > best.1 {
                best = (group, gain);
            }
        });
        best
    }

    /// Moves nodes between communities for as long as that raises the modularity.
    fn move_nodes(&mut self, graph: &Graph, labels: Labels) -> Result<Labels> {
        let count = graph.nodes();
        let (mut totals, mut sizes) = (graph.group_degrees(&labels), labels.sizes());
        totals.resize(count, 0.0);
        sizes.resize(count, 0);
        let mut queue = self.restless(graph, &labels, &totals)?;
        self.shuffle(&mut queue);
        let mut is_queued = vec![false; count];
        queue.iter().for_each(|&node| is_queued[node as usize] = true);

        // When every node starts alone, the visits are limited, because communities grow faster on the merged graph.
        let most_visits = if labels.count == count { 2 * count } else { usize::MAX };
        let mut empty: Vec<u32> = (labels.count as u32..count as u32).collect();
        let (mut of, mut queue, mut tally) = (labels.of, VecDeque::from(queue), Tally::new(count));
        for _ in 0..most_visits {
            let Some(node) = queue.pop_front().map(|node| node as usize) else { break };
            self.monitor.check()?;
            let (own, degree, edges) = (of[node], graph.degrees[node], graph.edges(node));
            is_queued[node] = false;
            edges.iter().for_each(|&(other, weight)| tally.add(of[other as usize], weight));
            let (mut best, gain) = self.best_group(&mut tally, own, degree, &totals);
            if gain < 0.0 && sizes[own as usize] > 1 {
                best = empty.pop().expect("fewer communities than nodes");
            }
            if best == own {
                continue;
            }
            of[node] = best;
            totals[own as usize] -= degree;
            totals[best as usize] += degree;
            sizes[own as usize] -= 1;
            sizes[best as usize] += 1;
            if sizes[own as usize] == 0 {
                empty.push(own);
            }
            for &(other, _) in edges {
                if (of[other as usize] != best) & !is_queued[other as usize] {
                    is_queued[other as usize] = true;
                    queue.push_back(other);
                }
            }
        }
        Ok(Labels::new(of))
    }

    /// Shuffles the nodes in blocks. Nodes with nearby numbers are near in space, so this keeps their data in cache.
    fn shuffle(&mut self, nodes: &mut Vec<u32>) {
        let mut blocks: Vec<_> = nodes.chunks_mut(1024).collect();
        blocks.shuffle(&mut self.rng);
        blocks.iter_mut().for_each(|block| block.shuffle(&mut self.rng));
        *nodes = blocks.iter().flat_map(|block| block.iter().copied()).collect();
    }

    /// The nodes that would gain by a move.
    fn restless(&self, graph: &Graph, labels: &Labels, totals: &[f64]) -> Result<Vec<u32>> {
        let (count, length) = (graph.nodes(), task_length(graph.nodes()));
        if labels.count == count {
            return Ok((0..count as u32).collect());
        }
        let task = |first: usize| {
            let (mut tally, mut found) = (Tally::new(labels.count), Vec::new());
            for node in first..count.min(first + length) {
                self.monitor.check()?;
                graph
                    .edges(node)
                    .iter()
                    .for_each(|&(other, weight)| tally.add(labels.of[other as usize], weight));
                let (best, gain) = self.best_group(&mut tally, labels.of[node], graph.degrees[node], totals);
                if best != labels.of[node] || gain < 0.0 {
                    found.push(node as u32);
                }
            }
            Ok(found)
        };
        Ok((0..count).step_by(length).par_try_map(task)?.concat())
    }

    /// Cuts each community into connected parts. Each node that is still alone joins the part that it gains most in.
    fn refine(&mut self, graph: &Graph, labels: &Labels) -> Result<Labels> {
        let (members, seed) = (labels.members(), self.rng.random::<u64>());
        let mut places = vec![(0, 0); graph.nodes()];
        for community in 0..labels.count {
            (0..)
                .zip(members.of(community))
                .for_each(|(at, &node)| places[node as usize] = (community as u32, at));
        }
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
                let (best, _) = self.best_group(&mut tally, own, graph.degrees[node], &totals);
                if best != own {
                    parts[own as usize] = best;
                    totals[best as usize] += graph.degrees[node];
                    is_alone[best as usize] = false;
                }
            }
            Ok(parts)
        };
        let parts: Vec<_> = (0..labels.count).par_try_map(refine_one)?;
        let first_node = |&(community, at): &(u32, u32)| {
            members.of(community as usize)[parts[community as usize][at as usize] as usize]
        };
        Ok(Labels::new(places.iter().map(first_node).collect()))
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
