//! The entry points of `local_effects()`. A `space` has the `points`, one type's `members` among them, and
//! once they are placed, the fields of its neighbourhoods.

use cellshift_core::Monitor;
use cellshift_core::local::{LocalContrast, Neighbourhoods, Scheme, thin};
use cellshift_core::neighbours::Space;
use cellshift_core::numeric::dense::column;
use extendr_api::prelude::*;
use faer::MatRef;

use crate::bridge::convert::{
    count, elements, field, flag, integers, matrix, outcome, positions, reals, singles, to_reals, widen,
};
use crate::bridge::session::Session;
use crate::bridge::summaries::contrast;

fn cells(space: &Robj) -> (MatRef<'_, f64>, Vec<usize>) {
    (matrix(&field(space, "points")), positions(&field(space, "members")))
}

fn neighbourhoods(space: &Robj) -> Neighbourhoods {
    let [coordinates, squared_radii] =
        ["coordinates", "squared_radii"].map(|name| singles(&field(space, name)));
    Neighbourhoods { centres: count(&field(space, "centres")), coordinates, squared_radii }
}

#[extendr]
fn place_neighbourhoods(space: Robj, centres: Robj, shares: Robj, seed: Robj, control: Robj) -> Robj {
    let ((points, members), centres, shares, seed) =
        (cells(&space), count(&centres), reals(&shares), count(&seed));
    let found = Session::new(&control).run(|monitor| {
        Neighbourhoods::new(&Space::new(points, &members)?, centres, shares, seed as u64, monitor)
    });

    outcome(found, |found| {
        list!(
            centres = found.centres as i32,
            coordinates = widen(&found.coordinates),
            squared_radii = widen(&found.squared_radii)
        )
        .into()
    })
}

fn local_contrast(rows: &Robj) -> LocalContrast {
    LocalContrast { contrast: contrast(rows), are_levels: flag(&field(rows, "are_levels")) }
}

#[extendr]
fn test_neighbourhoods(
    space: Robj,
    rows: Robj,
    scheme: Robj,
    draws: Robj,
    seed: Robj,
    control: Robj,
) -> Robj {
    let ((points, members), neighbourhoods) = (cells(&space), neighbourhoods(&space));
    let units: Vec<Vec<usize>> = elements(&field(&space, "units")).iter().map(positions).collect();
    let scheme = Scheme {
        column: reals(&field(&scheme, "column")),
        strata: elements(&field(&scheme, "strata")).iter().map(positions).collect(),
        flipped: positions(&field(&scheme, "flipped")),
        rotated: positions(&field(&scheme, "rotated")),
        covariates: matrix(&field(&scheme, "covariates")),
    };
    let (contrast, draws) = (local_contrast(&rows), (count(&draws), count(&seed) as u64));
    let found = Session::new(&control).run(|monitor| {
        contrast.test((&Space::new(points, &members)?, &neighbourhoods), &units, &scheme, draws, monitor)
    });
    outcome(found, |found| {
        list!(
            p = found.p,
            estimate = to_reals(found.cells.iter().map(|cell| cell.estimate)),
            false_share = to_reals(found.cells.iter().map(|cell| cell.false_share)),
            region = found
                .cells
                .iter()
                .map(|cell| cell.region.map_or(0, |region| region as i32 + 1))
                .collect_robj()
        )
        .into()
    })
}

/// The change in the share of one group of cells, from each unit's number in it and in all.
#[extendr]
fn local_estimate(rows: Robj, counts: Robj, totals: Robj) -> Robj {
    let [counts, totals] =
        [&counts, &totals].map(|own| integers(own).iter().map(|&count| count.into()).collect::<Vec<f64>>());
    outcome(local_contrast(&rows).estimates(column(&counts), &totals, &Monitor::default()), Robj::from)
}

/// The `values` of a sparse matrix with so many in each cell, each molecule kept with its cell's chance.
#[extendr]
fn thin_counts(values: Robj, lengths: Robj, chances: Robj, seed: Robj, control: Robj) -> Robj {
    let lengths = integers(&lengths).iter().map(|&length| length as usize);
    let (cells, seed): (Vec<_>, _) = (lengths.zip(reals(&chances).iter().copied()).collect(), count(&seed));
    let mut thinned = values.duplicate();
    let counts = thinned.as_real_slice_mut().expect("doubles");
    outcome(Session::new(&control).run(|monitor| thin(counts, &cells, seed as u64, monitor)), |()| thinned)
}

extendr_module! {
    mod local;
    fn place_neighbourhoods;
    fn test_neighbourhoods;
    fn local_estimate;
    fn thin_counts;
}
