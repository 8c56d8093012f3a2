//! From raw cytometry events to comparable cells: gates, the steadiness of the flow, and the maps between batches.

mod batches;
mod flow;
mod gates;
mod regions;

pub use batches::{Alike, BatchMap, BatchRequest, fit_batch_maps};
pub use flow::{FlowBins, flow_bins};
pub use gates::{Gated, apply_gates};
pub use regions::{Axis, Region, Sum};
