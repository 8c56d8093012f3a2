//! A model matrix in which a factor of hundreds of levels costs no more than one column.

use faer::{Mat, MatRef};

use crate::numeric::dense::{independent_columns, select_columns, select_rows};
use crate::numeric::order::ascending;

/// Columns that have no row in common, as the indicators of batches have none, are orthogonal under any weights. So
/// they are kept as *blocks*, each of which is fitted by itself.
#[derive(Clone)]
pub struct Design {
    /// The other columns, with the tested one last.
    pub(super) dense: Mat<f64>,
    /// By row, its block and its value in that block's column. A row that is in no block has the value zero.
    pub(super) blocks: Vec<(usize, f64)>,
}

impl Design {
    /// `columns` must have full rank. The last is the tested one.
    pub fn new(columns: MatRef<f64>) -> Self {
        let (count, width) = columns.shape();
        let rows_of = |at: usize| (0..count).filter(|&row| columns[(row, at)] != 0.0).collect();
        let used: Vec<Vec<usize>> = (0..width.saturating_sub(1)).map(rows_of).collect();
        let (mut blocks, mut is_dense, mut next) = (vec![(0, 0.0); count], vec![true; width], 0);
        for at in ascending(used.iter().map(|rows| rows.len() as f64)) {
            if used[at].iter().all(|&row| blocks[row].1 == 0.0) {
                used[at].iter().for_each(|&row| blocks[row] = (next, columns[(row, at)]));
                (is_dense[at], next) = (false, next + 1);
            }
        }
        let dense: Vec<usize> = (0..width).filter(|&at| is_dense[at]).collect();
        Self { dense: select_columns(columns, &dense), blocks }
    }

    /// Some of the rows, or `None` if they do not determine the tested column's effect.
    pub fn select(&self, rows: &[usize]) -> Option<Self> {
        let blocks = rows.iter().map(|&row| self.blocks[row]).collect();
        let part = Self { dense: select_rows(self.dense.as_ref(), rows), blocks };
        let mut left = part.without_blocks(&vec![1.0; rows.len()]).1;
        for (mut left, whole) in left.col_iter_mut().zip(part.dense.col_iter()) {
            if left.squared_norm_l2() <= 1e-12 * whole.squared_norm_l2() {
                left.fill(0.0);
            }
        }
        let kept = independent_columns(left.as_ref());
        (kept.last() == Some(&(left.ncols() - 1)))
            .then(|| Self { dense: select_columns(part.dense.as_ref(), &kept), ..part })
    }

    pub(super) fn block_count(&self) -> usize {
        self.blocks.iter().map(|own| own.0 + 1).max().unwrap_or(1)
    }

    /// With each row multiplied by its root: the blocks at unit length, and what they leave of the other columns.
    pub(super) fn without_blocks(&self, roots: &[f64]) -> (Vec<(usize, f64)>, Mat<f64>) {
        let mut sums = vec![0.0; self.block_count()];
        let mut blocks: Vec<_> =
            self.blocks.iter().zip(roots).map(|(own, root)| (own.0, own.1 * root)).collect();
        blocks.iter().for_each(|&(block, value)| sums[block] += value * value);
        blocks.iter_mut().for_each(|own| own.1 /= sums[own.0].sqrt().max(f64::MIN_POSITIVE));
        let mut left = self.dense.clone();
        for at in 0..left.ncols() {
            let column = left.col_as_slice_mut(at);
            sums.fill(0.0);
            for ((value, root), own) in column.iter_mut().zip(roots).zip(&blocks) {
                *value *= root;
                sums[own.0] += own.1 * *value;
            }
            column.iter_mut().zip(&blocks).for_each(|(value, own)| *value -= own.1 * sums[own.0]);
        }
        (blocks, left)
    }
}
