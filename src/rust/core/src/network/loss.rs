//! The losses that a network can be trained on, and their gradients.

use super::batches::Batch;
use super::layers::{Network, Workspace};
use crate::numeric::tile::{Tile, with_simd};
use crate::numeric::{fast, vectorised};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Loss {
    /// The cross-entropy of the outputs, taken as logits, against the labels.
    CrossEntropy,
    /// This and `Absolute` are the error of the outputs against the inputs, averaged over the markers.
    Squared,
    Absolute,
}

/// Turns one block's logits into probabilities. Returns each cell's log of the sum of its exponentiated logits.
#[inline(always)]
pub fn softmax(tiles: &mut [Tile]) -> Tile {
    let (mut largest, mut total) = (tiles[0], Tile::ZERO);
    for tile in &*tiles {
        largest.update_with(tile, |a, b| if b > a { b } else { a });
    }
    for tile in &mut *tiles {
        tile.update_with(
            &largest,
            #[inline(always)]
            |logit, largest| fast::exp(logit - largest),
        );
        total.update_with(tile, |a, b| a + b);
    }
    largest.update_with(
        &total,
        #[inline(always)]
        |largest, total| largest + fast::ln(total),
    );
    total.update(|total| 1.0 / total);
    for tile in tiles {
        tile.update_with(&total, |a, b| a * b);
    }
    largest
}

impl Loss {
    /// The loss of outputs that were computed elsewhere, and its gradient at them.
    pub fn of_outputs(self, batch: &Batch, outputs: &[Tile]) -> (f32, Vec<Tile>) {
        let mut deltas = vec![Tile::ZERO; outputs.len()];
        let value = vectorised(
            #[inline(always)]
            || self.evaluate(batch, outputs, &mut deltas),
        );
        (value, deltas)
    }

    /// The weighted mean loss of the batch. Its gradient at the outputs goes into `deltas`.
    #[inline(always)]
    fn evaluate(self, batch: &Batch, outputs: &[Tile], deltas: &mut [Tile]) -> f32 {
        let width = outputs.len() / batch.weights.len();
        let mut total = Tile::ZERO;
        for (block, (outputs, deltas)) in
            outputs.chunks_exact(width).zip(deltas.chunks_exact_mut(width)).enumerate()
        {
            deltas.copy_from_slice(outputs);
            let (mut losses, mut scale) = (Tile::ZERO, 1.0 / batch.total_weight);
            if self == Self::CrossEntropy {
                losses = softmax(deltas);
                for (class, (delta, logits)) in deltas.iter_mut().zip(outputs).enumerate() {
                    let mut truth = batch.labels[block];
                    truth.update(|label| f32::from(label == class as f32));
                    delta.update_with(&truth, |probability, truth| probability - truth);
                    truth.update_with(logits, |truth, logit| truth * logit);
                    losses.update_with(&truth, |loss, logit| loss - logit);
                }
            } else {
                scale /= width as f32;
                for (delta, input) in deltas.iter_mut().zip(&batch.inputs[block * width..]) {
                    delta.update_with(input, |output, input| output - input);
                    if self == Self::Squared {
                        losses.update_with(delta, |loss, error| loss + error * error);
                        delta.update(|error| 2.0 * error);
                    } else {
                        losses.update_with(delta, |loss, error| loss + error.abs());
                        delta.update(|error| f32::from(error > 0.0) - f32::from(error < 0.0));
                    }
                }
            }
            let mut weights = batch.weights[block];
            weights.update(|weight| weight * scale);
            for delta in deltas {
                delta.update_with(&weights, |delta, weight| delta * weight);
            }
            losses.update_with(&weights, |loss, weight| loss * weight);
            total.update_with(&losses, |a, b| a + b);
        }
        total.sum()
    }
}

with_simd! {
    /// Returns the batch's loss. If `gradient` is given, it is filled with the gradient of that loss.
    pub fn batch_loss<'a>(
        simd, network: &'a Network, loss: Loss, batch: &'a Batch, work: &'a mut Workspace, gradient: Option<&'a mut [f32]>,
    ) -> f32 {
        network.forward(simd, &batch.inputs, work);
        let (outputs, deltas) = work.output_and_deltas();
        let value = loss.evaluate(batch, outputs, deltas);
        if let Some(gradient) = gradient {
            network.backward(simd, &batch.inputs, work, gradient);
        }
        value
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

    use super::*;
    use crate::network::{Activation, Examples, Layer};

    /// The same loss a cell at a time, in double precision, so that tiny steps can be taken.
    fn plain_loss(
        network: &Network,
        parameters: &[f64],
        loss: Loss,
        examples: &Examples,
        work: &Workspace,
    ) -> f64 {
        let (mut total, mut weights) = (0.0, 0.0);
        for (cell, &label) in examples.labels.iter().enumerate() {
            let input: Vec<f64> = examples.row(cell as u32).iter().map(|&value| value.into()).collect();
            let mut values = input.clone();
            for (at, layer) in network.layers.iter().enumerate() {
                let (rows, biases) = network.ranges(at);
                let unit = |(unit, row): (usize, &[f64])| {
                    let sum = parameters[biases.start + unit]
                        + row.iter().zip(&values).map(|(w, x)| w * x).sum::<f64>();
                    let mask =
                        work.masks.get(at).and_then(|masks| masks.get(cell / 64 * layer.outputs + unit));
                    mask.map_or(1.0, |mask| f64::from(mask.0[cell % 64]))
                        * match layer.activation {
                            Activation::Linear => sum,
                            Activation::Relu => sum.max(0.0),
                            Activation::Tanh => sum.tanh(),
                            Activation::Sigmoid => 1.0 / (1.0 + (-sum).exp()),
                        }
                };
                values = parameters[rows].chunks(layer.inputs).enumerate().map(unit).collect();
            }
            let errors = values.iter().zip(&input).map(|(output, input)| output - input);
            let weight = f64::from(examples.class_weights[label as usize]);
            weights += weight;
            total += weight
                * match loss {
                    Loss::CrossEntropy => {
                        values.iter().map(|logit| logit.exp()).sum::<f64>().ln() - values[label as usize]
                    }
                    Loss::Squared => errors.map(|error| error * error).sum::<f64>() / input.len() as f64,
                    Loss::Absolute => errors.map(f64::abs).sum::<f64>() / input.len() as f64,
                };
        }
        total / weights
    }

    #[test]
    fn gradients_match_finite_differences() {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
        let examples = Examples {
            width: 5,
            rows: (0..5 * 90).map(|_| rng.random()).collect(),
            labels: (0..90).map(|cell| cell % 5).collect(),
            class_weights: vec![1.0, 3.0, 0.5, 1.0, 2.0],
        };
        let mut batch = Batch::default();
        batch.load(&examples, &(0..90).collect::<Vec<_>>());

        for loss in [Loss::CrossEntropy, Loss::Squared, Loss::Absolute] {
            for hidden in [Activation::Relu, Activation::Tanh, Activation::Sigmoid] {
                let last = if loss == Loss::CrossEntropy { Activation::Linear } else { Activation::Sigmoid };
                let layers = [(5, 7, hidden), (7, 2, Activation::Linear), (2, 3, hidden), (3, 5, last)]
                    .map(|(inputs, outputs, activation)| Layer { inputs, outputs, activation });
                let network = Network::random(layers.to_vec(), &[0.5; 5], &mut rng);
                for dropout in [0.0, 0.3] {
                    let mut work = Workspace::default();
                    work.draw_masks(&network, 2, dropout, &mut rng);
                    let mut gradient = vec![0.0; network.parameters.len()];
                    batch_loss(&network, loss, &batch, &mut work, Some(&mut gradient));

                    let size = gradient.iter().fold(0.0, |most: f32, slope| most.max(slope.abs()));
                    for (at, &slope) in gradient.iter().enumerate() {
                        let [up, down] = [1e-7, -1e-7].map(|step| {
                            let mut parameters: Vec<f64> =
                                network.parameters.iter().map(|&p| p.into()).collect();
                            parameters[at] += step;
                            plain_loss(&network, &parameters, loss, &examples, &work)
                        });
                        let error = ((up - down) / 2e-7) as f32 - slope;
                        assert!(
                            error.abs() < 1e-4 * size,
                            "{loss:?}, {hidden:?}, dropout {dropout}: {error}"
                        );
                    }
                }
            }
        }
    }
}
