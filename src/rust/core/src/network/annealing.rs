//! Annealing: training for a fixed number of steps, at a learning rate that rises and then falls to zero.

use super::adam::Adam;
use super::layers::Network;

/// The share of the steps during which the rate rises. A high rate at the start would leave ReLUs stuck at zero.
const WARM_UP: f64 = 0.2;

pub struct Annealing {
    steps: usize,
    taken: usize,
    mean_cell: Vec<f32>,
}

impl Annealing {
    pub fn new(steps: usize, mean_cell: &[f32]) -> Self {
        Self { steps, taken: 0, mean_cell: mean_cell.to_vec() }
    }

    /// Takes the step that Adam would take if the inputs were centred. Scaled inputs are all positive, so a
    /// step would otherwise move all the weights of a neuron in the same direction, and overshoot.
    pub fn step(&mut self, adam: &mut Adam, network: &mut Network, gradient: &mut [f32]) {
        self.taken += 1;
        let done = self.taken as f64 / self.steps as f64;
        let pace = (done / WARM_UP).min((1.0 - done) / (1.0 - WARM_UP)).max(0.0);
        let (weights, biases) = network.ranges(0);
        let (of_weights, of_biases) = gradient[..biases.end].split_at_mut(weights.end);
        for (row, of_bias) in of_weights.chunks_exact_mut(self.mean_cell.len()).zip(of_biases) {
            row.iter_mut().zip(&self.mean_cell).for_each(|(slope, mean)| *slope -= *of_bias * mean);
        }
        self.move_biases(network, 1.0);
        adam.step(&mut network.parameters, gradient, pace);
        self.move_biases(network, -1.0);
    }

    /// Turns the first layer's biases into those for centred inputs, or with a `sign` of -1 back again.
    fn move_biases(&self, network: &mut Network, sign: f32) {
        let (weights, biases) = network.ranges(0);
        let (weights, biases) = network.parameters[..biases.end].split_at_mut(weights.end);
        for (row, bias) in weights.chunks_exact(self.mean_cell.len()).zip(biases) {
            *bias += sign * row.iter().zip(&self.mean_cell).map(|(weight, mean)| weight * mean).sum::<f32>();
        }
    }
}
