//! Stands in for `torch.rs` without the feature. R asks `has_torch()` first, so none of it runs.

use cellshift_core::network::Predictor;
use extendr_api::Robj;

use super::training::Job;

pub fn train(_: &Job) -> Robj {
    unreachable!("built without libtorch")
}

pub fn predictor(_: &Robj, _: &Robj) -> Box<dyn Predictor> {
    unreachable!("built without libtorch")
}

pub fn inspect(_: &Robj, _: &Robj, _: bool, _: &Robj) -> Robj {
    unreachable!("built without libtorch")
}
