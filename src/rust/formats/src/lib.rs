//! The files that cellshift reads and writes. Nothing here knows of R.

pub mod disk;
pub mod fcs;
pub mod hdf5;
pub mod matrix_market;
pub mod model;
pub mod scratch;
pub mod text;
