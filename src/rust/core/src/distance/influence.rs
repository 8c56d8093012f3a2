//! How a distance changes when a replicate is left out.

use std::collections::BTreeMap;

use faer::Mat;

use super::debias::{Debiased, Residuals};
use super::replicates::Replicates;
use crate::numeric::dense::{
    Cholesky, add_product, column, product, select_rows, squared_norm, times_vector,
};
use crate::numeric::sum_to;
use crate::parallel::Parallel;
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
    let fit = all.fit(monitor)?.residuals;
    let estimate = fit.debias(all.tested());
    let full = estimate.squared_distance();
    // A replicate of high leverage can take a fixed effect with it, which the formulas do not allow for.
    let mut leverages = BTreeMap::new();
    for (&replicate, retained) in all.rows.replicate.iter().zip(&fit.retained) {
        *leverages.entry(replicate).or_insert(0.0) += 1.0 - retained;
    }
    let by_formula =
        (all.count() > JACKKNIFE_REFITS).then(|| deletion_changes(all, &fit, &estimate)).transpose()?;
    let change = |replicate: &usize| match &by_formula {
        Some(changes) if leverages[&Some(*replicate)] < SMALL_LEVERAGE => Ok(Some(changes[replicate])),
        _ => Ok(all.squared_distance_without(*replicate, monitor)?.map(|without| without - full)),
    };
    replicates.iter().par_try_map(change)
}

/// The replicate's label, and the squared distance without it.
pub fn most_influential(
    all: &Replicates,
    (fit, estimate): (&Residuals, &Debiased),
    monitor: &Monitor,
) -> Result<Option<(usize, f64)>> {
    let changes = deletion_changes(all, fit, estimate)?;
    let full = estimate.squared_distance();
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
        Ok(all.squared_distance_without(replicate, monitor)?.map(|without| (replicate, without)))
    };
    let refitted: Vec<_> = candidates.iter().par_try_map(refit)?;
    Ok(refitted.into_iter().flatten().min_by(larger_first))
}

/// By replicate, the change in the squared distance when its whitened rows are left out, with
/// variances held fixed.
fn deletion_changes(all: &Replicates, fit: &Residuals, estimate: &Debiased) -> Result<BTreeMap<usize, f64>> {
    let (weights, basis) = (&estimate.weights, fit.regression.basis.transpose());
    let along = times_vector(fit.residuals.as_ref(), &estimate.effect);
    let change = |(&replicate, own): (&usize, &Vec<usize>)| {
        let own_basis = select_rows(basis, own);
        // The ridge is for a replicate that the design fits exactly.
        let mut retained = Mat::<f64>::identity(own.len(), own.len()) * faer::Scale(1.0 + 1e-8);
        add_product(retained.as_mut(), -1.0, own_basis.as_ref(), own_basis.transpose());
        let shift = Cholesky::new(retained.as_ref())?.solve(select_rows(column(weights), own));
        let mut moved = times_vector(basis, product(own_basis.transpose(), shift.as_ref()).col_as_slice(0));
        own.iter().zip(shift.col_as_slice(0)).for_each(|(&row, shift)| moved[row] -= shift);

        let noise = sum_to(weights.len(), |j| fit.sizes[j] * moved[j] * (moved[j] + 2.0 * weights[j]));
        let lost = product(select_rows(fit.residuals.as_ref(), own).transpose(), shift.as_ref());
        let raw = squared_norm(lost.as_ref()) - 2.0 * sum_to(own.len(), |i| shift[(i, 0)] * along[own[i]]);
        Ok((replicate, raw - noise))
    };
    let mut members: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    for (row, replicate) in all.rows.replicate.iter().enumerate() {
        replicate.inspect(|&replicate| members.entry(replicate).or_default().push(row));
    }
    members.iter().map(change).collect()
}
