//! The routines that R calls, in one file for each family. None uses another.

mod cells;
mod clusters;
mod distance;
mod fcs;
mod genes;
mod hdf5;
mod model_file;
mod neighbours;
mod network;
mod quantiles;
mod scratch;
mod values;

use extendr_api::prelude::*;

extendr_module! {
    mod entry;
    use cells;
    use clusters;
    use distance;
    use fcs;
    use genes;
    use hdf5;
    use model_file;
    use neighbours;
    use network;
    use quantiles;
    use scratch;
    use values;
}
