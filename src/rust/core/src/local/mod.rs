//! Where the conditions differ in the density of their cells. docs/local_effects.md gives the equations.
//!
//! A *neighbourhood* is the cells nearest to a centre. Each centre has one of each size, and they are
//! numbered with all those of the smallest size first. The largest size only surrounds the others.

mod calls;
mod neighbourhoods;
mod scores;
mod shuffles;

pub use calls::{CellCall, LocalTest, test_cells};
pub use neighbourhoods::{Neighbourhoods, Space};
pub use scores::normal_scores;
pub use shuffles::Shuffles;
