//! The interface that the training loop needs from a network, and its implementation for the dense network.

use rand::rngs::Xoshiro256PlusPlus;

use super::adam::Adam;
use super::annealing::Annealing;
use super::batches::Batch;
use super::layers::{Layer, Network, Workspace};
use super::loss::{Loss, batch_loss};
use super::train::Settings;
use crate::parallel::Parallel;
use crate::{Monitor, Result};

pub type Random = Xoshiro256PlusPlus;

/// A network in training, with its optimiser.
pub trait Learner: Send {
    /// A snapshot of the network, with all that prediction needs.
    type Kept: Send;
    /// An epoch's last batch is skipped if it has fewer cells than this.
    const FEWEST_CELLS: usize;

    /// Takes one step, and returns the loss before it.
    fn learn(&mut self, batch: &Batch, rng: &mut Random) -> Result<f32>;
    /// Each batch's loss, with the network behaving as it does in prediction.
    fn judge(&mut self, batches: &[Batch], monitor: &Monitor) -> Result<Vec<f32>>;
    fn is_finite(&self) -> Result<bool>;
    fn keep(&mut self) -> Result<Self::Kept>;
    /// Goes back to a snapshot from `keep`. The network can then be judged, but not trained further.
    fn restore(&mut self, kept: &Self::Kept) -> Result<()>;
}

pub struct DenseLearner {
    network: Network,
    loss: Loss,
    dropout: f32,
    adam: Adam,
    annealing: Option<Annealing>,
    work: Workspace,
    gradient: Vec<f32>,
}

impl DenseLearner {
    pub fn new(network: Network, annealing: Option<Annealing>, dropout: f32, settings: &Settings) -> Self {
        let count = network.parameters.len();
        Self {
            network,
            loss: settings.loss,
            dropout,
            adam: Adam::new(count, settings.learning_rate, settings.weight_decay),
            annealing,
            work: Workspace::default(),
            gradient: vec![0.0; count],
        }
    }

    /// Random weights to start from, given the mean cell.
    pub fn untrained(layers: &[Layer], loss: Loss, typical: &[f32], rng: &mut Random) -> Network {
        let mut network = Network::random(layers.to_vec(), typical, rng);
        if loss != Loss::CrossEntropy {
            // An autoencoder starts by returning the mean cell, so that no steps are spent on finding that.
            let (_, biases) = network.ranges(layers.len() - 1);
            for (bias, mean) in network.parameters[biases].iter_mut().zip(typical) {
                let mean = mean.clamp(0.01, 0.99);
                *bias += (mean / (1.0 - mean)).ln();
            }
        }
        network
    }
}

impl Learner for DenseLearner {
    type Kept = Network;
    const FEWEST_CELLS: usize = 1;

    fn learn(&mut self, batch: &Batch, rng: &mut Random) -> Result<f32> {
        if self.dropout > 0.0 {
            self.work.draw_masks(&self.network, batch.weights.len(), self.dropout, rng);
        }
        let loss = batch_loss(&self.network, self.loss, batch, &mut self.work, Some(&mut self.gradient));
        match &mut self.annealing {
            Some(annealing) => annealing.step(&mut self.adam, &mut self.network, &mut self.gradient),
            None => self.adam.step(&mut self.network.parameters, &self.gradient, 1.0),
        }
        Ok(loss)
    }

    fn judge(&mut self, batches: &[Batch], monitor: &Monitor) -> Result<Vec<f32>> {
        let judge = |work: &mut Workspace, batch: &Batch| {
            monitor.check().map(|()| batch_loss(&self.network, self.loss, batch, work, None))
        };
        batches.iter().par_try_map_with(Workspace::default, judge)
    }

    fn is_finite(&self) -> Result<bool> {
        Ok(self.network.parameters.iter().all(|parameter| parameter.is_finite()))
    }

    fn keep(&mut self) -> Result<Network> {
        Ok(self.network.clone())
    }

    fn restore(&mut self, kept: &Network) -> Result<()> {
        self.network.clone_from(kept);
        Ok(())
    }
}
