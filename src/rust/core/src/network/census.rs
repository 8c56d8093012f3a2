//! A census: the sums over each group's cells that are needed to compare it with a reference.
//! A group is usually a sample.

use faer::Mat;

use super::density::Densities;
use crate::neighbours::Centres;
use crate::numeric::tile::{TILE, Tile};

/// Adding this and then subtracting it rounds a value to a multiple of 2^-28. Sums of such values are exact
/// up to 2^25, so they do not depend on how the cells are shared among machines.
const ROUNDER: f64 = (3u64 << 23) as f64;

/// A row of sums for each group. A row takes no memory until it is added to.
#[derive(Clone)]
pub struct GroupSums {
    width: usize,
    rows: Vec<Vec<f64>>,
}

#[inline(always)]
fn rounded(value: f32) -> f64 {
    f64::from(value) + ROUNDER - ROUNDER
}

impl GroupSums {
    pub(super) fn new(groups: usize, width: usize) -> Self {
        Self { width, rows: vec![Vec::new(); groups] }
    }

    /// Groups count from one.
    #[inline(always)]
    fn row(&mut self, group: i32) -> &mut [f64] {
        let row = &mut self.rows[group as usize - 1];
        if row.is_empty() {
            row.resize(self.width, 0.0);
        }
        row
    }

    #[inline(always)]
    fn add(&mut self, group: i32, values: impl Iterator<Item = f32>) {
        self.row(group).iter_mut().zip(values).for_each(|(sum, value)| *sum += rounded(value));
    }

    /// Adds a block of cells to their groups' rows. `block` has a tile for each sum. A cell whose group is
    /// not positive is left out.
    #[inline(always)]
    pub(super) fn add_block(&mut self, block: &[Tile], groups: &[i32; TILE]) {
        if groups[0] > 0 && *groups == [groups[0]; TILE] {
            // Each cell is rounded on its own, so a sample's sums do not depend on where its blocks begin.
            for (sum, tile) in self.row(groups[0]).iter_mut().zip(block) {
                let mut lanes = [0.0; 8];
                for values in tile.0.as_chunks::<8>().0 {
                    lanes.iter_mut().zip(values).for_each(|(lane, &value)| *lane += rounded(value));
                }
                *sum += lanes.iter().sum::<f64>();
            }
            return;
        }
        for (lane, &group) in groups.iter().enumerate().filter(|&(_, &group)| group > 0) {
            self.add(group, block.iter().map(|tile| tile.0[lane]));
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        for (at, row) in other.rows.iter().enumerate().filter(|(_, row)| !row.is_empty()) {
            self.row(at as i32 + 1).iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
        }
    }

    /// The sums as a groups × sums matrix.
    pub fn to_matrix(&self) -> Mat<f64> {
        Mat::from_fn(self.rows.len(), self.width, |group, at| {
            self.rows[group].get(at).copied().unwrap_or(0.0)
        })
    }
}

/// What a model knows of its reference cells, besides how to reconstruct them.
pub struct Reference<'a> {
    pub centres: &'a Centres,
    pub densities: Densities<'a>,
    /// Rising levels of novelty. A cell above the first is outlying.
    pub levels: &'a [f32],
}

impl Reference<'_> {
    /// Returns each cell's nearest region, and its novelty in that region. `first` is the position of the
    /// first of these cells in the panel.
    pub(super) fn place(
        &self,
        tiles: &[Tile],
        floors: &[f32],
        first: usize,
        count: usize,
    ) -> (Vec<u32>, Vec<f32>) {
        let blocks = tiles.chunks_exact(floors.len());
        let mut regions: Vec<u32> = blocks.flat_map(|block| self.centres.nearest(block)).collect();
        regions.truncate(count);
        let novelty = self.densities.novelty(tiles, floors, first, &regions);
        (regions, novelty)
    }
}

#[derive(Clone)]
pub struct Census {
    /// By marker, the sum of the scaled values.
    pub values: GroupSums,
    /// The same for the outlying cells alone.
    pub outlying_values: GroupSums,
    /// The number of cells in each region.
    pub regions: GroupSums,
    /// The number of cells above each level of novelty.
    pub beyond: GroupSums,
}

impl Census {
    pub(super) fn new(groups: usize, markers: usize, reference: Option<&Reference>) -> Self {
        let (regions, levels) = reference.map_or((0, 0), |known| (known.centres.count(), known.levels.len()));
        let [values, outlying_values, regions, beyond] =
            [markers, markers, regions, levels].map(|width| GroupSums::new(groups, width));
        Self { values, outlying_values, regions, beyond }
    }

    #[inline(always)]
    pub(super) fn add_block(
        &mut self,
        block: &[Tile],
        groups: &[i32; TILE],
        (regions, novelty): (&[u32], &[f32]),
        levels: &[f32],
    ) {
        self.values.add_block(block, groups);
        let outlying = levels.first().copied().unwrap_or(f32::INFINITY);
        for (lane, ((&group, &region), &novelty)) in groups.iter().zip(regions).zip(novelty).enumerate() {
            if group > 0 {
                self.regions.row(group)[region as usize] += 1.0;
                if novelty > outlying {
                    self.beyond.add(group, levels.iter().map(|&level| f32::from(novelty > level)));
                    self.outlying_values.add(group, block.iter().map(|tile| tile.0[lane]));
                }
            }
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.values.merge(&other.values);
        self.outlying_values.merge(&other.outlying_values);
        self.regions.merge(&other.regions);
        self.beyond.merge(&other.beyond);
    }
}
