//! A k-d tree over the points' principal axes, in single precision. Each leaf holds one tile of points.
//!
//! Clusters lie apart along the leading axes, so bounding boxes on those axes rule out whole leaves. That
//! helps even when there are too many dimensions for a k-d tree to help within a cluster.

use std::ops::Range;

use faer::{Mat, MatRef};

use super::Points;
use crate::numeric::dense::{Eigen, add_product, centre_columns, outer};
use crate::numeric::tile::{TILE, Tile};
use crate::parallel::Parallel;
use crate::{Monitor, Result};

/// Boxes span the leading axes only: along the rest every box covers nearly everything.
pub const BOX_AXES: usize = 16;

#[derive(Clone, Copy)]
pub struct Bounds {
    pub low: [f32; BOX_AXES],
    pub high: [f32; BOX_AXES],
}

impl Bounds {
    #[inline(always)]
    pub fn squared_gap(&self, other: &Self) -> f32 {
        sum_of_squares(|axis| {
            positive(self.low[axis] - other.high[axis]) + positive(other.low[axis] - self.high[axis])
        })
    }

    /// Four times the squared distance between the boxes' centres.
    #[inline(always)]
    pub fn squared_offset(&self, other: &Self) -> f32 {
        sum_of_squares(|axis| (self.low[axis] + self.high[axis]) - (other.low[axis] + other.high[axis]))
    }
}

#[inline(always)]
fn sum_of_squares(along: impl Fn(usize) -> f32) -> f32 {
    let mut sums = [0.0; 4];
    for axis in 0..BOX_AXES {
        sums[axis % 4] += along(axis) * along(axis);
    }
    sums.iter().sum()
}

#[inline(always)]
pub fn positive(x: f32) -> f32 {
    if x > 0.0 { x } else { 0.0 }
}

/// A node's first child follows it, and its second follows the first one's descendants.
#[derive(Clone, Copy)]
pub struct Node {
    pub at: usize,
    pub first_leaf: usize,
    pub leaves: usize,
}

impl Node {
    #[inline(always)]
    pub fn children(self) -> [Self; 2] {
        let half = self.leaves / 2;
        [
            Self { at: self.at + 1, first_leaf: self.first_leaf, leaves: half },
            Self { at: self.at + 2 * half, first_leaf: self.first_leaf + half, leaves: self.leaves - half },
        ]
    }
}

pub struct Tree {
    pub points: usize,
    /// The factor that the coordinates were multiplied by, to bring them near one.
    pub scale: f64,
    leaves: Vec<Vec<Tile>>,
    /// The bounding box of each node.
    pub bounds: Vec<Bounds>,
}

impl Tree {
    /// Also renumbers `points` into the order of the leaves.
    pub fn new(points: &mut Points, monitor: &Monitor) -> Result<Self> {
        let (count, dimensions) = (points.count(), points.dimensions);
        let (rotated, scale) = rotate(points, monitor)?;
        let row = |point: u32| &rotated[point as usize * dimensions..][..dimensions];
        let mut order: Vec<u32> = (0..count as u32).collect();
        let bounds = sort_into_leaves(&mut order, &row, monitor)?;
        let leaves = order.chunks(TILE).par_map(|members| pack(members, dimensions, &row));
        monitor.check()?;
        points.reorder(&order);
        Ok(Self { points: count, scale, leaves, bounds })
    }

    pub fn root(&self) -> Node {
        Node { at: 0, first_leaf: 0, leaves: self.points.div_ceil(TILE) }
    }

    #[inline(always)]
    pub fn leaf(&self, leaf: usize) -> &[Tile] {
        &self.leaves[leaf]
    }

    pub fn members(&self, leaf: usize) -> Range<usize> {
        leaf * TILE..self.points.min((leaf + 1) * TILE)
    }

    pub fn leaf_bounds(&self, leaf: usize) -> &Bounds {
        let mut node = self.root();
        while node.leaves > 1 {
            let [first, second] = node.children();
            node = if leaf < second.first_leaf { first } else { second };
        }
        &self.bounds[node.at]
    }
}

/// Lays out the points of a leaf as tiles: one for each axis, and then one of their squared lengths.
/// Unused lanes get an infinite length, so that they are never near anything.
pub fn pack<'a>(members: &[u32], dimensions: usize, row: &impl Fn(u32) -> &'a [f32]) -> Vec<Tile> {
    let mut leaf = vec![Tile::ZERO; dimensions + 1];
    leaf[dimensions] = Tile([f32::INFINITY; TILE]);
    for (lane, &point) in members.iter().enumerate() {
        leaf.iter_mut().zip(row(point)).for_each(|(tile, &value)| tile.0[lane] = value);
        leaf[dimensions].0[lane] = row(point).iter().map(|value| value * value).sum();
    }
    leaf
}

/// Puts near points together, a tile at a time, and returns the bounds of the tree's nodes.
pub fn sort_into_leaves<'a>(
    members: &mut [u32],
    row: &(impl Fn(u32) -> &'a [f32] + Sync),
    monitor: &Monitor,
) -> Result<Vec<Bounds>> {
    let empty = Bounds { low: [0.0; BOX_AXES], high: [0.0; BOX_AXES] };
    let mut bounds = vec![empty; 2 * members.len().div_ceil(TILE) - 1];
    split(members, &mut bounds, row, monitor);
    monitor.check().map(|()| bounds)
}

/// Centres and scales the points, and rotates them onto their principal axes. Returns them with the scale.
/// The search is exact under any rotation, so the axes need only be estimated from a subset.
pub fn rotate(points: &Points, monitor: &Monitor) -> Result<(Vec<f32>, f64)> {
    const SUBSET: usize = 4096;
    let (count, dimensions) = (points.count(), points.dimensions);
    let step = count.div_ceil(SUBSET);
    let some: Vec<&[f64]> = (0..count).step_by(step).map(|point| points.row(point)).collect();
    let mut subset = MatRef::from_row_major_slice(&some.concat(), some.len(), dimensions).to_owned();
    let centre: Vec<f64> = subset.col_iter().map(|column| column.sum() / column.nrows() as f64).collect();
    centre_columns(&mut subset);
    let scale = 1.0 / subset.norm_max().max(1e-100);
    let axes = Eigen::new(outer(subset.transpose()).as_ref())?.vectors;

    let mut rotated = vec![0.0; count * dimensions];
    rotated.chunks_mut(1024 * dimensions).enumerate().par_try_for_each(|(chunk, out)| {
        let points = (1024 * chunk..).take(out.len() / dimensions).map(|point| points.row(point));
        let centred: Vec<f64> = points.flat_map(|row| row.iter().zip(&centre).map(|(x, c)| x - c)).collect();
        let centred = MatRef::from_column_major_slice(&centred, dimensions, out.len() / dimensions);
        let mut turned = Mat::zeros(dimensions, centred.ncols());
        add_product(turned.as_mut(), scale, axes.transpose(), centred);
        for (at, out) in out.chunks_mut(dimensions).enumerate() {
            out.iter_mut().zip(turned.col_as_slice(at)).for_each(|(out, &value)| *out = value as f32);
        }
        monitor.check()
    })?;
    Ok((rotated, scale))
}

/// Orders `members` into leaves, and fills in the bounds of their node and its descendants.
fn split<'a>(
    members: &mut [u32],
    bounds: &mut [Bounds],
    row: &(impl Fn(u32) -> &'a [f32] + Sync),
    monitor: &Monitor,
) {
    let axes = row(members[0]).len().min(BOX_AXES);
    let (own, descendants) = bounds.split_first_mut().expect("a node for these members");
    let (mut sums, mut squares) = ([0f64; BOX_AXES], [0f64; BOX_AXES]);
    own.low[..axes].fill(f32::INFINITY);
    own.high[..axes].fill(f32::NEG_INFINITY);
    for &member in &*members {
        for (axis, &value) in row(member)[..axes].iter().enumerate() {
            (own.low[axis], own.high[axis]) = (own.low[axis].min(value), own.high[axis].max(value));
            sums[axis] += f64::from(value);
            squares[axis] += f64::from(value).powi(2);
        }
    }
    if members.len() <= TILE || monitor.check().is_err() {
        return;
    }
    let spread = |axis: &usize| squares[*axis] - sums[*axis].powi(2) / members.len() as f64;
    let axis = (0..axes).max_by(|a, b| spread(a).total_cmp(&spread(b))).expect("at least one axis");
    let half = members.len().div_ceil(TILE) / 2;
    members.select_nth_unstable_by(half * TILE, |&a, &b| row(a)[axis].total_cmp(&row(b)[axis]));
    let (first, second) = members.split_at_mut(half * TILE);
    let (first_bounds, second_bounds) = descendants.split_at_mut(2 * half - 1);
    rayon::join(|| split(first, first_bounds, row, monitor), || split(second, second_bounds, row, monitor));
}
