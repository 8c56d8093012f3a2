//! Nearest neighbours, exact and approximate, and the individuality of samples.

mod approximate;
mod centres;
mod individuality;
mod nearest;
mod points;
mod queries;
mod regions;
mod search;
mod space;
mod tree;

pub use centres::Centres;
pub use individuality::{Posteriors, Samples};
pub use nearest::Nearest;
pub use points::Points;
pub use search::Reach;
pub use space::Space;
