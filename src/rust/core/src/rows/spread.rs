//! From a column's residuals to the variance of its effect, when classes of rows may be unequally noisy.

use faer::Mat;

use super::Fit;
use crate::linear::Factor;
use crate::numeric::{sum_to, vectorised};

/// How far the classes of one family share what they say of a variance.
#[derive(Clone, Copy)]
pub enum Pooling {
    /// Not at all, as in Welch's test.
    Never,
    /// As far as their fitted variances are alike. This is for a fit that gave each class its own.
    ByVariances,
    /// As far as their residuals are alike over all columns, but for chance.
    ByResiduals,
}

pub struct Spread {
    /// What each row's squared residual counts for in a column's variance. All are zero if there are no residuals.
    pub weights: Vec<f64>,
    /// The degrees of freedom of that variance, and those of each class.
    pub df: f64,
    pub class_dfs: Vec<f64>,
}

impl Spread {
    /// A class that is not pooled counts by its share of the effect's variance.
    pub fn new(fit: &Fit, class: &Factor, family: &Factor, pooling: Pooling) -> Self {
        let (dfs, shares) = (class.totals(&fit.regression.retained), class.totals(&fit.effect_error().1));
        let levels: Vec<f64> = match pooling {
            Pooling::Never => Vec::new(),
            Pooling::ByVariances => {
                let logs =
                    class.totals(&fit.variances.iter().map(|variance| variance.ln()).collect::<Vec<_>>());
                logs.iter().zip(class.sizes()).map(|(log, size)| (log / size).exp()).collect()
            }
            Pooling::ByResiduals => {
                let squares = class.totals(&fit.mean_squares(Some(&|size| 1.0 / size.max(1e-300))));
                squares.iter().zip(&dfs).map(|(squares, df)| squares / df).collect()
            }
        };
        let mut family_of = vec![0; class.levels];
        class.codes.iter().zip(&family.codes).for_each(|(&class, &family)| family_of[class] = family);
        let mut weights = vec![0.0; class.levels];
        for own in 0..family.levels {
            let members = || (0..class.levels).filter(|&at| family_of[at] == own && dfs[at] > 0.2);
            let least = |values: &[f64]| members().map(|at| values[at]).fold(f64::MAX, f64::min);
            let ratio = || least(&levels) / members().map(|at| levels[at]).fold(1e-300, f64::max);
            let alike = match pooling {
                Pooling::Never => 0.0,
                Pooling::ByVariances => ratio(),
                Pooling::ByResiduals => {
                    ratio() * (2.0 / (least(&dfs) * fit.residuals.nrows() as f64).sqrt()).exp()
                }
            }
            .min(1.0);
            let (share, df): (f64, f64) =
                (members().map(|at| shares[at]).sum(), members().map(|at| dfs[at]).sum());
            members().for_each(|at| {
                weights[at] = alike * (share + 1e-9) * dfs[at] / df + (1.0 - alike) * shares[at]
            });
        }
        let total: f64 = weights.iter().sum();
        let per_df = |at: usize| if weights[at] > 0.0 { weights[at] / total / dfs[at] } else { 0.0 };
        let df = if total > 0.0 { total / sum_to(class.levels, |at| per_df(at) * weights[at]) } else { 0.0 };
        Self { weights: class.codes.iter().map(|&at| per_df(at)).collect(), df, class_dfs: dfs }
    }

    /// What the rows' known variances `part` add to a column's variance, relative to the fit's.
    pub fn expected(&self, fit: &Fit, part: &[f64]) -> f64 {
        sum_to(part.len(), |row| {
            self.weights[row] * fit.regression.retained[row] * part[row] / fit.variances[row]
        })
    }
}

/// For each column, the weighted sum of its squared residuals.
pub fn squares_by_column(residuals: &Mat<f64>, weights: &[f64]) -> Vec<f64> {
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
