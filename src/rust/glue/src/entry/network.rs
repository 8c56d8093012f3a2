//! Entry points that train networks and apply them.

#[cfg_attr(not(feature = "torch"), path = "network/no_torch.rs")]
mod torch;

use cellshift_core::cells::Scaling;
use cellshift_core::network::{
    Activation, Decision, DenseLearner, Ensemble, Examples, Layer, Learner, Loss, Network, Predictor, Random,
    Ranges, Reconstruction, Settings, Task, Trained, Wanted, classify, reconstruct, train,
};
use extendr_api::prelude::*;
use rayon::prelude::*;

use crate::bridge::convert::{
    Element, count, elements, field, indices, integers, matrix_mut, optional, outcome, reals, singles, text,
    to_list, to_matrix, to_reals,
};
use crate::bridge::source::with_panel;

/// The arguments of `train_networks`, with the parts that every kind of network needs read.
struct Job<'a> {
    source: &'a Robj,
    panel: &'a Robj,
    training: &'a Robj,
    control: &'a Robj,
    settings: Settings,
    tasks: Vec<Task>,
}

#[extendr]
fn train_networks(source: Robj, panel: Robj, training: Robj, control: Robj) -> Robj {
    let number = |name: &str| reals(&field(&training, name))[0];
    let settings = Settings {
        loss: match text(&field(&training, "loss")) {
            "cross_entropy" => Loss::CrossEntropy,
            "squared" => Loss::Squared,
            "absolute" => Loss::Absolute,
            other => panic!("unknown loss {other}"),
        },
        learning_rate: number("learning_rate"),
        weight_decay: number("weight_decay") as f32,
        batch_size: count(&field(&training, "batch_size")),
    };
    // A task that says where to start takes its cells in order too, so that a peer can follow it.
    let task = |task: &Element| Task {
        training: indices(&field(task, "training")),
        validation: indices(&field(task, "validation")),
        epochs: count(&field(task, "epochs")),
        patience: count(&field(task, "patience")),
        seed: count(&field(task, "seed")) as u64,
        shuffle: field(task, "start").is_null(),
    };
    let given = elements(&field(&training, "tasks"));
    let tasks = given.iter().map(task).collect();
    let job = Job { source: &source, panel: &panel, training: &training, control: &control, settings, tasks };
    if !field(&training, "archive").is_null() {
        return torch::train(&job);
    }

    let (layers, dropout, settings) =
        (layers(&field(&training, "architecture")), number("dropout") as f32, &job.settings);
    let start = |task: &Element| optional(field(task, "start")).map(|start| dense(&start, &layers));
    let starts: Vec<Option<Network>> = given.iter().map(start).collect();
    let learner = |at: usize, typical: &[f32], rng: &mut Random| {
        let untrained = || DenseLearner::untrained(&layers, settings.loss, typical, rng);
        Ok(DenseLearner::new(starts[at].clone().unwrap_or_else(untrained), dropout, settings))
    };
    train_each(&job, learner, from_dense)
}

/// `learner` gets a task's number and its mean cell.
fn train_each<L: Learner>(
    job: &Job,
    learner: impl Fn(usize, &[f32], &mut Random) -> cellshift_core::Result<L> + Sync,
    convert: impl Fn(L::Kept) -> Robj,
) -> Robj {
    let &Job { source, panel, training, control, ref settings, ref tasks } = job;
    let (labels, class_weights) =
        (indices(&field(training, "labels")), singles(&field(training, "class_weights")));
    let trained = with_panel(source, panel, control, |panel, monitor| {
        let (examples, scaling) = Examples::read(panel, labels, class_weights, monitor)?;
        let each = tasks.par_iter().enumerate().with_max_len(1).map(|(at, task)| {
            train(&examples, settings, task, |typical, rng| learner(at, typical, rng), monitor)
        });
        Ok((scaling, each.collect::<Vec<_>>().into_iter().collect::<cellshift_core::Result<Vec<_>>>()?))
    });
    let from_trained = |Trained { network, best_epoch, history }| {
        list!(
            network = convert(network),
            best_epoch = best_epoch as i32,
            training = to_reals(history.iter().map(|losses| losses[0])),
            validation = to_reals(history.iter().map(|losses| losses[1]))
        )
        .into()
    };
    outcome(trained, |(scaling, fits)| {
        list!(
            low = widen(&scaling.low),
            high = widen(&scaling.high),
            fits = to_list(fits.into_iter().map(from_trained))
        )
        .into()
    })
}

#[extendr]
fn has_torch() -> bool {
    cfg!(feature = "torch")
}

/// The number of a TorchScript module's `weights`, or else its `flaw`.
#[extendr]
fn inspect_module(archive: Robj, architecture: Robj, wants_logits: bool, control: Robj) -> Robj {
    torch::inspect(&archive, &architecture, wants_logits, &control)
}

/// Fills `out`: a vector of class codes, or a matrix of probabilities.
#[extendr]
fn classify_cells(
    source: Robj,
    panel: Robj,
    model: Robj,
    threshold: f64,
    mut out: Robj,
    control: Robj,
) -> Robj {
    let (scaling, networks) = read_model(&model);
    let decision = if out.is_real() {
        Decision::Probabilities { out: matrix_mut(&mut out), missing: f64::na() }
    } else {
        let out = out.as_integer_slice_mut().expect("an integer vector");
        Decision::Classes { out, threshold: threshold as f32, unassigned: i32::na() }
    };
    let ranges = with_panel(&source, &panel, &control, |panel, monitor| {
        classify(panel, &scaling, &*networks[0], decision, monitor)
    });
    outcome(ranges, |ranges| list!(ranges = from_ranges(ranges)).into())
}

/// Fills `out` with what `request` wants.
#[extendr]
fn reconstruct_cells(
    source: Robj,
    panel: Robj,
    model: Robj,
    request: Robj,
    mut out: Robj,
    control: Robj,
) -> Robj {
    let (scaling, networks) = read_model(&model);
    let networks: Vec<&dyn Predictor> = networks.iter().map(Box::as_ref).collect();
    let allowed = optional(field(&request, "allowed")).map(|allowed| integers(&allowed));
    let reconstruction = Reconstruction {
        wanted: match text(&field(&request, "type")) {
            "score" => Wanted::Score,
            "residual" => Wanted::Residual,
            _ => Wanted::Reconstruction,
        },
        out: matrix_mut(&mut out),
        missing: f64::na(),
        groups: optional(field(&request, "groups"))
            .map(|groups| (integers(&groups), count(&field(&request, "group_count")))),
    };
    let found = with_panel(&source, &panel, &control, |panel, monitor| {
        reconstruct(panel, &scaling, &Ensemble { networks: &networks, allowed }, reconstruction, monitor)
    });
    outcome(found, |(ranges, sums)| {
        list!(
            ranges = from_ranges(ranges),
            residuals = to_matrix(sums.residuals.transpose()),
            squares = to_matrix(sums.squares.transpose())
        )
        .into()
    })
}

fn layers(architecture: &Robj) -> Vec<Layer> {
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
fn dense(network: &Robj, layers: &[Layer]) -> Network {
    let of_layer =
        |layer: &Element| [singles(&field(layer, "weight")), singles(&field(layer, "bias"))].concat();
    Network { layers: layers.to_vec(), parameters: elements(network).iter().flat_map(of_layer).collect() }
}

fn read_model(model: &Robj) -> (Scaling, Vec<Box<dyn Predictor>>) {
    let (preprocessing, architecture) = (field(model, "preprocessing"), field(model, "architecture"));
    let network = |network: &Element| -> Box<dyn Predictor> {
        if network.is_raw() {
            torch::predictor(network, &architecture)
        } else {
            Box::new(dense(network, &layers(&architecture)))
        }
    };
    let [low, high] = ["low", "high"].map(|name| singles(&field(&preprocessing, name)));
    (Scaling { low, high }, elements(&field(model, "networks")).iter().map(network).collect())
}

fn widen(values: &[f32]) -> Robj {
    to_reals(values.iter().map(|&value| value.into()))
}

fn from_dense(network: Network) -> Robj {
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

fn from_ranges(ranges: Ranges) -> Robj {
    list!(
        cells = ranges.cells as f64,
        outside = to_reals(ranges.outside.iter().map(|&n| n as f64)),
        highest = widen(&ranges.highest)
    )
    .into()
}

extendr_module! {
    mod network;
    fn train_networks;
    fn has_torch;
    fn inspect_module;
    fn classify_cells;
    fn reconstruct_cells;
}
