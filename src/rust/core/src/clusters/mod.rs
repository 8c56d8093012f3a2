//! Communities of cells in a graph of shared neighbours, and indices of their quality.

mod agreement;
mod graph;
mod jaccard;
mod labels;
mod leiden;
mod moves;
mod silhouette;

pub use agreement::Contingency;
pub use graph::Graph;
pub use labels::Labels;
pub use leiden::leiden;
pub use silhouette::silhouette;
