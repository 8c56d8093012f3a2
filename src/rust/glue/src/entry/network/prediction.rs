//! The entry points that apply a model to cells.

use cellshift_core::cells::Scaling;
use cellshift_core::neighbours::Centres;
use cellshift_core::network::{
    Decision, Densities, Ensemble, GroupSums, Known, Predictor, Ranges, Reconstruction, Reference, Wanted,
    classify, reconstruct,
};
use extendr_api::prelude::*;

use super::torch;
use crate::bridge::convert::{
    Element, count, elements, field, integers, matrix_mut, optional, outcome, reals, singles, text,
    to_matrix, to_reals, widen,
};
use crate::bridge::networks::{dense, layers, read_densities, read_scaling};
use crate::bridge::source::with_panel;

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

fn from_ranges(ranges: Ranges) -> Robj {
    list!(
        cells = ranges.cells as f64,
        outside = to_reals(ranges.outside.iter().map(|&n| n as f64)),
        highest = widen(&ranges.highest)
    )
    .into()
}

extendr_module! {
    mod prediction;
    fn classify_cells;
    fn reconstruct_cells;
}
