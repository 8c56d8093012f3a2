//! The independent rows of one contrast, as the distance sees them.

use faer::{Mat, MatRef};

use super::debias::{Debiased, Sums};
use crate::numeric::dense::select_columns;
use crate::numeric::sum_to;
use crate::rows::{Fit, Rows, Weighting};
use crate::{Error, Monitor, Result};

pub struct Replicates {
    /// The profiles' columns × rows.
    pub(super) values: Mat<f64>,
    /// By row, the variance that the sampling of cells gives it, summed over genes.
    pub(super) noise: Vec<f64>,
    pub(super) rows: Rows,
}

impl Replicates {
    /// `profiles` and `noise` are by observation.
    pub fn new(profiles: MatRef<f64>, noise: &[f64], rows: &Rows) -> Self {
        let values = rows.combine(profiles.transpose().to_owned().as_ref());
        Self { values, noise: rows.variances(noise), rows: rows.clone() }
    }

    pub(super) fn count(&self) -> usize {
        self.noise.len()
    }

    /// Each kind of row has one variance between samples.
    pub(super) fn weighting(&self) -> Weighting<'_> {
        Weighting { groups: &self.rows.kind, most_rounds: 100, is_robust: false, shared_df: 0.0 }
    }

    pub(super) fn fit(&self, monitor: &Monitor) -> Result<Fit> {
        // The fit averages over columns, and `noise` is a sum over them.
        let values = &self.values * (self.values.nrows() as f64).sqrt();
        Fit::new(&self.rows, &values, &self.noise, self.weighting(), monitor)
    }

    /// The estimate from the profiles, and their residuals.
    pub(super) fn debiased<'a>(&self, fit: &'a Fit) -> Result<(Debiased<'a>, Mat<f64>)> {
        let mut sums = Sums::new(self.count(), Vec::new());
        let residuals = sums.add(fit, self.values.clone());
        Ok((Debiased::new(&fit.regression, sums)?, residuals))
    }

    pub fn squared_distance(&self, monitor: &Monitor) -> Result<f64> {
        Ok(self.debiased(&self.fit(monitor)?)?.0.squared_distance())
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
            values: select_columns(self.values.as_ref(), &kept),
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
