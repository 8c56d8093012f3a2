//! Sources that borrow matrices in memory.

use std::borrow::Cow;
use std::ops::Range;

use super::{Cell, CellSource};
use crate::numeric::dense::add_scaled;
use crate::parallel::Parallel;
use crate::{Error, Result};

/// Stored values. In `Integer`, the smallest `i32` means missing, as it does in R.
#[derive(Clone, Copy)]
pub enum Values<'a> {
    Real(&'a [f64]),
    Integer(&'a [i32]),
}

impl<'a> Values<'a> {
    fn len(self) -> usize {
        match self {
            Self::Real(values) => values.len(),
            Self::Integer(values) => values.len(),
        }
    }

    pub fn get(self, at: usize) -> f64 {
        match self {
            Self::Real(values) => values[at],
            Self::Integer(values) => widen(values[at]),
        }
    }

    pub(super) fn gather(self, positions: &[usize]) -> Vec<f64> {
        match self {
            Self::Real(values) => positions.iter().map(|&at| values[at]).collect(),
            Self::Integer(values) => positions.iter().map(|&at| widen(values[at])).collect(),
        }
    }

    pub fn part(self, range: Range<usize>) -> Self {
        match self {
            Self::Real(values) => Self::Real(&values[range]),
            Self::Integer(values) => Self::Integer(&values[range]),
        }
    }

    /// Adds `scale` times these values, of which none is missing, to `sums`.
    #[inline(always)]
    pub fn add_to(self, sums: &mut [f64], scale: f64) {
        match self {
            Self::Real(values) => add_scaled(sums, scale, values),
            Self::Integer(values) => {
                sums.iter_mut().zip(values).for_each(|(sum, &value)| *sum += scale * f64::from(value))
            }
        }
    }

    pub fn slice(self, range: Range<usize>) -> Cow<'a, [f64]> {
        match self {
            Self::Real(values) => values[range].into(),
            Self::Integer(values) => values[range].iter().map(|&value| widen(value)).collect(),
        }
    }
}

fn widen(value: i32) -> f64 {
    if value == i32::MIN { f64::NAN } else { value.into() }
}

/// A column-major or compressed sparse column matrix of genes × cells.
pub struct InMemory<'a> {
    genes: usize,
    cells: usize,
    values: Values<'a>,
    /// Where each column starts, and each value's row.
    sparsity: Option<(&'a [i32], &'a [i32])>,
}

impl<'a> InMemory<'a> {
    pub fn dense(genes: usize, cells: usize, values: Values<'a>) -> Self {
        assert_eq!(values.len(), genes * cells);
        Self { genes, cells, values, sparsity: None }
    }

    pub fn sparse(genes: usize, starts: &'a [i32], rows: &'a [i32], values: Values<'a>) -> Result<Self> {
        let sound = starts.first() == Some(&0)
            && starts.is_sorted()
            && starts[starts.len() - 1] as usize <= rows.len().min(values.len());
        if !sound {
            return Err(damaged());
        }
        Ok(Self { genes, cells: starts.len() - 1, values, sparsity: Some((starts, rows)) })
    }

    pub fn cell(&self, cell: usize) -> Result<Cell<'a>> {
        let Some((starts, rows)) = self.sparsity else {
            let range = cell * self.genes..(cell + 1) * self.genes;
            return Ok(match self.values {
                Values::Real(values) => Cell::dense(&values[range]),
                // Integers are counts, which are mostly zero.
                Values::Integer(values) => Cell::from_dense(&values[range], widen),
            });
        };
        let range = starts[cell] as usize..starts[cell + 1] as usize;
        let genes = &rows[range.clone()];
        if genes.last().is_some_and(|&last| last as usize >= self.genes) {
            return Err(damaged());
        }
        Ok(Cell { genes: Some(genes.into()), values: self.values.slice(range) })
    }
}

fn damaged() -> Error {
    Error::Source("the sparse matrix is damaged: its indices do not fit its size".into())
}

impl CellSource for InMemory<'_> {
    fn genes(&self) -> usize {
        self.genes
    }

    fn cells(&self) -> usize {
        self.cells
    }

    fn bytes_per_cell(&self) -> usize {
        match self.values {
            Values::Real(_) => 0,
            Values::Integer(values) => size_of::<f64>() * values.len() / self.cells.max(1),
        }
    }

    fn read(&self, cells: &[usize]) -> Result<Vec<Cell<'_>>> {
        cells.iter().par_try_map(|&cell| self.cell(cell))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_sparse_matrix_is_an_error() {
        assert!(InMemory::sparse(3, &[0, 4], &[0], Values::Real(&[1.0])).is_err());
        let row_too_large = InMemory::sparse(3, &[0, 1], &[3], Values::Real(&[1.0])).unwrap();
        assert!(row_too_large.read(&[0]).is_err());
    }
}
