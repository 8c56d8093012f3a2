//! What one pass over the cells leaves of each cell type, and the expression that follows from it.
//!
//! A *unit* is one replicate in one condition, such as a donor after treatment. An *observation* is
//! a unit's mean, or the slope of expression along a column that varies within units.

mod ambient;
mod counts;
mod pool;
mod rates;
mod size_factors;
mod values;

pub use ambient::{Foreign, agreed_excess};
pub use counts::{CountSums, Sums, sum_counts};
pub use pool::Pool;
pub use rates::{Background, Observations, Rates};

pub use values::{ValueSums, WeightedCells, sum_values, sum_weighted};

use crate::cells::Values;
use crate::linear::Factor;

/// The cells of one type, and the sample of each.
pub struct SampledCells {
    pub cells: Vec<usize>,
    pub samples: Factor,
}

/// One cell type's sums.
#[derive(Clone, Copy)]
pub struct Summary<'a> {
    pub are_counts: bool,
    /// Genes × samples, by column.
    pub sums: Values<'a>,
    /// By gene, the sum of its squared values. A count's square is divided by its cell's depth.
    pub squares: &'a [f64],
    /// By gene, the cells in which it is not zero.
    pub detected: &'a [f64],
    /// Genes × slopes, by column.
    pub slopes: &'a [f64],
}

impl Summary<'_> {
    pub fn genes(&self) -> usize {
        self.squares.len()
    }
}
