//! A dense network: its layers, and the forward and backward passes over tiles of cells.

use std::ops::Range;

use pulp::Simd;
use rand::{Rng, RngExt};

use crate::numeric::fast;
use crate::numeric::tile::{Tile, affine, inner_products};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activation {
    Linear,
    Relu,
    Tanh,
    Sigmoid,
}

impl Activation {
    #[inline(always)]
    fn apply(self, tiles: &mut [Tile]) {
        for tile in tiles {
            match self {
                Self::Linear => return,
                // ReLU is written as a product, because a branch compiles to a masked store,
                // which is slow on AMD processors.
                Self::Relu => tile.update(|x| x * f32::from(x > 0.0)),
                Self::Tanh => tile.update(fast::tanh),
                Self::Sigmoid => tile.update(fast::sigmoid),
            }
        }
    }

    /// Applies the chain rule: multiplies `deltas` by the activation's slope. The slope is computed from the
    /// activation's own output, which is `scale * outputs`. `scale` undoes the scaling of dropout.
    #[inline(always)]
    fn chain(self, outputs: &[Tile], scale: f32, deltas: &mut [Tile]) {
        for (delta, output) in deltas.iter_mut().zip(outputs) {
            match self {
                Self::Linear => return,
                Self::Relu => delta.update_with(output, |d, y| d * f32::from(y > 0.0)),
                Self::Tanh => delta.update_with(output, |d, y| d * (1.0 - (scale * y) * (scale * y))),
                Self::Sigmoid => delta.update_with(output, |d, y| d * (scale * y) * (1.0 - scale * y)),
            }
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Layer {
    pub inputs: usize,
    pub outputs: usize,
    pub activation: Activation,
}

#[derive(Clone, Debug)]
pub struct Network {
    pub layers: Vec<Layer>,
    /// For each layer in turn, a row of weights per output, and then the biases.
    pub parameters: Vec<f32>,
}

/// The buffers of a pass through the network. They are reused, so that a step allocates nothing.
#[derive(Default)]
pub struct Workspace {
    outputs: Vec<Vec<Tile>>,
    /// The dropout masks of each layer: zero for a dropped neuron, and otherwise one over the share that is
    /// kept. They are empty without dropout.
    pub(super) masks: Vec<Vec<Tile>>,
    kept: f32,
    /// The gradient of the loss at the outputs of the current layer, and at those of the layer before it.
    pub deltas: Vec<Tile>,
    earlier_deltas: Vec<Tile>,
    transposed: Vec<f32>,
}

impl Workspace {
    pub fn output(&mut self) -> &mut [Tile] {
        self.outputs.last_mut().expect("a network has a layer")
    }

    pub(super) fn set_output(&mut self, tiles: &[Tile]) {
        self.outputs.resize(1, Vec::new());
        tiles.clone_into(&mut self.outputs[0]);
    }

    pub fn output_and_deltas(&mut self) -> (&[Tile], &mut [Tile]) {
        let output = self.outputs.last().expect("a network has a layer");
        self.deltas.resize(output.len(), Tile::ZERO);
        (output, &mut self.deltas)
    }

    /// Chooses which hidden neurons the next passes drop. Those of a linear bottleneck are never dropped.
    pub fn draw_masks(&mut self, network: &Network, blocks: usize, dropout: f32, rng: &mut impl Rng) {
        self.kept = 1.0 - dropout;
        let (threshold, scale) = ((dropout * 65536.0) as u16, 1.0 / self.kept);
        self.masks.resize(network.layers.len() - 1, Vec::new());
        for (mask, layer) in self.masks.iter_mut().zip(&network.layers) {
            let units = if layer.activation == Activation::Linear { 0 } else { layer.outputs };
            mask.resize(blocks * units, Tile::ZERO);
            for lanes in mask.iter_mut().flat_map(|tile| tile.0.as_chunks_mut::<4>().0) {
                let draws: [u16; 4] = bytemuck::cast(rng.next_u64());
                *lanes = draws.map(|draw| if draw < threshold { 0.0 } else { scale });
            }
        }
    }
}

impl Network {
    /// A network with Glorot's uniform random weights. The biases centre each layer on a typical input, so
    /// that no ReLU starts stuck at zero merely because the scaled inputs are all positive.
    pub fn random(layers: Vec<Layer>, typical_input: &[f32], rng: &mut impl Rng) -> Self {
        let mut parameters = Vec::new();
        let mut typical = typical_input.to_vec();
        for layer in &layers {
            let bound = (6.0 / (layer.inputs + layer.outputs) as f32).sqrt();
            let weights: Vec<f32> =
                (0..layer.inputs * layer.outputs).map(|_| rng.random_range(-bound..bound)).collect();
            let (offset, output) = match layer.activation {
                Activation::Relu => (0.1, 0.1),
                Activation::Sigmoid => (0.0, 0.5),
                Activation::Linear | Activation::Tanh => (0.0, 0.0),
            };
            let bias = |row: &[f32]| offset - row.iter().zip(&typical).map(|(w, x)| w * x).sum::<f32>();
            parameters.extend(&weights);
            parameters.extend(weights.chunks(layer.inputs).map(bias));
            typical = vec![output; layer.outputs];
        }
        Self { layers, parameters }
    }

    pub fn inputs(&self) -> usize {
        self.layers[0].inputs
    }

    pub fn outputs(&self) -> usize {
        self.layers[self.layers.len() - 1].outputs
    }

    /// Where a layer's weights and biases lie among the parameters.
    pub fn ranges(&self, layer: usize) -> (Range<usize>, Range<usize>) {
        let start: usize = self.layers[..layer].iter().map(|layer| (layer.inputs + 1) * layer.outputs).sum();
        let Layer { inputs, outputs, .. } = self.layers[layer];
        let middle = start + inputs * outputs;
        (start..middle, middle..middle + outputs)
    }

    /// Runs the network on `inputs`, and leaves the result in `work.output()`.
    #[inline(always)]
    pub fn forward<S: Simd>(&self, simd: S, inputs: &[Tile], work: &mut Workspace) {
        let blocks = inputs.len() / self.inputs();
        work.outputs.resize(self.layers.len(), Vec::new());
        for (at, layer) in self.layers.iter().enumerate() {
            let (earlier, later) = work.outputs.split_at_mut(at);
            let (input, output) = (earlier.last().map_or(inputs, Vec::as_slice), &mut later[0]);
            let (weights, biases) = self.ranges(at);
            output.resize(blocks * layer.outputs, Tile::ZERO);
            affine(simd, &self.parameters[weights], &self.parameters[biases], input, output);
            layer.activation.apply(output);
            for (tile, mask) in output.iter_mut().zip(work.masks.get(at).into_iter().flatten()) {
                tile.update_with(mask, |y, mask| y * mask);
            }
        }
    }

    /// Backpropagates `work.deltas` through the last call of `forward`, and fills in `gradient`.
    #[inline(always)]
    pub fn backward<S: Simd>(&self, simd: S, inputs: &[Tile], work: &mut Workspace, gradient: &mut [f32]) {
        for (at, layer) in self.layers.iter().enumerate().rev() {
            let masks = work.masks.get(at).map_or(&[][..], Vec::as_slice);
            for (delta, mask) in work.deltas.iter_mut().zip(masks) {
                delta.update_with(mask, |delta, mask| delta * mask);
            }
            let undo_mask = if masks.is_empty() { 1.0 } else { work.kept };
            layer.activation.chain(&work.outputs[at], undo_mask, &mut work.deltas);

            let input = if at == 0 { inputs } else { &work.outputs[at - 1] };
            let (weights, biases) = self.ranges(at);
            inner_products(
                simd,
                (&work.deltas, layer.outputs),
                (input, layer.inputs),
                &mut gradient[weights.clone()],
            );
            for (unit, slope) in gradient[biases].iter_mut().enumerate() {
                let mut total = Tile::ZERO;
                for block in work.deltas.chunks_exact(layer.outputs) {
                    total.update_with(&block[unit], |a, b| a + b);
                }
                *slope = total.sum();
            }
            if at == 0 {
                return;
            }

            // The transposed weights, followed by biases of zero.
            work.transposed.clear();
            for column in 0..layer.inputs {
                work.transposed
                    .extend(self.parameters[weights.clone()][column..].iter().step_by(layer.inputs));
            }
            work.transposed.resize(weights.len() + layer.inputs, 0.0);
            let (matrix, zeros) = work.transposed.split_at(weights.len());
            work.earlier_deltas.resize(input.len(), Tile::ZERO);
            affine(simd, matrix, zeros, &work.deltas, &mut work.earlier_deltas);
            std::mem::swap(&mut work.deltas, &mut work.earlier_deltas);
        }
    }
}
