//! The power that the tests of distances and genes would have in a further study. docs/planning.md has the equations.
//!
//! Counts are measured relative to each gene's mean, and other values relative to their standard deviation between
//! cells. A *row* is one donor's mean or one pair's difference.

mod changes;
mod noise;
mod posterior;
mod power;

pub use changes::Effect;
pub use noise::Pilot;
pub use power::{Power, Study, TTest, powers};

use crate::Error;

const NO_TEST: Error = Error::Degenerate("the pilot has no test of it");
