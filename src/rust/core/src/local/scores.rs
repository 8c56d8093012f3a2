//! Gives each unit a score in each neighbourhood. The scores keep the size of a change, which is the only
//! evidence that a few donors can give. Logarithms and roots keep one patient's own state from dominating.

use faer::{Mat, MatRef};

use crate::numeric::{order::lowest_covering, sum_to};

/// Returns a matrix of scores with a row for each unit. `counts` is units × neighbourhoods.
///
/// The first half of the columns scores the share of the unit's cells in each tested neighbourhood. The
/// second half scores the excess of its cells there over what the surroundings would suggest. Donors differ
/// widely in the sizes of whole cell types, and the second score is free of that noise.
pub fn unit_scores(counts: MatRef<f64>, totals: &[f64], centres: usize) -> Mat<f64> {
    let (units, tested) = (totals.len(), counts.ncols() - centres);
    let typical = lowest_covering(&mut totals.to_vec(), 0.5);
    let held: Vec<f64> = (0..counts.ncols()).map(|at| sum_to(units, |unit| counts[(unit, at)])).collect();
    Mat::from_fn(units, 2 * tested, |unit, column| {
        let at = column % tested;
        let count = counts[(unit, at)];
        if column < tested {
            return (count * typical / totals[unit]).ln_1p();
        }
        let expected = counts[(unit, at + centres)] * held[at] / held[at + centres].max(1.0);
        // Freeman and Tukey's residual.
        count.sqrt() + (count + 1.0).sqrt() - (4.0 * expected + 1.0).sqrt()
    })
}
