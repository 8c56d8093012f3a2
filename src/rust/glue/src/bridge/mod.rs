//! What the entry points share: values, threads, interrupts and sources of cells.
//!
//! Each module uses only those listed before it.

pub mod convert;

mod allocator;
pub mod files;
pub mod matrices;
pub mod models;
pub mod networks;
pub mod recipe;
pub mod summaries;

pub mod session;

pub mod source;
