//! The independent rows of one contrast, as the distance sees them.

use faer::{Mat, MatRef};

use super::debias::{Regression, Residuals};
use crate::linear::Factor;
use crate::numeric::dense::{independent_columns, scale_rows, select_rows, squared_row_norms};
use crate::numeric::sum_to;
use crate::summary::Rows;
use crate::{Error, Monitor, Result};

/// The genes enter only through the Gram matrix `profiles * profiles'`.
pub struct Replicates {
    pub(super) profiles: Mat<f64>,
    /// By row, the variance that the sampling of cells gives it, summed over genes.
    pub(super) noise: Vec<f64>,
    /// The rest are as in `Rows`.
    pub(super) design: Mat<f64>,
    between: Vec<f64>,
    kind: Factor,
    pub(super) replicate: Vec<Option<usize>>,
}

pub(super) struct ReplicateFit {
    /// The variance between samples, for each kind of row.
    pub variances: Vec<f64>,
    /// One over each row's standard deviation.
    pub roots: Vec<f64>,
    pub residuals: Residuals,
}

impl Replicates {
    /// `profiles` and `noise` are by observation.
    pub fn new(profiles: MatRef<f64>, noise: &[f64], rows: &Rows) -> Self {
        let value = |row: usize, k: usize| {
            rows.weights[row].iter().map(|&(at, weight)| weight * profiles[(at, k)]).sum()
        };
        Self {
            profiles: Mat::from_fn(rows.count(), profiles.ncols(), value),
            noise: rows.variances(noise),
            design: rows.design.clone(),
            between: rows.between.clone(),
            kind: rows.kind.clone(),
            replicate: rows.replicate.clone(),
        }
    }

    pub(super) fn count(&self) -> usize {
        self.noise.len()
    }

    pub(super) fn tested(&self) -> usize {
        self.design.ncols() - 1
    }

    fn roots(&self, variances: &[f64]) -> Vec<f64> {
        let variance = |row: usize| self.noise[row] + self.between[row] * variances[self.kind.codes[row]];
        (0..self.count()).map(|row| 1.0 / variance(row).sqrt()).collect()
    }

    /// The variances between samples, by REML pooled over genes, with Fisher scoring.
    pub(super) fn variances(&self, monitor: &Monitor) -> Result<Vec<f64>> {
        let mut variances = vec![0.0; self.kind.levels];
        let mut roots = vec![1.0; self.count()];
        for round in 0..100 {
            monitor.check()?;
            let regression = Regression::new(scale_rows(self.design.as_ref(), &roots))?;
            let squares =
                squared_row_norms(regression.residuals(scale_rows(self.profiles.as_ref(), &roots)).as_ref());
            // Each row's squared residual, less what sampling explains, estimates its kind's variance.
            let (mut sums, mut weights) = (vec![0.0; self.kind.levels], vec![0.0; self.kind.levels]);
            for (row, &kind) in self.kind.codes.iter().enumerate() {
                let (retained, precision) = (1.0 - regression.leverage(row), roots[row].powi(2));
                if retained > 1e-8 {
                    let slope = self.between[row] * precision;
                    sums[kind] += slope * (squares[row] - retained * precision * self.noise[row]);
                    weights[kind] += slope * slope * retained;
                }
            }
            variances = sums
                .iter()
                .zip(&weights)
                .map(|(sum, &weight)| if weight > 0.0 { (sum / weight).max(0.0) } else { 0.0 })
                .collect();
            let before = std::mem::replace(&mut roots, self.roots(&variances));
            if round > 0 && before.iter().zip(&roots).all(|(before, now)| (now / before - 1.0).abs() < 1e-8) {
                break;
            }
        }
        Ok(variances)
    }

    pub(super) fn fit(&self, monitor: &Monitor) -> Result<ReplicateFit> {
        let variances = self.variances(monitor)?;
        let roots = self.roots(&variances);
        let residuals = Residuals::new(
            scale_rows(self.profiles.as_ref(), &roots),
            scale_rows(self.design.as_ref(), &roots),
        )?;
        Ok(ReplicateFit { variances, roots, residuals })
    }

    pub fn squared_distance(&self, monitor: &Monitor) -> Result<f64> {
        Ok(self.fit(monitor)?.residuals.debias(self.tested()).squared_distance())
    }

    /// The squared distance without one replicate, or `None` if the rest do not determine it.
    pub(super) fn squared_distance_without(
        &self,
        replicate: usize,
        monitor: &Monitor,
    ) -> Result<Option<f64>> {
        let kept: Vec<usize> =
            (0..self.count()).filter(|&row| self.replicate[row] != Some(replicate)).collect();
        let design = select_rows(self.design.as_ref(), &kept);
        let columns = independent_columns(design.as_ref());
        if columns.last() != Some(&self.tested()) {
            return Ok(None);
        }
        let rest = Self {
            profiles: select_rows(self.profiles.as_ref(), &kept),
            noise: kept.iter().map(|&row| self.noise[row]).collect(),
            design: Mat::from_fn(kept.len(), columns.len(), |row, at| design[(row, columns[at])]),
            between: kept.iter().map(|&row| self.between[row]).collect(),
            kind: self.kind.select(&kept),
            replicate: kept.iter().map(|&row| self.replicate[row]).collect(),
        };
        match rest.squared_distance(monitor) {
            Err(Error::Degenerate(_)) => Ok(None),
            found => found.map(Some),
        }
    }

    /// The mean variance that the sampling of cells gives a row.
    pub(super) fn typical_noise(&self) -> f64 {
        sum_to(self.count(), |row| self.noise[row]) / self.count() as f64
    }
}
