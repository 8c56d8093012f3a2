//! The entry points that fit a model: its networks, and its densities.

use cellshift_core::neighbours::Centres;
use cellshift_core::network::{
    Annealing, DenseLearner, Density, Examples, Learner, Loss, Members, Network, Random, Settings, Task,
    Trained, floors, train,
};
use cellshift_core::parallel::Parallel;
use extendr_api::prelude::*;

use super::torch;
use crate::bridge::convert::{
    Element, count, elements, field, indices, integers, optional, outcome, reals, singles, text, to_list,
    to_reals, widen,
};
use crate::bridge::networks::{dense, from_dense, layers, read_scaling};
use crate::bridge::source::with_panel;

/// The arguments of `train_networks`, with the parts that every kind of network needs read.
pub(super) struct Job<'a> {
    source: &'a Robj,
    panel: &'a Robj,
    pub(super) training: &'a Robj,
    control: &'a Robj,
    pub(super) settings: Settings,
    pub(super) tasks: Vec<Task>,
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
pub(super) fn train_each<L: Learner>(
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

extendr_module! {
    mod training;
    fn train_networks;
    fn fit_densities;
}
