//! An undirected weighted graph, and the building of the graph of shared neighbours that cells are clustered on.

use super::Labels;
use crate::neighbours::{Nearest, Points, starts};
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

/// Sums of weights by group. Clearing them takes time only for the groups that were added to.
pub struct Tally {
    sums: Vec<f64>,
    met: Vec<u32>,
    count: usize,
}

impl Tally {
    pub fn new(groups: usize) -> Self {
        Self { sums: vec![0.0; groups], met: vec![0; groups + 1], count: 0 }
    }

    /// `weight` is positive.
    #[inline(always)]
    pub fn add(&mut self, group: u32, weight: f32) {
        let sum = &mut self.sums[group as usize];
        // The group is always written, but is counted only if it is new. A branch here would be unpredictable.
        self.met[self.count] = group;
        self.count += usize::from(*sum == 0.0);
        *sum += f64::from(weight);
    }

    pub fn get(&self, group: u32) -> f64 {
        self.sums[group as usize]
    }

    /// Visits and clears each group met.
    #[inline(always)]
    pub fn drain(&mut self, mut visit: impl FnMut(u32, f64)) {
        for &group in &self.met[..std::mem::take(&mut self.count)] {
            visit(group, std::mem::take(&mut self.sums[group as usize]));
        }
    }
}

/// The number of nodes in each parallel task. It is large, because each task needs scratch space for every node.
pub fn task_length(nodes: usize) -> usize {
    nodes.div_ceil(64).max(256)
}

impl Graph {
    /// Links each point to its neighbours, weighted by the Jaccard index of their neighbourhoods. A
    /// neighbourhood includes its own point, so no weight is zero. The weight is halved if only one of the
    /// two points has the other as a neighbour.
    pub fn jaccard(points: &Points, nearest: &Nearest, monitor: &Monitor) -> Result<Self> {
        let (count, k) = (points.count(), nearest.k);
        let overlaps = overlaps(count, nearest, monitor)?;
        let one_way = |point: usize| {
            nearest.of(point).iter().zip(&overlaps[point * k..]).filter(|(_, overlap)| !overlap.is_mutual())
        };
        let mut lengths = vec![k; count];
        (0..count).flat_map(one_way).for_each(|(&other, _)| lengths[other as usize] += 1);
        let starts = starts(lengths);

        let (mut edges, mut next) = (vec![(0, 0.0); starts[count]], starts.clone());
        for point in 0..count {
            monitor.check()?;
            let own = nearest.of(point).iter().zip(&overlaps[point * k..]);
            for (edge, (&other, overlap)) in edges[starts[point]..].iter_mut().zip(own) {
                *edge = (other, overlap.weight(k));
            }
            for (&other, overlap) in one_way(point) {
                edges[next[other as usize] + k] = (point as u32, overlap.weight(k));
                next[other as usize] += 1;
            }
        }

        // The cells of a point are linked in pairs with those of a neighbouring point, and any left over are linked to
        // each other. So repeating every cell changes nothing, but many identical cells can form a cluster.
        let (mut degrees, has_duplicates) = (Vec::with_capacity(count), points.cells() > count);
        let cells = |point: usize| points.cells_at(point).len();
        for point in 0..count {
            let own = &mut edges[starts[point]..starts[point + 1]];
            degrees.push(cells(point) as f64 * own.iter().map(|edge| f64::from(edge.1)).sum::<f64>());
            if has_duplicates && cells(point) > 1 {
                own.iter_mut().for_each(|edge| edge.1 *= cells(point).min(cells(edge.0 as usize)) as f32);
            }
        }
        Ok(Self { starts, edges, total: degrees.iter().sum(), degrees })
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
        let task = |first: usize| {
            let (mut tally, mut edges, mut lengths) = (Tally::new(labels.count), Vec::new(), Vec::new());
            for group in first..labels.count.min(first + length) {
                for &node in members.of(group) {
                    monitor.check()?;
                    for &(other, weight) in self.edges(node as usize) {
                        tally.add(labels.of[other as usize], weight);
                    }
                }
                let start = edges.len();
                tally.drain(|other, weight| {
                    if other as usize != group {
                        edges.push((other, weight as f32));
                    }
                });
                lengths.push(edges.len() - start);
            }
            Ok((edges, lengths))
        };
        let parts: Vec<_> = (0..labels.count).step_by(length).par_try_map(task)?;
        let starts = starts(parts.iter().flat_map(|(_, lengths)| lengths.iter().copied()));
        let mut edges = Vec::with_capacity(starts[labels.count]);
        parts.into_iter().for_each(|(part, _)| edges.extend(part));
        Ok(Self { starts, edges, degrees: self.group_degrees(labels), total: self.total })
    }

    /// The modularity when each node is a community of its own.
    pub fn modularity(&self, resolution: f64) -> f64 {
        let term =
            |node: usize| self.loop_weight(node) - resolution * self.degrees[node].powi(2) / self.total;
        (0..self.nodes()).map(term).sum::<f64>() / self.total
    }
}

/// Twice the number of points that two neighbourhoods share, plus one if the two points are each other's neighbours.
#[derive(Clone, Copy)]
struct Overlap(u16);

impl Overlap {
    fn is_mutual(self) -> bool {
        self.0 % 2 == 1
    }

    fn weight(self, k: usize) -> f32 {
        let shared = f32::from(self.0 / 2);
        shared / (2.0 * (k + 1) as f32 - shared) * if self.is_mutual() { 1.0 } else { 0.5 }
    }
}

fn overlaps(count: usize, nearest: &Nearest, monitor: &Monitor) -> Result<Vec<Overlap>> {
    let (k, length) = (nearest.k, task_length(count));
    assert!(k < usize::from(u16::MAX / 2) - 1);
    let mut overlaps = vec![Overlap(0); count * k];
    overlaps.chunks_mut(length * k).enumerate().par_try_for_each(|(task, out)| {
        // What each point adds to an `Overlap` with the current one.
        let mut marks = vec![0u8; count];
        for (point, out) in (task * length..).zip(out.chunks_mut(k)) {
            monitor.check()?;
            let own = nearest.of(point);
            own.iter().for_each(|&other| marks[other as usize] = 2);
            marks[point] = 3;
            for (out, &other) in out.iter_mut().zip(own) {
                out.0 = nearest
                    .of(other as usize)
                    .iter()
                    .fold(2, |sum, &third| sum + u16::from(marks[third as usize]));
            }
            own.iter().for_each(|&other| marks[other as usize] = 0);
            marks[point] = 0;
        }
        Ok(())
    })?;
    Ok(overlaps)
}
