//! The interval for a debiased squared distance.

use super::debias::{Debiased, Residuals};
use crate::numeric::dense::{column, times_vector};
use crate::numeric::tails::t_tail;
use crate::numeric::{find_root, sum_to};

/// How much the estimate varies: across the directions of noise, and along the effect.
pub struct Uncertainty {
    squared_distance: f64,
    raw: f64,
    noise: f64,
    null_variance: f64,
    null_df: f64,
    along_variance: f64,
    along_df: f64,
}

/// One over the effective number of dimensions of the noise, and the degrees of freedom of that.
/// It comes from what the rows' variances leave unexplained in the residuals' Gram matrix.
pub fn concentration(fit: &Residuals) -> (f64, f64) {
    let entries = fit.df * (fit.df + 1.0) / 2.0;
    let (df, variances, sizes) = if entries > fit.row_variances.identified as f64 {
        (entries - fit.row_variances.identified as f64, fit.explaining_variances(), fit.sizes.clone())
    } else if entries > 1.0 {
        // The variances of three pairs would explain every entry, so they are taken to be equal.
        let common = vec![fit.squares.iter().sum::<f64>() / fit.df; fit.sizes.len()];
        (entries - 1.0, common.clone(), common)
    } else {
        return (1.0, 1.0);
    };
    let precisions: Vec<f64> = sizes.iter().map(|size| 1.0 / size).collect();
    let misfit = fit.squared_misfit(fit.residuals.as_ref(), &variances, &precisions);
    ((misfit / (2.0 * df)).min(1.0), df)
}

impl Uncertainty {
    pub fn new(fit: &Residuals, estimate: &Debiased, (concentration, null_df): (f64, f64)) -> Self {
        let Debiased { weights, effect, shares, raw, noise } = estimate;
        let count = weights.len();
        let along = times_vector(fit.residuals.as_ref(), effect);
        let part = |i: usize| weights[i].powi(2) * fit.sizes[i];
        let along_df =
            sum_to(count, part).powi(2) / sum_to(count, |i| part(i).powi(2) / fit.retained[i].max(1e-3));
        Self {
            // An estimate far below zero would leave no distance at all in the interval.
            squared_distance: estimate.squared_distance().max(0.0),
            raw: *raw,
            noise: *noise,
            null_variance: 2.0 * concentration * fit.squared_misfit(column(weights), shares, &fit.sizes),
            null_df,
            along_variance: (sum_to(count, |i| shares[i] * along[i].powi(2)) / raw).max(0.0),
            along_df: along_df.min(fit.df).max(1.0),
        }
    }

    /// The least and greatest squared distances that a Satterthwaite t test would not reject.
    pub fn interval(&self, level: f64) -> [f64; 2] {
        let tail = (1.0 - level) / 2.0;
        let estimate = self.squared_distance;
        let crossing =
            |low, high, chance: f64| find_root(low, high, 1e-10, |trial| self.tail_at(trial) - chance);
        let mut ceiling = estimate + self.noise.abs().max(self.null_variance.sqrt());
        while self.tail_at(ceiling) < 1.0 - tail && ceiling.is_finite() {
            ceiling *= 2.0;
        }
        [crossing(0.0, estimate, tail), crossing(estimate, ceiling, 1.0 - tail)]
    }

    /// The chance of an estimate above the observed one, if `trial` were the truth.
    fn tail_at(&self, trial: f64) -> f64 {
        // Noise dilutes the direction of β̂, so the variance along it understates that along β.
        let undiluted = self.raw * self.along_variance - self.null_variance / 2.0;
        let reached = (trial / self.squared_distance.max(self.null_variance.sqrt())).min(1.0);
        let along = 4.0 * (trial * self.along_variance).max(undiluted * reached);
        let variance = self.null_variance + along;
        let df =
            variance.powi(2) / (self.null_variance.powi(2) / self.null_df + along.powi(2) / self.along_df);
        t_tail((self.squared_distance - trial) / variance.sqrt(), df)
    }
}
