//! A source whose cells are changed as they are read.

use super::panel::transformed;
use super::{Cell, CellSource, Form};
use crate::parallel::Parallel;
use crate::{Error, Result};

pub enum Change {
    /// Back to the counts that the values were made from.
    Counts(Form),
    /// `asinh(x / cofactor)`, by marker. A marker whose cofactor is NaN stays as it is.
    Asinh(Vec<f64>),
}

pub struct Mapped<'a> {
    pub source: Box<dyn CellSource + 'a>,
    pub change: Change,
}

impl CellSource for Mapped<'_> {
    fn genes(&self) -> usize {
        self.source.genes()
    }

    fn cells(&self) -> usize {
        self.source.cells()
    }

    fn bytes_per_cell(&self) -> usize {
        match self.source.bytes_per_cell() {
            0 => 4 * self.genes(),
            own => own,
        }
    }

    fn is_remote(&self) -> bool {
        self.source.is_remote()
    }

    fn read(&self, cells: &[usize]) -> Result<Vec<Cell<'_>>> {
        let changed = self.source.read(cells)?.into_iter().par_map(|cell| match &self.change {
            Change::Counts(form) => form.recover(cell),
            Change::Asinh(cofactors) => Some(cell.map(|marker, value| transformed(value, cofactors[marker]))),
        });
        changed.into_iter().collect::<Option<_>>().ok_or_else(|| Error::Source(NO_COUNTS.into()))
    }
}

const NO_COUNTS: &str = "some cells were normalised otherwise than the rest, and their counts cannot be recovered. \
    Give the counts, or set `normalize = \"none\"` to use the values as they are";
