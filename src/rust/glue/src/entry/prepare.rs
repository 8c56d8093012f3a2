//! The entry points of `gate_cells()`, `clean_cells()` and `align_batches()`.

use cellshift_core::parallel::Parallel;
use cellshift_core::prepare::{
    Alike, Axis, BatchRequest, Region, Sum, apply_gates, fit_batch_maps, flow_bins,
};
use extendr_api::prelude::*;
use faer::Mat;

use crate::bridge::convert::{
    Element, count, elements, field, flag, matrix, optional, outcome, positions, reals, text, to_list,
    to_matrix,
};
use crate::bridge::session::Session;
use crate::bridge::source::{curve, with_panel};

fn region<'a>(described: &Element<'a>) -> Region<'a> {
    let numbers = |name: &str| reals(&field(described, name));
    let position = |name: &str| count(&field(described, name)) - 1;
    let parts = || elements(&field(described, "parts")).iter().map(region).collect::<Vec<_>>();
    let axes = || {
        let scales = elements(&field(described, "scales"));
        positions(&field(described, "axes")).into_iter().zip(scales.iter().map(curve)).collect()
    };
    match text(&field(described, "kind")) {
        "range" => Region::Range { axis: position("axes"), low: numbers("low")[0], high: numbers("high")[0] },
        "polygon" => Region::Polygon { axes: axes(), x: numbers("x"), y: numbers("y") },
        "ellipsoid" => {
            Region::Ellipsoid { axes: axes(), centre: numbers("centre"), precision: numbers("precision") }
        }
        "and" => Region::All(parts()),
        "or" => Region::Any(parts()),
        "not" => Region::Not(Box::new(Region::All(parts()))),
        "gate" => Region::Gate(position("gate")),
        other => panic!("unknown kind of region {other}"),
    }
}

fn sum<'a>(described: &Element<'a>) -> Sum<'a> {
    Sum { weights: reals(&field(described, "weights")), offset: reals(&field(described, "offset"))[0] }
}

/// Fills `out` with each event's pattern, and returns how each pattern after the first is made.
#[extendr]
fn gate_events(source: Robj, panel: Robj, axes: Robj, gates: Robj, mut out: Robj, control: Robj) -> Robj {
    let axis = |own| Axis { sum: sum(own), over: optional(field(own, "over")).as_ref().map(sum) };
    let described = elements(&axes);
    let axes: Vec<Axis> = described.iter().map(axis).collect();
    let gates: Vec<Region> = elements(&gates).iter().map(region).collect();
    let out = out.as_integer_slice_mut().expect("integers");
    let found = with_panel(&source, &panel, &control, |panel, monitor| {
        apply_gates(panel, &axes, &gates, out, monitor)
    });
    outcome(found, |found| {
        let each = |pick: fn(&(u32, u32)) -> u32| {
            found.steps.iter().map(|step| pick(step) as i32 + 1).collect_robj()
        };
        list!(earlier = each(|step| step.0), gate = each(|step| step.1)).into()
    })
}

#[extendr]
fn bins_of_flow(source: Robj, panel: Robj, size: Robj, control: Robj) -> Robj {
    let size = count(&size);
    let found = with_panel(&source, &panel, &control, |panel, monitor| flow_bins(panel, size, monitor));
    outcome(found, |bins| list!(starts = bins.starts, figures = bins.figures).into())
}

/// Each group's `quantiles` are probabilities × markers × samples, and its `target` is probabilities × markers.
#[extendr]
fn maps_of_batches(groups: Robj, options: Robj, control: Robj) -> Robj {
    let probabilities = reals(&field(&options, "probabilities"));
    let request = BatchRequest { probabilities, are_controls: flag(&field(&options, "are_controls")) };
    let (length, markers) = (probabilities.len(), count(&field(&options, "markers")));
    let groups = elements(&groups);
    let of_marker = |marker: usize| {
        let alike = |group| {
            let (quantiles, design) = (reals(&field(group, "quantiles")), matrix(&field(group, "design")));
            Alike {
                quantiles: Mat::from_fn(length, design.nrows(), |i, j| {
                    quantiles[(j * markers + marker) * length + i]
                }),
                target: optional(field(group, "target")).map(|all| &reals(&all)[marker * length..][..length]),
                design,
                cells: reals(&field(group, "cells"))[0],
            }
        };
        groups.iter().map(alike).collect::<Vec<_>>()
    };
    let by_marker: Vec<_> = (0..markers).map(of_marker).collect();
    let found = Session::new(&control)
        .run(|monitor| by_marker.iter().par_try_map(|groups| fit_batch_maps(groups, &request, monitor)));
    outcome(found, |maps| {
        to_list(
            maps.into_iter().map(|map| list!(common = map.common, own = to_matrix(map.own.as_ref())).into()),
        )
    })
}

extendr_module! {
    mod prepare;
    fn gate_events;
    fn bins_of_flow;
    fn maps_of_batches;
}
