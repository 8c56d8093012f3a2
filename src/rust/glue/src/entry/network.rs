//! Entry points that train networks and apply them.

#[cfg_attr(not(feature = "torch"), path = "network/no_torch.rs")]
mod torch;

use cellshift_core::cells::Scaling;
use cellshift_core::neighbours::Centres;
use cellshift_core::network::{
    Activation, Annealing, Decision, DenseLearner, Densities, Density, Ensemble, Examples, GroupSums, Known,
    Layer, Learner, Loss, Members, Network, Predictor, Random, Ranges, Reconstruction, Reference, Settings,
    Task, Trained, Wanted, classify, floors, reconstruct, train,
};
use cellshift_core::parallel::Parallel;
use extendr_api::prelude::*;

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
    let anneals = field(&training, "anneals").as_bool().unwrap_or(false);
    let learner = |at: usize, typical: &[f32], rng: &mut Random| {
        let task = &job.tasks[at];
        let steps = task.epochs * task.training.len().div_ceil(settings.batch_size);
        let annealing = anneals.then(|| Annealing::new(steps, typical));
        let untrained = || DenseLearner::untrained(&layers, settings.loss, typical, rng);
        Ok(DenseLearner::new(starts[at].clone().unwrap_or_else(untrained), annealing, dropout, settings))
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
        let each = tasks.iter().enumerate().par_try_map(|(at, task)| {
            train(&examples, settings, task, |typical, rng| learner(at, typical, rng), monitor)
        });
        Ok((scaling, each?))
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

/// Fits the densities of the panel's cells: one to all, and one for each fold. Their components are
/// the given `classes`, or else `regions` that k-means finds.
#[extendr]
fn fit_densities(source: Robj, panel: Robj, preprocessing: Robj, options: Robj, control: Robj) -> Robj {
    let (scaling, option) = (read_scaling(&preprocessing), |name: &str| field(&options, name));
    let (classes, left_out) = (indices(&option("classes")), integers(&option("left_out")));
    let [components, folds] = ["components", "folds"].map(|name| count(&option(name)));
    let seed = optional(option("seed")).map(|seed| count(&seed) as u64);
    let fitted = with_panel(&source, &panel, &control, |panel, monitor| {
        let (width, rows) = (panel.width(), &panel.scaled_rows(&scaling, monitor)?);
        let centres = seed.map(|seed| Centres::fit(rows, width, components, seed, monitor)).transpose()?;
        let (components, count) = match &centres {
            Some(centres) => (&centres.assign(rows, monitor)?, centres.count()),
            None => (&classes, components),
        };
        let members = Members { floors: &floors(panel, &scaling), rows, components, count, left_out };
        Ok((Density::fit(&members, folds, centres.is_some(), monitor)?, centres))
    });
    let from_density = |Density { means, whiteners, offsets }: &Density| {
        list!(means = widen(means), whiteners = widen(whiteners), offsets = widen(offsets)).into()
    };
    outcome(fitted, |(densities, centres)| {
        list!(
            densities = to_list(densities.iter().map(from_density)),
            centres = centres.map_or(().into(), |centres| widen(&centres.coordinates()))
        )
        .into()
    })
}

/// Fills `out` with what `request` wants: class codes, probabilities or novelties.
#[extendr]
fn classify_cells(
    source: Robj,
    panel: Robj,
    model: Robj,
    request: Robj,
    mut out: Robj,
    control: Robj,
) -> Robj {
    let ((scaling, networks), densities) = (read_model(&model), read_densities(&model));
    let number = |name: &str| reals(&field(&request, name))[0] as f32;
    let left_out = optional(field(&request, "left_out")).map(|bits| integers(&bits));
    let known = (!densities.is_empty())
        .then(|| Known { densities: Densities { each: &densities, left_out }, limit: number("limit") });
    let decision = match text(&field(&request, "type")) {
        "prob" => Decision::Probabilities { out: matrix_mut(&mut out), missing: f64::na() },
        "novelty" => Decision::Novelty { out: matrix_mut(&mut out), missing: f64::na() },
        _ => {
            let out = out.as_integer_slice_mut().expect("an integer vector");
            Decision::Classes { out, threshold: number("threshold"), unassigned: i32::na() }
        }
    };
    let found = with_panel(&source, &panel, &control, |panel, monitor| {
        classify(panel, &scaling, (&*networks[0], known.as_ref()), decision, monitor)
    });
    outcome(found, |found| list!(ranges = from_ranges(found.ranges), unknown = found.unknown as f64).into())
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
    let (densities, levels) = (read_densities(&model), singles(&field(&request, "levels")));
    let centres =
        optional(field(&model, "centres")).map(|centres| Centres::new(&singles(&centres), scaling.low.len()));
    let left_out = optional(field(&request, "left_out")).map(|bits| integers(&bits)).or(allowed);
    let densities = Densities { each: &densities, left_out };
    let reference = centres.as_ref().map(|centres| Reference { centres, densities, levels: &levels });
    let reconstruction = Reconstruction {
        wanted: match text(&field(&request, "type")) {
            "score" => Wanted::Score,
            "novelty" => Wanted::Novelty,
            "residual" => Wanted::Residual,
            _ => Wanted::Reconstruction,
        },
        out: matrix_mut(&mut out),
        missing: f64::na(),
        groups: optional(field(&request, "groups"))
            .map(|groups| (integers(&groups), count(&field(&request, "group_count")))),
    };
    let found = with_panel(&source, &panel, &control, |panel, monitor| {
        reconstruct(
            panel,
            &scaling,
            &Ensemble { networks: &networks, allowed, reference },
            reconstruction,
            monitor,
        )
    });
    outcome(found, |(ranges, sums)| {
        let table = |sums: &GroupSums| to_matrix(sums.to_matrix().as_ref());
        let sums = list!(
            residuals = table(&sums.residuals),
            squares = table(&sums.squares),
            values = table(&sums.census.values),
            outlying_values = table(&sums.census.outlying_values),
            regions = table(&sums.census.regions),
            beyond = table(&sums.census.beyond)
        );
        list!(ranges = from_ranges(ranges), sums = sums).into()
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
    (read_scaling(&preprocessing), elements(&field(model, "networks")).iter().map(network).collect())
}

fn read_scaling(preprocessing: &Robj) -> Scaling {
    let [low, high] = ["low", "high"].map(|name| singles(&field(preprocessing, name)));
    Scaling { low, high }
}

/// Models of format versions 1 and 2 have none.
fn read_densities(model: &Robj) -> Vec<Density> {
    let density = |density: &Element| {
        let [means, whiteners, offsets] =
            ["means", "whiteners", "offsets"].map(|name| singles(&field(density, name)));
        Density { means, whiteners, offsets }
    };
    optional(field(model, "densities"))
        .map_or(Vec::new(), |each| elements(&each).iter().map(density).collect())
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
    fn fit_densities;
    fn classify_cells;
    fn reconstruct_cells;
}
