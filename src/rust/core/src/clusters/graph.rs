//! An undirected weighted graph.

use std::ops::Range;

use super::Labels;
use crate::numeric::Tally;
use crate::parallel::Parallel;
use crate::{Monitor, Result};

/// The node at an edge's other end, and the edge's weight.
pub type Edge = (u32, f32);

pub struct Graph {
    /// The edges of each range of nodes that `blocks()` gives. Each edge is listed at both of its ends.
    blocks: Vec<Block>,
    /// A node's block is its number without this many of its lowest bits.
    block_bits: u32,
    /// The sum of each node's weights. It includes the node's edge to itself, which is not among its edges.
    pub degrees: Vec<f64>,
    pub total: f64,
}

/// The edges of some consecutive nodes, which one thread builds.
pub(super) struct Block {
    /// Where each node's edges start, and then where the last one's end.
    pub starts: Vec<usize>,
    pub edges: Vec<Edge>,
}

pub(super) fn block_bits(nodes: usize) -> u32 {
    (nodes / 128).max(16).ilog2()
}

pub(super) fn blocks(nodes: usize) -> Vec<Range<usize>> {
    let length = 1 << block_bits(nodes);
    (0..nodes).step_by(length).map(|first| first..nodes.min(first + length)).collect()
}

impl Graph {
    pub(super) fn new(blocks: Vec<Block>, degrees: Vec<f64>) -> Self {
        Self { blocks, block_bits: block_bits(degrees.len()), total: degrees.iter().sum(), degrees }
    }

    pub fn nodes(&self) -> usize {
        self.degrees.len()
    }

    /// Twice the number of edges between different nodes.
    pub fn edge_ends(&self) -> usize {
        self.blocks.iter().map(|block| block.edges.len()).sum()
    }

    #[inline(always)]
    pub fn edges(&self, node: usize) -> &[Edge] {
        let (block, at) = (&self.blocks[node >> self.block_bits], node & ((1 << self.block_bits) - 1));
        &block.edges[block.starts[at]..block.starts[at + 1]]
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
        let (members, degrees) = rayon::join(|| labels.members(), || self.group_degrees(labels));
        let build = |tally: &mut Tally, groups: Range<usize>| {
            let mut block = Block { starts: vec![0], edges: Vec::new() };
            for group in groups {
                tally.clear();
                for &node in members.of(group) {
                    monitor.check()?;
                    for &(other, weight) in self.edges(node as usize) {
                        tally.add(labels.of[other as usize], weight);
                    }
                }
                let others = tally.sums().filter(|&(other, _)| other as usize != group);
                block.edges.extend(others.map(|(other, weight)| (other, weight as f32)));
                block.starts.push(block.edges.len());
            }
            block.edges.shrink_to_fit();
            Ok(block)
        };
        let blocks = blocks(labels.count).into_iter().par_try_map_with(|| Tally::new(labels.count), build)?;
        Ok(Self::new(blocks, degrees))
    }

    /// The modularity when each node is a community of its own.
    pub fn modularity(&self, resolution: f64) -> f64 {
        let term =
            |node: usize| self.loop_weight(node) - resolution * self.degrees[node].powi(2) / self.total;
        (0..self.nodes()).map(term).sum::<f64>() / self.total
    }
}
