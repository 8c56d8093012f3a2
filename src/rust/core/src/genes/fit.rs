//! The regression that the genes of a bin share, and its variances between samples.

use faer::Mat;

use crate::distance::Regression;
use crate::numeric::dense::{add_product, dot, product, scale_rows};
use crate::numeric::{sum_to, vectorised};
use crate::summary::Contrast;
use crate::{Error, Result};

/// A gene whose residuals are over this many times the bin's counts for no more in the bin's variances.
const OUTLYING: f64 = 4.0;

pub(super) const NO_RESIDUALS: Error = Error::Degenerate("too few samples for a test");

/// The regression at given variances between samples.
pub(super) struct Fit {
    pub variances: Vec<f64>,
    pub roots: Vec<f64>,
    pub regression: Regression,
    /// One less each row's leverage.
    pub retained: Vec<f64>,
}

impl Fit {
    pub fn new(design: &Mat<f64>, variances: Vec<f64>) -> Result<Self> {
        let roots: Vec<f64> = variances.iter().map(|variance| 1.0 / variance.sqrt()).collect();
        let regression = Regression::new(scale_rows(design.as_ref(), &roots))?;
        let retained = (0..roots.len()).map(|row| (1.0 - regression.leverage(row)).max(0.0)).collect();
        Ok(Self { variances, roots, regression, retained })
    }

    /// Both are genes × rows. Each row's residuals are divided by its standard deviation.
    pub fn write_residuals(&self, values: &Mat<f64>, residuals: &mut Mat<f64>) {
        for (row, root) in self.roots.iter().enumerate() {
            let pairs = residuals.col_as_slice_mut(row).iter_mut().zip(values.col_as_slice(row));
            pairs.for_each(|(out, value)| *out = value * root);
        }
        let basis = self.regression.basis.as_ref();
        let along = product(residuals.as_ref(), basis.transpose());
        add_product(residuals.as_mut(), -1.0, along.as_ref(), basis);
    }

    /// One step of Fisher scoring for each class's variance between samples.
    pub fn improve(
        &self,
        dispersions: &mut [f64],
        residuals: &Mat<f64>,
        Contrast { rows, class, .. }: &Contrast,
        is_robust: bool,
    ) {
        let (genes, df) = (residuals.nrows() as f64, self.retained.iter().sum::<f64>());
        let weight = |size: f64| if is_robust { (OUTLYING / size).min(1.0) / genes } else { 1.0 / genes };
        let weights: Vec<f64> =
            squares_by_gene(residuals, &vec![1.0 / df; rows.count()]).into_iter().map(weight).collect();
        let mut weighted = vec![0.0; weights.len()];
        let of_row = |row: usize| {
            let own = residuals.col_as_slice(row);
            weighted
                .iter_mut()
                .zip(own.iter().zip(&weights))
                .for_each(|(out, (value, weight))| *out = value * weight);
            dot(&weighted, own)
        };
        let squares: Vec<f64> = (0..rows.count()).map(of_row).collect();
        let total = |part: &dyn Fn(usize, f64) -> f64| {
            class.totals(
                &(0..rows.count())
                    .map(|row| part(row, rows.between[row] / self.variances[row]))
                    .collect::<Vec<_>>(),
            )
        };
        let scores = total(&|row, slope| slope * (squares[row] - self.retained[row]));
        let information = total(&|row, slope| slope * slope * self.retained[row]);
        let dfs = class.totals(&self.retained);
        // A class with next to no residuals of its own follows the others.
        let is_known = |at: usize| dfs[at] > 0.5 && information[at] > 0.0;
        (0..class.levels)
            .filter(|&at| is_known(at))
            .for_each(|at| dispersions[at] = (dispersions[at] + scores[at] / information[at]).max(0.0));
        let known = |part: &dyn Fn(usize) -> f64| {
            sum_to(class.levels, |at| if is_known(at) { dfs[at] * part(at) } else { 0.0 })
        };
        let pooled = known(&|at| dispersions[at]) / known(&|_| 1.0).max(f64::MIN_POSITIVE);
        (0..class.levels).filter(|&at| !is_known(at)).for_each(|at| dispersions[at] = pooled);
    }

    /// What each row's squared residual counts for in a gene's variance, and the degrees of freedom of that.
    ///
    /// Classes that are equally noisy are pooled. The more they differ, the more each counts by its share
    /// of the effect's variance, as in Welch's test.
    pub fn residual_weights(
        &self,
        Contrast { class, family, .. }: &Contrast,
        shares: &[f64],
    ) -> Result<(Vec<f64>, f64)> {
        let (dfs, shares, sizes) = (class.totals(&self.retained), class.totals(shares), class.sizes());
        let logs = class.totals(&self.variances.iter().map(|variance| variance.ln()).collect::<Vec<_>>());
        let mut family_of = vec![0; class.levels];
        class.codes.iter().zip(&family.codes).for_each(|(&class, &family)| family_of[class] = family);
        let mut weights = vec![0.0; class.levels];
        for own in 0..family.levels {
            let members = || (0..class.levels).filter(|&at| family_of[at] == own && dfs[at] > 0.2);
            let levels = || members().map(|at| logs[at] / sizes[at]);
            let alike = (levels().fold(f64::MAX, f64::min) - levels().fold(f64::MIN, f64::max)).exp();
            let (share, df): (f64, f64) =
                (members().map(|at| shares[at]).sum(), members().map(|at| dfs[at]).sum());
            members().for_each(|at| {
                weights[at] = alike * (share + 1e-9) * dfs[at] / df + (1.0 - alike) * shares[at]
            });
        }
        let total: f64 = weights.iter().sum();
        if total == 0.0 {
            return Err(NO_RESIDUALS);
        }
        let per_df = |at: usize| if weights[at] > 0.0 { weights[at] / total / dfs[at] } else { 0.0 };
        let df = 1.0 / sum_to(class.levels, |at| per_df(at) * weights[at] / total);
        Ok((class.codes.iter().map(|&at| per_df(at)).collect(), df))
    }
}

/// For each gene, the weighted sum of its squared residuals.
pub(super) fn squares_by_gene(residuals: &Mat<f64>, weights: &[f64]) -> Vec<f64> {
    let mut sums = vec![0.0; residuals.nrows()];
    vectorised(
        #[inline(always)]
        || {
            for (row, weight) in weights.iter().enumerate() {
                for (sum, value) in sums.iter_mut().zip(residuals.col_as_slice(row)) {
                    *sum += weight * value * value;
                }
            }
        },
    );
    sums
}
