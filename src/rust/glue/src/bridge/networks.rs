//! R's description of a dense network, and of the scaling and densities that a model keeps beside it.

use cellshift_core::cells::Scaling;
use cellshift_core::network::{Activation, Density, Layer, Network};
use extendr_api::prelude::{RMatrix, Robj, list};

use super::convert::{Element, elements, field, integers, optional, singles, to_list, widen};

pub fn layers(architecture: &Robj) -> Vec<Layer> {
    let (widths, names) = (integers(&field(architecture, "widths")), field(architecture, "activations"));
    let layer = |(widths, name): (&[i32], &str)| Layer {
        inputs: widths[0] as usize,
        outputs: widths[1] as usize,
        activation: match name {
            "linear" => Activation::Linear,
            "relu" => Activation::Relu,
            "tanh" => Activation::Tanh,
            "sigmoid" => Activation::Sigmoid,
            other => panic!("unknown activation {other}"),
        },
    };
    widths.windows(2).zip(names.as_str_vector().expect("names")).map(layer).collect()
}

/// R keeps a weight matrix as inputs × outputs by column, which is our order too.
pub fn dense(network: &Robj, layers: &[Layer]) -> Network {
    let of_layer =
        |layer: &Element| [singles(&field(layer, "weight")), singles(&field(layer, "bias"))].concat();
    Network { layers: layers.to_vec(), parameters: elements(network).iter().flat_map(of_layer).collect() }
}

pub fn read_scaling(preprocessing: &Robj) -> Scaling {
    let [low, high] = ["low", "high"].map(|name| singles(&field(preprocessing, name)));
    Scaling { low, high }
}

/// Models of format versions 1 and 2 have none.
pub fn read_densities(model: &Robj) -> Vec<Density> {
    let density = |density: &Element| {
        let [means, whiteners, offsets] =
            ["means", "whiteners", "offsets"].map(|name| singles(&field(density, name)));
        Density { means, whiteners, offsets }
    };
    optional(field(model, "densities"))
        .map_or(Vec::new(), |each| elements(&each).iter().map(density).collect())
}

pub fn from_dense(network: Network) -> Robj {
    let layer = |(at, layer): (usize, &Layer)| {
        let (weights, biases) = network.ranges(at);
        let weight = |i: usize, j: usize| f64::from(network.parameters[weights.start + j * layer.inputs + i]);
        list!(
            weight = RMatrix::new_matrix(layer.inputs, layer.outputs, weight),
            bias = widen(&network.parameters[biases])
        )
        .into()
    };
    to_list(network.layers.iter().enumerate().map(layer))
}
