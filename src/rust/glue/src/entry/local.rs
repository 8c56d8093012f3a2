//! The entry points of `local_effects()`. A `space` has the `points`, one type's `members` among them, and
//! once they are placed, the fields of its neighbourhoods.

use cellshift_core::local::{Neighbourhoods, Shuffles, Space, test_cells, unit_scores};
use extendr_api::prelude::*;
use faer::MatRef;

use crate::bridge::convert::{
    count, elements, field, matrix, outcome, positions, reals, singles, to_matrix, to_reals, widen,
};
use crate::bridge::session::Session;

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

/// From each unit's places among the members, their `counts` and `scores`.
#[extendr]
fn score_neighbourhoods(space: Robj, units: Robj, control: Robj) -> Robj {
    let ((points, members), neighbourhoods) = (cells(&space), neighbourhoods(&space));
    let units: Vec<Vec<usize>> = elements(&units).iter().map(positions).collect();
    let totals: Vec<f64> = units.iter().map(|own| own.len().max(1) as f64).collect();
    let found = Session::new(&control).run(|monitor| {
        let counts = neighbourhoods.count(&Space::new(points, &members)?, &units, monitor)?;
        Ok((unit_scores(counts.as_ref(), &totals, neighbourhoods.centres), counts))
    });
    outcome(found, |(scores, counts)| {
        let counts = counts.subcols(0, neighbourhoods.tested());
        list!(counts = to_matrix(counts), scores = to_matrix(scores.as_ref()), totals = totals).into()
    })
}

#[extendr]
fn test_neighbourhoods(space: Robj, test: Robj, control: Robj) -> Robj {
    let ((points, members), neighbourhoods) = (cells(&space), neighbourhoods(&space));
    let [residuals, tested, arrangements] =
        ["residuals", "tested", "arrangements"].map(|name| matrix(&field(&test, name)));
    let [df, weights, estimates] = ["df", "weights", "estimates"].map(|name| reals(&field(&test, name)));
    let shuffles = Shuffles { residuals, tested, df: df[0] };
    let found = Session::new(&control).run(|monitor| {
        let space = Space::new(points, &members)?;
        test_cells((&space, &neighbourhoods), (&shuffles, arrangements), weights, estimates, monitor)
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

extendr_module! {
    mod local;
    fn place_neighbourhoods;
    fn score_neighbourhoods;
    fn test_neighbourhoods;
}
