//! The training loop, with early stopping and the checks for divergence.

use rand::SeedableRng;

use super::batches::{Batch, Examples, Feed, load_all};
use super::learner::{Learner, Random};
use super::loss::Loss;
use crate::numeric::tile::{TILE, Tile};
use crate::{Error, Monitor, Result};

pub struct Settings {
    pub loss: Loss,
    pub learning_rate: f64,
    pub weight_decay: f32,
    pub batch_size: usize,
}

/// One network to train. Cells are rows of the examples.
pub struct Task {
    pub training: Vec<u32>,
    /// The cells that choose the best epoch. If there are none, the last epoch's weights are kept.
    pub validation: Vec<u32>,
    pub epochs: usize,
    /// Training stops after this many epochs without progress.
    pub patience: usize,
    pub seed: u64,
    /// Whether to shuffle the cells. If not, they are taken in the given order.
    pub shuffle: bool,
}

pub struct Trained<N> {
    /// The network, with the weights of the best epoch.
    pub network: N,
    pub best_epoch: usize,
    /// Training and validation loss, by epoch.
    pub history: Vec<[f64; 2]>,
}

/// The least fall in the validation loss that counts as progress for early stopping. Weights that gain less
/// are still kept. The fall is relative for reconstruction. It is absolute for cross-entropy, which would
/// otherwise shrink for ever when the classes are separable.
const PROGRESS: f64 = 1e-4;
/// The most cells that are used to estimate the mean cell, and the loss before and after training.
const GLANCE: usize = 2048;
const JUDGED_TOGETHER: usize = 256;

/// Trains one network. `start` is given the mean cell, and must make the network to start from.
pub fn train<L: Learner>(
    examples: &Examples,
    settings: &Settings,
    task: &Task,
    start: impl FnOnce(&[f32], &mut Random) -> Result<L>,
    monitor: &Monitor,
) -> Result<Trained<L::Kept>> {
    let mut rng = Random::seed_from_u64(task.seed);
    let step = task.training.len().div_ceil(GLANCE);
    let some: Vec<u32> = task.training.iter().step_by(step).copied().collect();
    let typical = examples.mean(&some);
    let mut learner = start(&typical, &mut rng)?;
    let judge = |learner: &mut L, batches: &[Batch]| Ok(mean_loss(batches, learner.judge(batches, monitor)?));

    let glance = load_all(examples, &some, JUDGED_TOGETHER);
    // A pretrained network may get worse than it began without diverging, so the baseline is
    // at least the loss of guessing.
    let untrained =
        judge(&mut learner, &glance)?.max(guessing_loss(examples, settings.loss, &typical, &glance));
    let validation = load_all(examples, &task.validation, JUDGED_TOGETHER);

    let shuffler = task.shuffle.then(|| Random::from_rng(&mut rng));
    let mut feed = Feed::new(examples, &task.training, settings.batch_size, shuffler);
    let (mut best, mut history) = (None, Vec::new());
    let (mut best_loss, mut last_progress) = (f64::INFINITY, (0, f64::INFINITY));
    let work_per_epoch = task.training.len();
    monitor.expect(task.epochs * work_per_epoch);
    for epoch in 1..=task.epochs {
        let (mut total, mut weight) = (0.0, 0.0);
        feed.epoch(|batch| {
            if batch.cells >= L::FEWEST_CELLS.min(settings.batch_size) {
                total += f64::from(learner.learn(batch, &mut rng)? * batch.total_weight);
                weight += f64::from(batch.total_weight);
            }
            monitor.check()
        })?;
        monitor.advance(work_per_epoch);

        let losses = [total / weight, judge(&mut learner, &validation)?];
        let is_sound = losses[0] <= 10.0 * untrained + 0.1 && learner.is_finite()?;
        if !is_sound {
            return Err(Error::Diverged { epoch });
        }
        history.push(losses);
        if validation.is_empty() || losses[1] < best_loss {
            best_loss = losses[1];
            best = Some((epoch, learner.keep()?));
        }
        let scale = if settings.loss == Loss::CrossEntropy { 1.0 } else { losses[1] };
        if validation.is_empty() || losses[1] + PROGRESS * scale < last_progress.1 {
            last_progress = (epoch, losses[1]);
        } else if epoch - last_progress.0 >= task.patience {
            monitor.advance((task.epochs - epoch) * work_per_epoch);
            break;
        }
    }

    let diverged = Error::Diverged { epoch: history.len() };
    let (best_epoch, network) = best.ok_or(diverged.clone())?;
    learner.restore(&network)?;
    // A bounded loss cannot grow tenfold, so its divergence shows only as ending worse than it began.
    if judge(&mut learner, &glance)? > 1.2 * untrained + 1e-3 {
        return Err(diverged);
    }
    Ok(Trained { network, best_epoch, history })
}

/// The mean of the batches' losses, weighted by their cells. It is NaN when there are no batches.
fn mean_loss(batches: &[Batch], losses: Vec<f32>) -> f64 {
    let total: f64 =
        batches.iter().zip(losses).map(|(batch, loss)| f64::from(loss * batch.total_weight)).sum();
    total / batches.iter().map(|batch| f64::from(batch.total_weight)).sum::<f64>()
}

/// The loss of a network that calls every class equally likely, or that returns the `typical` cell for every cell.
fn guessing_loss(examples: &Examples, loss: Loss, typical: &[f32], batches: &[Batch]) -> f64 {
    if loss == Loss::CrossEntropy {
        return (examples.class_weights.len() as f64).ln();
    }
    let block: Vec<Tile> = typical.iter().map(|&mean| Tile([mean; TILE])).collect();
    let of_batch = |batch: &Batch| loss.of_outputs(batch, &block.repeat(batch.weights.len())).0;
    mean_loss(batches, batches.iter().map(of_batch).collect())
}
