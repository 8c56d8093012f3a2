//! Weighted least squares for columns that weigh the rows alike, with the variances between samples.

use faer::Mat;

use super::spread::squares_by_column;
use super::{Regression, Rows};
use crate::linear::Factor;
use crate::numeric::dense::dot;
use crate::numeric::{sum_to, vectorised};
use crate::{Monitor, Result};

/// A column whose residuals are over this many times the expected ones counts for no more in a robust fit.
const OUTLYING: f64 = 4.0;
/// The variance between samples that the first round supposes. It is usual for a logarithm.
const FIRST_DISPERSION: f64 = 0.02;

/// How the variances between samples are estimated.
#[derive(Clone, Copy)]
pub struct Weighting<'a> {
    /// The rows that share a variance.
    pub groups: &'a Factor,
    pub most_rounds: usize,
    pub is_robust: bool,
    /// Each group's variance is drawn towards that of all rows by so many degrees of freedom.
    pub shared_df: f64,
}

#[derive(Clone)]
pub struct Fit {
    /// By group, the variance between samples.
    pub dispersions: Vec<f64>,
    /// By row, its whole variance, and one over its standard deviation.
    pub variances: Vec<f64>,
    pub roots: Vec<f64>,
    pub regression: Regression,
    /// Columns × rows, each row divided by its standard deviation.
    pub residuals: Mat<f64>,
}

fn whole_variances(rows: &Rows, noise: &[f64], groups: &Factor, dispersions: &[f64]) -> Vec<f64> {
    (0..rows.count()).map(|row| noise[row] + dispersions[groups.codes[row]] * rows.between[row]).collect()
}

impl Fit {
    /// Fits by REML, pooled over the columns of `values`. `noise` is each row's known variance in a typical column.
    pub fn new(
        rows: &Rows,
        values: &Mat<f64>,
        noise: &[f64],
        weighting: Weighting,
        monitor: &Monitor,
    ) -> Result<Self> {
        let first = vec![FIRST_DISPERSION; weighting.groups.levels];
        let variances = whole_variances(rows, noise, weighting.groups, &first);
        let mut fit = Self::at(rows, (variances, first), values.clone(), None)?;
        for round in 0..weighting.most_rounds {
            monitor.check()?;
            // The first round's residuals are not yet on a scale that says which columns are outlying.
            let is_robust = weighting.is_robust && round > 0;
            let squares = fit.mean_squares(is_robust.then_some(&|size| (OUTLYING / size).min(1.0)));
            let change;
            (fit, change) = fit.refitted(rows, noise, weighting, &squares)?;
            if change < 1e-8 {
                break;
            }
        }
        Ok(fit)
    }

    /// One more round, from each row's mean squared residual. Also returns the largest relative change of a variance.
    pub fn refitted(
        self,
        rows: &Rows,
        noise: &[f64],
        weighting: Weighting,
        squares: &[f64],
    ) -> Result<(Self, f64)> {
        let dispersions = self.improved(rows, weighting, squares);
        let variances = whole_variances(rows, noise, weighting.groups, &dispersions);
        // Values that the design fits exactly leave no variance, and then any weights will do.
        if !variances.iter().all(|&variance| variance > 0.0) {
            return Ok((Self { dispersions, ..self }, 0.0));
        }
        let changes = variances.iter().zip(&self.variances).map(|(now, was)| (now / was - 1.0).abs());
        let change = changes.fold(0.0, f64::max);
        Ok((Self::at(rows, (variances, dispersions), self.residuals, Some(&self.roots))?, change))
    }

    /// The residuals under `former` roots serve as well as the values, and save a copy of those.
    fn at(
        rows: &Rows,
        (variances, dispersions): (Vec<f64>, Vec<f64>),
        mut residuals: Mat<f64>,
        former: Option<&[f64]>,
    ) -> Result<Self> {
        let roots: Vec<f64> = variances.iter().map(|variance| 1.0 / variance.sqrt()).collect();
        let regression = Regression::new(&rows.design, &roots)?;
        let scale = |row: usize| roots[row] / former.map_or(1.0, |former| former[row]);
        regression.keep_residuals(&mut residuals, &(0..roots.len()).map(scale).collect::<Vec<_>>());
        Ok(Self { dispersions, variances, roots, regression, residuals })
    }

    /// One step of Fisher scoring for each group's variance between samples, from each row's mean squared residual.
    fn improved(
        &self,
        rows: &Rows,
        Weighting { groups, shared_df, .. }: Weighting,
        squares: &[f64],
    ) -> Vec<f64> {
        let retained = &self.regression.retained;
        let total = |part: &dyn Fn(usize, f64) -> f64| {
            let of_row = |row: usize| part(row, rows.between[row] / self.variances[row]);
            groups.totals(&(0..rows.count()).map(of_row).collect::<Vec<_>>())
        };
        let scores = total(&|row, slope| slope * (squares[row] - retained[row]));
        let information = total(&|row, slope| slope * slope * retained[row]);
        // A group with next to no residuals of its own follows the others.
        let dfs: Vec<f64> =
            groups.totals(retained).into_iter().map(|df| if df > 0.5 { df } else { 0.0 }).collect();
        let own = |at: usize| {
            if dfs[at] > 0.0 { (self.dispersions[at] + scores[at] / information[at]).max(0.0) } else { 0.0 }
        };
        let pooled =
            sum_to(groups.levels, |at| dfs[at] * own(at)) / dfs.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        let drawn = |at: usize| {
            if dfs[at] > 0.0 {
                (dfs[at] * own(at) + shared_df * pooled) / (dfs[at] + shared_df)
            } else {
                pooled
            }
        };
        (0..groups.levels).map(drawn).collect()
    }

    /// Each row's squared residual, averaged over the columns. Any `weight` takes a column's mean square.
    pub(super) fn mean_squares(&self, weight: Option<&dyn Fn(f64) -> f64>) -> Vec<f64> {
        let (columns, count) = self.residuals.shape();
        let weights: Vec<f64> = match weight {
            Some(weight) => {
                let sizes = squares_by_column(&self.residuals, &vec![1.0 / self.regression.df(); count]);
                sizes.into_iter().map(|size| weight(size) / columns as f64).collect()
            }
            None => vec![1.0 / columns as f64; columns],
        };
        let (mut weighted, mut squares) = (vec![0.0; columns], vec![0.0; count]);
        vectorised(
            #[inline(always)]
            || {
                for (row, square) in squares.iter_mut().enumerate() {
                    let own = self.residuals.col_as_slice(row);
                    for (out, (value, weight)) in weighted.iter_mut().zip(own.iter().zip(&weights)) {
                        *out = value * weight;
                    }
                    *square = dot(&weighted, own);
                }
            },
        );
        squares
    }

    /// The effect is this weighted sum of the rows.
    pub fn effect_weights(&self) -> Vec<f64> {
        self.regression.weights.iter().zip(&self.roots).map(|(weight, root)| weight * root).collect()
    }

    /// The effect's standard error for a column whose variances are the fit's, and each row's share of its square.
    pub fn effect_error(&self) -> (f64, Vec<f64>) {
        let weights = &self.regression.weights;
        let error = dot(weights, weights).sqrt();
        (error, weights.iter().map(|weight| (weight / error).powi(2)).collect())
    }
}
