//! The mathematics of cellshift. Nothing here knows of R.
//!
//! Parallel work runs on the caller's rayon pool. It is always cut into pieces whose bounds
//! depend on the data alone, so the number of threads never changes a result.

pub mod cells;
pub mod clusters;
pub mod comparison;
pub mod distance;
mod error;
pub mod genes;
pub mod linear;
pub mod local;
pub mod memory;
mod monitor;
pub mod neighbours;
pub mod network;
pub mod numeric;
pub mod outcome;
pub mod parallel;
pub mod plan;
pub mod prepare;
pub mod rows;
pub mod summary;
#[cfg(test)]
mod testing;

pub use error::{Error, Result};
pub use monitor::Monitor;
