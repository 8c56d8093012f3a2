//! Finds where the conditions differ in the density of their cells. docs/local_effects.md has the equations.
//!
//! A *neighbourhood* is the cells nearest to a centre. Each centre has one neighbourhood of each size. They
//! are numbered by size and then by centre, so all those of the smallest size come first. The largest size is
//! not tested, and serves only as the surroundings of the next smaller one.
//!
//! A *unit* is one replicate in one condition. A *draw* is one assignment of the conditions to the
//! replicates: the first draw is the real one, and the rest are shuffles or rotations.

mod calls;
mod contrast;
mod draws;
mod neighbourhoods;
mod scores;
mod shuffles;
mod thinning;

pub use calls::{CellCall, LocalTest};
pub use contrast::LocalContrast;
pub use draws::Scheme;
pub use neighbourhoods::Neighbourhoods;
pub use thinning::thin;
