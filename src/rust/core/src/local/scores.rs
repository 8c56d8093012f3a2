//! Gives each unit a score in each neighbourhood. Many neighbourhoods hold the cells of only one patient,
//! which models of counts fit badly. So a score is the normal quantile of the unit's rank.

use faer::{Mat, MatRef};

use crate::numeric::tails::normal_quantile_above;
use crate::numeric::{order::sort_keyed, sum_to};
use crate::parallel::Parallel;

/// Returns a matrix of scores with a row for each unit. `counts` is units × neighbourhoods.
///
/// The first half of the columns scores the share of the unit's cells in each tested neighbourhood. The
/// second half scores the excess of its cells there over what the surroundings would suggest. Donors differ
/// widely in the sizes of whole cell types, and the second score is free of that noise.
pub fn normal_scores(counts: MatRef<f64>, totals: &[f64], centres: usize) -> Mat<f64> {
    let (units, tested) = (totals.len(), counts.ncols() - centres);
    let of_doubled_rank: Vec<f64> =
        (0..2 * units).map(|at| -normal_quantile_above((at + 1) as f64 / (2 * units + 2) as f64)).collect();
    let values = |column: usize| -> Vec<f64> {
        if column < tested {
            return (0..units).map(|unit| counts[(unit, column)] / totals[unit]).collect();
        }
        let (inner, outer) = (counts.col(column - tested), counts.col(column - tested + centres));
        let share = sum_to(units, |unit| inner[unit]) / sum_to(units, |unit| outer[unit]).max(1.0);
        // Freeman and Tukey's residual.
        let excess = |unit: usize| {
            inner[unit].sqrt() + (inner[unit] + 1.0).sqrt() - (4.0 * share * outer[unit] + 1.0).sqrt()
        };
        (0..units).map(excess).collect()
    };
    let scores_of = |column: usize| {
        let mut ranked: Vec<(f64, usize)> = values(column).into_iter().zip(0..).collect();
        sort_keyed(&mut ranked);
        let (mut scores, mut below) = (vec![0.0; units], 0);
        for tied in ranked.chunk_by(|a, b| a.0 == b.0) {
            tied.iter().for_each(|&(_, unit)| scores[unit] = of_doubled_rank[2 * below + tied.len()]);
            below += tied.len();
        }
        scores
    };
    let scores: Vec<Vec<f64>> = (0..2 * tested).par_map(scores_of);
    Mat::from_fn(units, 2 * tested, |unit, column| scores[column][unit])
}
