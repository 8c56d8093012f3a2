//! The interval for a debiased squared distance.

use super::debias::{Debiased, Sums};
use crate::numeric::dense::dot;
use crate::numeric::tails::t_tail;
use crate::numeric::{find_root, sum_to};
use crate::rows::Regression;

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

/// Adds up a symmetric `term` over the pairs of so many rows, in both orders. It is given the later row first.
fn over_pairs(count: usize, term: impl Fn(usize, usize) -> f64) -> f64 {
    sum_to(count, |i| term(i, i) + 2.0 * sum_to(i, |j| term(i, j)))
}

/// One over the effective number of dimensions of the noise, and the degrees of freedom of that.
/// It comes from what the rows' variances leave unexplained in the products of the sampled rows' residuals.
pub fn concentration(fit: &Debiased) -> (f64, f64) {
    let (Sums { sampled, products, squares, .. }, regression) = (&fit.sums, fit.regression);
    let maker = |i: usize, j: usize| regression.maker(sampled[i], sampled[j]);
    // If all rows are sampled, these are the df (df + 1) / 2 free entries of a symmetric matrix.
    let trace = sum_to(sampled.len(), |i| maker(i, i));
    let entries = (trace * trace + over_pairs(sampled.len(), |i, j| maker(i, j).powi(2))) / 2.0;
    let identified = (fit.row_variances.identified * sampled.len()) as f64 / squares.len() as f64;
    let (df, variances, sizes) = if entries > identified + 0.5 {
        (entries - identified, fit.row_variances.apply(regression, squares), fit.sizes.clone())
    } else if entries > 1.5 {
        // The variances of three pairs would explain every entry, so they are taken to be equal.
        let common = vec![squares.iter().sum::<f64>() / fit.df; squares.len()];
        (entries - 1.0, common.clone(), common)
    } else {
        return (1.0, 1.0);
    };
    let expected = regression.sandwich(&variances);
    let misfit = over_pairs(sampled.len(), |i, j| {
        (products[(i, j)] - expected(sampled[i], sampled[j])).powi(2)
            / (sizes[sampled[i]] * sizes[sampled[j]])
    });
    ((misfit / (2.0 * df)).min(1.0), df)
}

/// `Σ (w w' - R diag(shares) R)ᵢⱼ² sizeᵢ sizeⱼ`. The squares of the second term are small but in the rows that decide
/// the effect, which are all sampled. Of the other rows, only the diagonal is taken.
fn squared_form(fit: &Debiased) -> f64 {
    let (weights, sizes, sampled) = (&fit.regression.weights, &fit.sizes, &fit.sums.sampled);
    let weighted: Vec<f64> = weights.iter().zip(sizes).map(|(weight, size)| weight * size).collect();
    let left = fit.regression.residuals_of(&weighted);
    let entry = fit.regression.sandwich(&fit.shares);
    let square = |i: usize, j: usize| entry(i, j).powi(2) * sizes[i] * sizes[j];
    let of_rows = sum_to(sizes.len(), |i| square(i, i) - 2.0 * fit.shares[i] * left[i].powi(2));
    let between = over_pairs(sampled.len(), |i, j| if i == j { 0.0 } else { square(sampled[i], sampled[j]) });
    (dot(weights, &weighted).powi(2) + of_rows + between).max(0.0)
}

impl Uncertainty {
    pub fn new(fit: &Debiased, (concentration, null_df): (f64, f64)) -> Self {
        let (Regression { weights, retained, .. }, Sums { raw, along, .. }) = (fit.regression, &fit.sums);
        let count = weights.len();
        let part = |i: usize| weights[i].powi(2) * fit.sizes[i];
        let along_df =
            sum_to(count, part).powi(2) / sum_to(count, |i| part(i).powi(2) / retained[i].max(1e-3));
        Self {
            // An estimate far below zero would leave no distance at all in the interval.
            squared_distance: fit.squared_distance().max(0.0),
            raw: *raw,
            noise: fit.noise,
            null_variance: 2.0 * concentration * squared_form(fit),
            null_df,
            along_variance: (sum_to(count, |i| fit.shares[i] * along[i].powi(2)) / raw).max(0.0),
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
