//! Flow Cytometry Standard files, versions 2.0 to 3.2, in list mode.

mod events;
mod layout;
#[cfg(test)]
mod tests;
mod text;
mod write;

pub use events::{Events, Unmixing, Values, decode};
pub use layout::{Channel, DataSet};
pub use text::Keywords;
pub use write::{Layout, Output, write};
