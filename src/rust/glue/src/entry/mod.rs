//! The routines that R calls, in one file for each family. None uses another.

mod cells;
mod clusters;
mod comparison;
mod distance;
mod fcs;
mod findings;
mod hdf5;
mod local;
mod model_file;
mod neighbours;
mod network;
mod plan;
mod prepare;

mod markers;
mod rows;
mod scratch;
mod summary;
mod values;

use extendr_api::prelude::*;

extendr_module! {
    mod entry;
    use cells;
    use clusters;
    use comparison;
    use distance;
    use fcs;
    use findings;
    use hdf5;
    use local;
    use model_file;
    use neighbours;
    use network;
    use plan;
    use prepare;

    use markers;
    use rows;
    use scratch;
    use values;
    use summary;
}
