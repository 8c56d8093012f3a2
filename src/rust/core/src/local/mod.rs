//! Where the conditions differ in the density of their cells. docs/local_effects.md gives the equations.
//!
//! The cells are divided into small *regions*. A *neighbourhood* is a region together with its
//! nearest ones, and each region has one neighbourhood of each size.

mod neighbourhoods;
mod shuffles;

pub use neighbourhoods::{Division, normal_scores, pool_regions};
pub use shuffles::{LocalTest, Shuffles};
