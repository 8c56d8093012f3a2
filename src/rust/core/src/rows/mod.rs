//! The one fit of independent rows, which genes, distances, abundances, scores, checks and plans all call.
//!
//! A row is a weighted sum of one replicate's observations. A *column* is one quantity that is measured in
//! every row, such as a gene or the logarithm of a type's count. Values are held as columns × rows.

mod added;
mod axes;
mod columns;
mod contrast;
mod deciding;
mod design;
mod fit;
mod grid_prior;
mod ratio;
mod regression;
mod shuffles;
mod spread;

pub use added::{Added, added_variance};
pub use axes::{ResidualSpace, groups_by_share};
pub use columns::{ColumnFits, Noise, fit_columns};
pub use contrast::{Contrast, Rows, weighted_sums};
pub use deciding::DecidingRows;
pub use design::Design;
pub use fit::{Fit, Weighting};
pub use grid_prior::{Evidence, GridPrior, Posterior};
pub use ratio::{FoldChange, Ratio, level_at};
pub use regression::Regression;
pub use shuffles::{Refits, Shuffles, Tail, squared_score};
pub use spread::{Pooling, Spread, squares_by_column};

use crate::Error;

pub const NO_RESIDUALS: Error = Error::Degenerate("too few samples for a test");
