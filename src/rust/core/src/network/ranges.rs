//! Checks new cells for missing values, and for values far outside a model's training range.

use faer::MatMut;

use crate::numeric::dense::contiguous;
use crate::numeric::tile::{TILE, Tile};

/// A scaled value this far outside `[0, 1]` is far from anything seen in training.
const MARGIN: f32 = 0.1;

/// A summary of the scaled values of the cells that have no missing value.
#[derive(Clone)]
pub struct Ranges {
    pub cells: usize,
    /// For each marker, the number of cells that lie far outside the training range, and the highest value.
    pub outside: Vec<usize>,
    pub highest: Vec<f32>,
}

impl Ranges {
    pub(super) fn new(markers: usize) -> Self {
        Self { cells: 0, outside: vec![0; markers], highest: vec![f32::NEG_INFINITY; markers] }
    }

    /// Adds a block of `count` cells to the summary. Returns the block's *gaps*: zero for each cell that has
    /// all its values, and NaN for any other lane.
    #[inline(always)]
    pub(super) fn observe(&mut self, block: &[Tile], count: usize) -> Tile {
        let mut gaps = Tile::ZERO;
        gaps.0[count.min(TILE)..].fill(f32::NAN);
        for tile in block {
            gaps.update_with(tile, |gap, value| gap + 0.0 * value);
        }
        self.cells += gaps.0.iter().filter(|&&gap| gap == 0.0).count();
        for ((tile, outside), highest) in block.iter().zip(&mut self.outside).zip(&mut self.highest) {
            // Comparisons with NaN are false, so incomplete cells count for nothing.
            let (mut values, most) = (*tile, *highest);
            values.update_with(&gaps, |value, gap| value + gap);
            let [mut far, mut higher] = [0u32; 2];
            for value in values.0 {
                far += u32::from((value - 0.5).abs() > 0.5 + MARGIN);
                higher += u32::from(value > most);
            }
            *outside += far as usize;
            if higher > 0 {
                *highest = values.0.into_iter().fold(most, f32::max);
            }
        }
        gaps
    }

    pub(super) fn merge(mut self, other: Self) -> Self {
        self.cells += other.cells;
        self.outside.iter_mut().zip(other.outside).for_each(|(own, other)| *own += other);
        self.highest.iter_mut().zip(other.highest).for_each(|(own, other)| *own = own.max(other));
        self
    }
}

/// Writes a block's values down a column from `row` on, with `missing` wherever there is a gap.
pub(super) fn write_column(
    out: MatMut<f64>,
    (row, column): (usize, usize),
    values: &[f32],
    gaps: &[f32],
    missing: f64,
) {
    for ((out, &value), &gap) in contiguous(out.col_mut(column))[row..].iter_mut().zip(values).zip(gaps) {
        *out = if gap == 0.0 { value.into() } else { missing };
    }
}
