//! The independent rows of one contrast, as the distance sees them.

use faer::{Mat, MatRef};

use super::debias::Residuals;
use crate::numeric::dense::{scale_rows, select_rows};
use crate::numeric::sum_to;
use crate::rows::{Fit, Rows, Weighting};
use crate::{Error, Monitor, Result};

/// The genes enter only through the Gram matrix `profiles * profiles'`.
pub struct Replicates {
    pub(super) profiles: Mat<f64>,
    /// By row, the variance that the sampling of cells gives it, summed over genes.
    pub(super) noise: Vec<f64>,
    pub(super) rows: Rows,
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
            rows: rows.clone(),
        }
    }

    pub(super) fn count(&self) -> usize {
        self.noise.len()
    }

    pub(super) fn tested(&self) -> usize {
        self.rows.design.ncols() - 1
    }

    /// Weighs the rows, with one variance between samples for each kind of them.
    pub(super) fn weighted(&self, monitor: &Monitor) -> Result<Fit> {
        // The fit averages over columns, and `noise` is a sum over them.
        let (count, width) = self.profiles.shape();
        let values = Mat::from_fn(width, count, |k, row| self.profiles[(row, k)] * (width as f64).sqrt());
        let weighting =
            Weighting { groups: &self.rows.kind, most_rounds: 100, is_robust: false, shared_df: 0.0 };
        Fit::new(&self.rows, &values, &self.noise, weighting, monitor)
    }

    pub(super) fn fit(&self, monitor: &Monitor) -> Result<ReplicateFit> {
        let Fit { dispersions, roots, regression, .. } = self.weighted(monitor)?;
        let residuals = Residuals::new(scale_rows(self.profiles.as_ref(), &roots), regression)?;
        Ok(ReplicateFit { variances: dispersions, roots, residuals })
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
            (0..self.count()).filter(|&row| self.rows.replicate[row] != Some(replicate)).collect();
        let Some(rows) = self.rows.select(&kept) else { return Ok(None) };
        let rest = Self {
            profiles: select_rows(self.profiles.as_ref(), &kept),
            noise: kept.iter().map(|&row| self.noise[row]).collect(),
            rows,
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
