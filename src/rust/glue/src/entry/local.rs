//! The entry points of `local_effects()`.

use cellshift_core::local::{Division, Shuffles, normal_scores, pool_regions};
use extendr_api::prelude::*;

use crate::bridge::convert::{
    count, elements, field, integers, matrix, outcome, positions, reals, to_list, to_matrix, to_positions,
    to_reals,
};
use crate::bridge::session::Session;

fn counts_of(values: &Robj) -> Vec<usize> {
    integers(values).iter().map(|&value| value as usize).collect()
}

#[extendr]
fn divide_cells(points: Robj, cells: Robj, regions: Robj, seed: Robj, control: Robj) -> Robj {
    let (points, cells, regions, seed) = (matrix(&points), positions(&cells), count(&regions), count(&seed));
    let found =
        Session::new(&control).run(|monitor| Division::new(points, &cells, regions, seed as u64, monitor));
    outcome(found, |found| {
        list!(
            region = found.region.iter().map(|&region| region as i32 + 1).collect_robj(),
            nearest = to_list(found.nearest.iter().map(|own| to_positions(own)))
        )
        .into()
    })
}

/// Units × neighbourhoods: their `counts`, and the normal `scores` of their shares.
#[extendr]
fn score_neighbourhoods(counts: Robj, totals: Robj, nearest: Robj, sizes: Robj, control: Robj) -> Robj {
    let (counts, totals, sizes) = (matrix(&counts).to_owned(), reals(&totals), counts_of(&sizes));
    let nearest: Vec<Vec<usize>> = elements(&nearest).iter().map(positions).collect();
    let found = Session::new(&control).run(|_| {
        let pooled = pool_regions(&counts, &nearest, &sizes);
        Ok((normal_scores(&pooled, totals), pooled))
    });
    outcome(found, |(scores, counts)| {
        list!(counts = to_matrix(counts.as_ref()), scores = to_matrix(scores.as_ref())).into()
    })
}

#[extendr]
fn test_neighbourhoods(shuffles: Robj, control: Robj) -> Robj {
    let part = |name: &str| field(&shuffles, name);
    let shuffles = Shuffles {
        residuals: matrix(&part("residuals")),
        tested: matrix(&part("tested")),
        df: reals(&part("df"))[0],
        sizes: &counts_of(&part("sizes")),
        cells: reals(&part("cells")),
        agreement: reals(&part("agreement"))[0],
    };
    outcome(Session::new(&control).run(|monitor| shuffles.test(monitor)), |found| {
        list!(
            p = found.p,
            best = found.best.iter().map(|best| best.0 as i32 + 1).collect_robj(),
            score = to_reals(found.best.iter().map(|best| best.1)),
            false_share = found.false_share
        )
        .into()
    })
}

extendr_module! {
    mod local;
    fn divide_cells;
    fn score_neighbourhoods;
    fn test_neighbourhoods;
}
