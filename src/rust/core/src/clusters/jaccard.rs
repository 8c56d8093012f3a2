//! The graph of shared neighbours that cells are clustered on.

use std::ops::Range;

use super::Graph;
use super::graph::{Block, Edge, block_bits, blocks};
use crate::neighbours::{Nearest, Points};
use crate::numeric::{runs_mut, starts};
use crate::parallel::Parallel;
use crate::{Monitor, Result};

impl Graph {
    /// Links each point to its neighbours, weighted by the Jaccard index of their neighbourhoods. A
    /// neighbourhood includes its own point, so no weight is zero. The weight is halved if only one of the
    /// two points has the other as a neighbour.
    pub fn jaccard(points: &Points, nearest: &Nearest, monitor: &Monitor) -> Result<Self> {
        let (count, k, table) = (points.count(), nearest.k, nearest.table());
        let overlaps = overlaps(count, nearest, monitor)?;
        let (blocks, bits) = (blocks(count), block_bits(count));

        // A link is a place in the table of neighbours. One that is not mutual must be listed at its other end
        // too, so each block of points hands those links to the blocks that they end in.
        let handed: Vec<Vec<Vec<u32>>> = blocks.iter().par_try_map(|block| {
            let mut by_block = vec![Vec::new(); blocks.len()];
            for link in (block.start * k..block.end * k).filter(|&link| !overlaps[link].is_mutual()) {
                by_block[table[link] as usize >> bits].push(link as u32);
            }
            monitor.check().map(|()| by_block)
        })?;

        let build = |(at, block): (usize, &Range<usize>)| {
            let received = || handed.iter().flat_map(|own| &own[at]).map(|&link| link as usize);
            let end_of = |link: usize| table[link] as usize - block.start;
            let mut lengths = vec![k; block.len()];
            received().for_each(|link| lengths[end_of(link)] += 1);
            let starts = starts(lengths.iter().copied());
            let mut edges = vec![(0, 0.0); starts[block.len()]];
            let mut lists = runs_mut(&mut edges, lengths);
            for (point, list) in block.clone().zip(&mut lists) {
                let own = (point * k..(point + 1) * k).map(|link| (table[link], overlaps[link].weight(k)));
                list.iter_mut().zip(own).for_each(|(edge, own)| *edge = own);
            }
            let mut filled = vec![k; block.len()];
            for link in received() {
                let end = end_of(link);
                lists[end][filled[end]] = ((link / k) as u32, overlaps[link].weight(k));
                filled[end] += 1;
            }
            let degrees =
                block.clone().zip(lists).map(|(point, list)| count_cells(points, point, list)).collect();
            monitor.check().map(|()| (Block { starts, edges }, degrees))
        };
        let (built, degrees): (_, Vec<Vec<f64>>) =
            blocks.iter().enumerate().par_try_map(build)?.into_iter().unzip();
        Ok(Self::new(built, degrees.concat()))
    }
}

/// Makes a point's edges stand for all of its cells, and returns its degree.
///
/// The cells of a point are linked in pairs with those of a neighbouring point, and any left over are linked to
/// each other. So repeating every cell changes nothing, but many identical cells can form a cluster.
fn count_cells(points: &Points, point: usize, edges: &mut [Edge]) -> f64 {
    let cells = |point: usize| points.cells_at(point).len();
    let degree = cells(point) as f64 * edges.iter().map(|edge| f64::from(edge.1)).sum::<f64>();
    if cells(point) > 1 {
        edges.iter_mut().for_each(|edge| edge.1 *= cells(point).min(cells(edge.0 as usize)) as f32);
    }
    degree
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
    let (k, length) = (nearest.k, 1 << block_bits(count));
    assert!(k < usize::from(u16::MAX / 2) - 1 && count * k <= u32::MAX as usize);
    let mut overlaps = vec![Overlap(0); count * k];
    // A mark is what a point adds to an `Overlap` with the current one.
    let no_marks = || vec![0u8; count];
    overlaps.chunks_mut(length * k).enumerate().par_try_map_with(no_marks, |marks, (task, out)| {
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
