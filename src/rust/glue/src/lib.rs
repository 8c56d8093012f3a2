//! Carries values between R and `cellshift-core`. No mathematics lives here.
//!
//! Every entry point returns its failure as a value, which R then signals. R validates the
//! arguments first, so one of the wrong type is a bug and panics.

mod bridge;
mod entry;

use extendr_api::prelude::*;

extendr_module! {
    mod cellshift;
    use entry;
}
