//! The parts of the entry points that need libtorch.

use std::path::Path;

use cellshift_core::network::Predictor;
use cellshift_torch::{Flaw, Script, ScriptLearner, ScriptPredictor, parse_device};
use extendr_api::prelude::*;

use super::training::{Job, train_each};
use crate::bridge::convert::{field, integers, outcome, text, to_reals};
use crate::bridge::session::Session;

fn script(archive: &Robj, architecture: &Robj) -> Script {
    let widths = integers(&field(architecture, "widths"));
    Script {
        archive: archive.as_raw_slice().expect("raw bytes").to_vec(),
        device: parse_device(text(&field(architecture, "device"))),
        inputs: widths[0] as usize,
        outputs: widths[1] as usize,
    }
}

pub fn train(job: &Job) -> Robj {
    let script = script(&field(job.training, "archive"), &field(job.training, "architecture"));
    let scratch = text(&field(job.training, "scratch")).to_owned();
    let (settings, tasks) = (&job.settings, &job.tasks);
    train_each(
        job,
        |at, _, _| {
            let file = Path::new(&scratch).join(format!("network{}.pt", at + 1));
            ScriptLearner::new(&script, settings, tasks[at].seed, file)
        },
        |archive| Raw::from_bytes(&archive).into(),
    )
}

pub fn predictor(archive: &Robj, architecture: &Robj) -> Box<dyn Predictor> {
    Box::new(ScriptPredictor::new(script(archive, architecture)))
}

pub fn inspect(archive: &Robj, architecture: &Robj, wants_logits: bool, control: &Robj) -> Robj {
    let script = script(archive, architecture);
    let found = Session::new(control).run(|_| Ok(cellshift_torch::inspect(&script, wants_logits)));
    outcome(found, |found| {
        match found {
            Ok(weights) => list!(weights = weights as f64),
            Err(Flaw::NoDevice) => list!(flaw = "no_device"),
            Err(Flaw::Unreadable(cause)) => list!(flaw = "unreadable", cause = cause),
            Err(Flaw::NoWeights) => list!(flaw = "no_weights"),
            Err(Flaw::Inputs(width)) => list!(flaw = "inputs", width = width),
            Err(Flaw::Outputs { cells, shape }) => {
                list!(
                    flaw = "outputs",
                    cells = cells,
                    shape = to_reals(shape.iter().map(|&size| size as f64))
                )
            }
            Err(Flaw::Fails(cause)) => list!(flaw = "fails", cause = cause),
            Err(Flaw::NotFinite) => list!(flaw = "not_finite"),
            Err(Flaw::Unsteady) => list!(flaw = "unsteady"),
            Err(Flaw::Softmax) => list!(flaw = "softmax"),
        }
        .into()
    })
}
