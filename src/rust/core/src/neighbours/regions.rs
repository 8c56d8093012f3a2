//! Points divided among the centres of a short run of k-means.

use std::ops::Range;

use super::Points;
use super::centres::Centres;
use super::tree::{pack, rotate, sort_into_leaves};
use crate::numeric::tile::{TILE, Tile};
use crate::numeric::{runs, starts};
use crate::parallel::Parallel;
use crate::{Monitor, Result};

pub struct Regions {
    pub centres: Centres,
    /// The factor that the points' coordinates were multiplied by.
    pub scale: f64,
    /// The leaves of all regions, in order. The last of each region may be partly empty.
    tiles: Vec<Vec<Tile>>,
    first_leaves: Vec<usize>,
    first_points: Vec<usize>,
}

impl Regions {
    /// Also renumbers `points` into the order of the regions.
    pub fn new(points: &mut Points, monitor: &Monitor) -> Result<Self> {
        const TRAINING_POINTS_PER_CENTRE: usize = 48;
        const STEPS: usize = 3;
        let (count, dimensions) = (points.count(), points.dimensions);
        let (rotated, scale) = rotate(points, monitor)?;
        let row = |point: u32| &rotated[point as usize * dimensions..][..dimensions];
        let all: Vec<u32> = (0..count as u32).collect();

        // The points start in the order of a hash, so the first ones are a fair sample. The first centres are
        // taken along a k-d tree. That needs no seed, and gives nearby regions nearby numbers.
        let mut training = all[..count.min(2 * count.isqrt() * TRAINING_POINTS_PER_CENTRE)].to_vec();
        sort_into_leaves(&mut training, &row, monitor)?;
        let groups: Vec<_> = training.chunks(training.len().div_ceil(2 * count.isqrt())).collect();
        let centres = Centres::means(&groups, dimensions, &row).refined(&training, &row, STEPS, monitor)?;
        let (order, sizes) = centres.divide(&all, &row, monitor)?;
        let groups = runs(&order, sizes.iter().copied());

        let leaves: Vec<_> = groups.iter().flat_map(|members| members.chunks(TILE)).collect();
        let ((), centres) =
            rayon::join(|| points.reorder(&order), || Centres::means(&groups, dimensions, &row));
        monitor.check()?;
        Ok(Self {
            centres,
            scale,
            tiles: leaves.iter().par_map(|members| pack(members, dimensions, &row)),
            first_leaves: starts(sizes.iter().map(|size| size.div_ceil(TILE))),
            first_points: starts(leaves.iter().map(|members| members.len())),
        })
    }

    pub fn leaves(&self, region: usize) -> Range<usize> {
        self.first_leaves[region]..self.first_leaves[region + 1]
    }

    #[inline(always)]
    pub fn leaf(&self, leaf: usize) -> &[Tile] {
        &self.tiles[leaf]
    }

    pub fn members(&self, leaf: usize) -> Range<usize> {
        self.first_points[leaf]..self.first_points[leaf + 1]
    }

    pub fn leaf_of(&self, point: usize) -> usize {
        self.first_points.partition_point(|&first| first <= point) - 1
    }

    pub fn region_of(&self, point: usize) -> usize {
        let leaf = self.leaf_of(point);
        self.first_leaves.partition_point(|&first| first <= leaf) - 1
    }
}
