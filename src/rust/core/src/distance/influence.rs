//! How a distance changes when a replicate is left out.

use std::collections::BTreeMap;

use faer::Mat;

use super::debias::Debiased;
use super::replicates::Replicates;
use crate::numeric::dense::{Cholesky, product, select_columns, squared_norm};
use crate::numeric::sum_to;
use crate::parallel::Parallel;
use crate::rows::Fit;
use crate::{Monitor, Result};

/// Up to this many rows, the model is refitted without each replicate in turn.
const REFIT_ALL: usize = 40;
/// Above it, only without the few that deletion formulas rank highest.
const SHORTLIST: usize = 2;
/// Up to this many rows, the jackknife refits. Above it one replicate barely moves the variances,
/// and deletion formulas do as well.
const JACKKNIFE_REFITS: usize = 100;
const SMALL_LEVERAGE: f64 = 0.1;

/// The change in the squared distance without each of `replicates`, where the rest determine it.
pub fn jackknife(all: &Replicates, replicates: &[usize], monitor: &Monitor) -> Result<Vec<Option<f64>>> {
    let fit = all.fit(monitor)?;
    let (estimate, residuals) = all.debiased(&fit)?;
    let full = estimate.squared_distance();
    // A replicate of high leverage can take a fixed effect with it, which the formulas do not allow for.
    let mut leverages = BTreeMap::new();
    for (&replicate, retained) in all.rows.replicate.iter().zip(&fit.regression.retained) {
        *leverages.entry(replicate).or_insert(0.0) += 1.0 - retained;
    }
    let by_formula =
        (all.count() > JACKKNIFE_REFITS).then(|| deletion_changes(all, &estimate, &residuals)).transpose()?;
    let change = |replicate: &usize| match &by_formula {
        Some(changes) if leverages[&Some(*replicate)] < SMALL_LEVERAGE => Ok(Some(changes[replicate])),
        _ => Ok(all.squared_distance_without(*replicate, monitor)?.map(|without| without - full)),
    };
    replicates.iter().par_try_map(change)
}

/// The replicate's label, and the squared distance without it. `full` is the squared distance with all of them, from
/// which that of sketched profiles differs a little.
pub fn most_influential(
    all: &Replicates,
    fit: &Fit,
    full: f64,
    monitor: &Monitor,
) -> Result<Option<(usize, f64)>> {
    let (estimate, residuals) = all.debiased(fit)?;
    let (changes, error) =
        (deletion_changes(all, &estimate, &residuals)?, estimate.squared_distance() - full);
    // Distances stop at zero, so ties there are settled on the squared scale.
    let size = |without: f64| {
        let moved = without.max(0.0).sqrt() - full.max(0.0).sqrt();
        (moved.abs(), (without - full).abs())
    };
    let larger_first = |a: &(usize, f64), b: &(usize, f64)| {
        let (a, b) = (size(a.1), size(b.1));
        b.0.total_cmp(&a.0).then(b.1.total_cmp(&a.1))
    };
    let mut candidates: Vec<(usize, f64)> =
        changes.into_iter().map(|(replicate, change)| (replicate, full + change)).collect();
    if all.count() > REFIT_ALL {
        candidates.sort_by(larger_first);
        candidates.truncate(SHORTLIST);
    }

    let refit = |&(replicate, _): &(usize, f64)| {
        Ok(all.squared_distance_without(replicate, monitor)?.map(|without| (replicate, without - error)))
    };
    let refitted: Vec<_> = candidates.iter().par_try_map(refit)?;
    Ok(refitted.into_iter().flatten().min_by(larger_first))
}

/// By replicate, the change in the squared distance when its whitened rows are left out, with
/// variances held fixed.
fn deletion_changes(all: &Replicates, fit: &Debiased, residuals: &Mat<f64>) -> Result<BTreeMap<usize, f64>> {
    let (regression, weights) = (fit.regression, &fit.regression.weights);
    let covariance = regression.sandwich(&fit.sizes);
    let weighted: Vec<f64> = weights.iter().zip(&fit.sizes).map(|(weight, size)| weight * size).collect();
    let with_effect = regression.residuals_of(&weighted);
    let change = |(&replicate, own): (&usize, &Vec<usize>)| {
        let count = own.len();
        // The ridge is for a replicate that the design fits exactly.
        let retained =
            Mat::from_fn(count, count, |i, j| regression.maker(own[i], own[j]) + 1e-8 * f64::from(i == j));
        // The effect loses this weighted sum of the replicate's residuals.
        let shift = Cholesky::new(retained.as_ref())?.solve(Mat::from_fn(count, 1, |i, _| weights[own[i]]));
        let lost = product(select_columns(residuals.as_ref(), own).as_ref(), shift.as_ref());
        let of_row = |i: usize| {
            let noise =
                sum_to(count, |j| covariance(own[i], own[j]) * shift[(j, 0)]) - 2.0 * with_effect[own[i]];
            shift[(i, 0)] * (2.0 * fit.sums.along[own[i]] + noise)
        };
        Ok((replicate, squared_norm(lost.as_ref()) - sum_to(count, of_row)))
    };
    let mut members: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    for (row, replicate) in all.rows.replicate.iter().enumerate() {
        replicate.inspect(|&replicate| members.entry(replicate).or_default().push(row));
    }
    members.iter().map(change).collect()
}
