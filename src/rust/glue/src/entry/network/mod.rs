//! The entry points of the classifier and the autoencoder.

mod prediction;
#[cfg_attr(not(feature = "torch"), path = "no_torch.rs")]
mod torch;
mod training;

use extendr_api::prelude::*;

#[extendr]
fn has_torch() -> bool {
    cfg!(feature = "torch")
}

/// The number of a TorchScript module's `weights`, or else its `flaw`.
#[extendr]
fn inspect_module(archive: Robj, architecture: Robj, wants_logits: bool, control: Robj) -> Robj {
    torch::inspect(&archive, &architecture, wants_logits, &control)
}

extendr_module! {
    mod network;
    use prediction;
    use training;
    fn has_torch;
    fn inspect_module;
}
