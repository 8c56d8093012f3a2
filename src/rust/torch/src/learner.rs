use std::path::PathBuf;

use cellshift_core::network::{Batch, Learner, Loss, Random, Settings};
use cellshift_core::{Monitor, Result};
use tch::{CModule, COptimizer, Kind, TchError, Tensor};

use crate::runtime::{exclusive, failure, prepare_thread};
use crate::script::{Script, is_finite, to_rows, to_tiles, weights};

pub struct ScriptLearner<'a> {
    script: &'a Script,
    module: CModule,
    weights: Vec<Tensor>,
    adam: COptimizer,
    loss: Loss,
    /// The seed of the random numbers, such as dropout's. It is advanced at every step.
    seed: i64,
    /// A temporary file. tch can copy a module with its buffers only by saving it, and can save only to a file.
    scratch: PathBuf,
}

impl<'a> ScriptLearner<'a> {
    /// Starts from the archive's own weights.
    pub fn new(script: &'a Script, settings: &Settings, seed: u64, scratch: PathBuf) -> Result<Self> {
        let start = || {
            let module = script.load(&script.archive)?;
            let weights = weights(&module)?;
            let mut adam = COptimizer::adam(
                settings.learning_rate,
                0.9,
                0.999,
                settings.weight_decay.into(),
                1e-8,
                false,
            )?;
            weights.iter().try_for_each(|weight| adam.add_parameters(weight, 0))?;
            Ok(Self { script, module, weights, adam, loss: settings.loss, seed: seed as i64, scratch })
        };
        start().map_err(failure)
    }

    fn step(&mut self, batch: &Batch) -> std::result::Result<f32, TchError> {
        self.module.f_set_train()?;
        self.seed += 1;
        let outputs = {
            // Networks that train side by side share one generator, so each seeds it for its turn.
            let _alone = exclusive();
            tch::manual_seed(self.seed);
            self.script.run(&self.module, &batch.inputs, batch.cells)?
        };
        let (loss, deltas) = self.loss.of_outputs(batch, &to_tiles(&outputs)?);
        let deltas = to_rows(&deltas, batch.cells, self.script.outputs, self.script.device)?;
        self.adam.zero_grad()?;
        // The gradient of this sum with respect to the outputs is `deltas`, so it backpropagates just as the loss does.
        outputs.f_mul(&deltas)?.f_sum(Kind::Float)?.f_backward()?;
        self.adam.step()?;
        Ok(loss)
    }
}

impl Learner for ScriptLearner<'_> {
    type Kept = Vec<u8>;
    /// Batch normalisation divides by the variance of a batch, which one cell does not have.
    const FEWEST_CELLS: usize = 2;

    fn learn(&mut self, batch: &Batch, _: &mut Random) -> Result<f32> {
        prepare_thread();
        self.step(batch).map_err(failure)
    }

    fn judge(&mut self, batches: &[Batch], monitor: &Monitor) -> Result<Vec<f32>> {
        self.module.f_set_eval().map_err(failure)?;
        let judge = |batch: &Batch| {
            monitor.check()?;
            let outputs =
                tch::no_grad(|| to_tiles(&self.script.run(&self.module, &batch.inputs, batch.cells)?));
            Ok(self.loss.of_outputs(batch, &outputs.map_err(failure)?).0)
        };
        batches.iter().map(judge).collect()
    }

    fn is_finite(&self) -> Result<bool> {
        self.weights.iter().try_fold(true, |all, weight| Ok(all && is_finite(weight)?)).map_err(failure)
    }

    fn keep(&mut self) -> Result<Vec<u8>> {
        let mut save = || {
            self.module.f_set_eval()?;
            self.module.save(&self.scratch)?;
            Ok(std::fs::read(&self.scratch)?)
        };
        save().map_err(failure)
    }

    fn restore(&mut self, kept: &Vec<u8>) -> Result<()> {
        self.module = self.script.load(kept).map_err(failure)?;
        Ok(())
    }
}
