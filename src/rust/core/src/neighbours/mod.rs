//! Nearest neighbours, exact and approximate, and the individuality of samples.

mod approximate;
mod centres;
mod individuality;
mod nearest;
mod points;
mod queries;
mod regions;
mod search;
mod tree;

pub use centres::Centres;
pub use individuality::{Posteriors, Samples};
pub use nearest::Nearest;
pub use points::Points;
pub use search::Reach;

/// Lays runs of the given lengths end to end. Returns where each one starts, and then where the last one ends.
pub(crate) fn starts(lengths: impl IntoIterator<Item = usize>) -> Vec<usize> {
    let ends = lengths.into_iter().scan(0, |end, length| {
        *end += length;
        Some(*end)
    });
    [0].into_iter().chain(ends).collect()
}
