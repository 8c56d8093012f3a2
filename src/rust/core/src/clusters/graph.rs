//! An undirected weighted graph.

use super::Labels;
use crate::numeric::{Tally, runs_mut, starts};
use crate::parallel::Parallel;
use crate::{Monitor, Result};

/// The node at an edge's other end, and the edge's weight.
pub type Edge = (u32, f32);

pub struct Graph {
    /// Each edge is listed at both of its ends.
    starts: Vec<usize>,
    edges: Vec<Edge>,
    /// The sum of each node's weights. It includes the node's edge to itself, which is not listed in `edges`.
    pub degrees: Vec<f64>,
    pub total: f64,
}

/// The number of nodes in each parallel task.
pub fn task_length(nodes: usize) -> usize {
    nodes.div_ceil(128).max(32)
}

impl Graph {
    /// Node `i` has the edges from `starts[i]` up to `starts[i + 1]`.
    pub(super) fn new(starts: Vec<usize>, edges: Vec<Edge>, degrees: Vec<f64>) -> Self {
        Self { starts, edges, total: degrees.iter().sum(), degrees }
    }

    /// Twice the number of edges between different nodes.
    pub fn edge_ends(&self) -> usize {
        self.edges.len()
    }

    pub fn nodes(&self) -> usize {
        self.degrees.len()
    }

    #[inline(always)]
    pub fn edges(&self, node: usize) -> &[Edge] {
        &self.edges[self.starts[node]..self.starts[node + 1]]
    }

    /// The node's entry on the diagonal of the matrix of weights.
    pub fn loop_weight(&self, node: usize) -> f64 {
        self.degrees[node] - self.edges(node).iter().map(|edge| f64::from(edge.1)).sum::<f64>()
    }

    pub fn group_degrees(&self, labels: &Labels) -> Vec<f64> {
        let mut sums = vec![0.0; labels.count];
        labels.of.iter().zip(&self.degrees).for_each(|(&label, degree)| sums[label as usize] += degree);
        sums
    }

    /// The graph with a node for each group.
    pub fn merge(&self, labels: &Labels, monitor: &Monitor) -> Result<Self> {
        let (members, length) = (labels.members(), task_length(labels.count));
        let task = |tally: &mut Tally, first: usize| {
            let (mut edges, mut lengths) = (Vec::<Edge>::new(), Vec::new());
            for group in first..labels.count.min(first + length) {
                tally.clear();
                for &node in members.of(group) {
                    monitor.check()?;
                    for &(other, weight) in self.edges(node as usize) {
                        tally.add(labels.of[other as usize], weight);
                    }
                }
                let (start, others) =
                    (edges.len(), tally.sums().filter(|&(other, _)| other as usize != group));
                edges.extend(others.map(|(other, weight)| (other, weight as f32)));
                lengths.push(edges.len() - start);
            }
            Ok((edges, lengths))
        };
        let parts = (0..labels.count).step_by(length).par_try_map_with(|| Tally::new(labels.count), task)?;
        let starts = starts(parts.iter().flat_map(|(_, lengths)| lengths.iter().copied()));
        let mut edges = vec![(0, 0.0); starts[labels.count]];
        let targets = runs_mut(&mut edges, parts.iter().map(|(own, _)| own.len()));
        targets.into_iter().zip(parts).par_for_each(|(target, (own, _))| target.copy_from_slice(&own));
        Ok(Self { starts, edges, degrees: self.group_degrees(labels), total: self.total })
    }

    /// The modularity when each node is a community of its own.
    pub fn modularity(&self, resolution: f64) -> f64 {
        let term =
            |node: usize| self.loop_weight(node) - resolution * self.degrees[node].powi(2) / self.total;
        (0..self.nodes()).map(term).sum::<f64>() / self.total
    }
}
