//! Where cells come from, and how stored values become expression.

mod aligned;
mod by_marker;
mod expression;
mod group;
mod joined;
mod lanes;
mod mapped;
mod memory;
mod normalise;
mod panel;
pub mod pearson;
mod quantiles;
mod recover;
mod shapes;
mod source;
mod stretch;
mod survey;
mod traits;

pub use aligned::Aligned;
pub use by_marker::ByMarker;
pub use expression::{Expression, LowRank, Moments};
pub use group::{Group, cells_in_budget, for_each_sparse, in_source_order, map_groups, read_groups};
pub use joined::{Joined, Part};
pub use lanes::{LANES, Lanes, as_matrix, as_matrix_mut, to_lanes};
pub use mapped::{Change, Mapped};
pub use memory::{InMemory, Values};
pub use normalise::{COUNTS_PER, DAMPING, Normalisation, Recipe, form_matrix, relative_means};
pub use panel::{Panel, Scaling};
pub use quantiles::{QuantileRequest, marker_quantiles};
pub use recover::Form;
pub use shapes::{Shape, marker_shapes};
pub use source::{Block, Cell, CellSource, is_run};
pub use stretch::{Stretch, for_each_stretch};
pub use survey::{Survey, dominant_share, survey};
pub use traits::{Traits, cell_totals, cell_traits};
