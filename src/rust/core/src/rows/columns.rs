//! The test of a few columns, such as scores or the logarithms of counts of cells.

use faer::{Mat, MatRef};

use super::{
    Contrast, Fit, Pooling, Refits, Shuffles, Spread, Tail, Weighting, squared_score, squares_by_column,
};
use crate::numeric::dense::times_vector;
use crate::numeric::order::median;
use crate::numeric::sum_to;
use crate::numeric::tails::chi_square_median;
use crate::{Monitor, Result};

/// The least variance between samples that the prior supposes. It is that of a logarithm which varies by a tenth.
const LEAST_BETWEEN: f64 = 0.01;

/// A test has up to so many shuffles, and fewer if its rows and columns would make more than `MOST_PRODUCTS`.
const DRAWS: [usize; 2] = [200, 2000];
const MOST_PRODUCTS: usize = 20_000_000;
/// The far end of a column's tail is matched where so many of its shuffles lie.
const FAR_SHUFFLES: f64 = 6.0;

/// Counting gives a column the variance `by_column * by_observation` in an observation.
pub struct Noise<'a> {
    pub by_observation: &'a [f64],
    pub by_column: &'a [f64],
}

/// Variances are those of a row of average variance, on the scale of the values.
pub struct ColumnFits {
    pub effects: Vec<f64>,
    /// An effect is this weighted sum of the observations.
    pub weights: Vec<f64>,
    /// An effect's standard error is `unscaled` times the root of its column's variance.
    pub unscaled: f64,
    pub variances: Vec<f64>,
    /// The part of each variance that counting explains.
    pub known: Vec<f64>,
    pub dfs: Vec<f64>,
    /// By row, the root of its weight, and one less its leverage.
    pub roots: Vec<f64>,
    pub retained: Vec<f64>,
    /// Rows × columns, each row multiplied by its root.
    pub residuals: Mat<f64>,
}

/// `values` is observations × columns. If `prior_df` is zero, each column gets Welch's test. Otherwise its variance
/// is averaged with a prior of that weight: its own noise of counting, plus the columns' median variance beyond it.
/// With `is_shuffled`, each column's variance and degrees of freedom are calibrated by its own shuffles.
pub fn fit_columns(
    contrast: &Contrast,
    values: MatRef<f64>,
    noise: Noise,
    (prior_df, is_shuffled): (f64, bool),
    monitor: &Monitor,
) -> Result<ColumnFits> {
    let Contrast { rows, class, .. } = contrast;
    let values = rows.combine(values.transpose().to_owned().as_ref());
    let by_row = rows.variances(noise.by_observation);
    let typical = median(&mut noise.by_column.to_vec());
    let weighting = Weighting { groups: &rows.kind, most_rounds: 3, is_robust: true, shared_df: 2.0 };
    let typical: Vec<f64> = by_row.iter().map(|noise| noise * typical).collect();
    let fit = Fit::new(rows, &values, &typical, weighting, monitor)?;

    let level = fit.variances.iter().sum::<f64>() / rows.count() as f64;
    let pooling = if prior_df > 0.0 { Pooling::ByResiduals } else { Pooling::Never };
    let spread = Spread::new(&fit, class, &rows.kind, pooling);
    let weights: Vec<f64> = spread.weights.iter().map(|weight| weight * level).collect();
    let observed = squares_by_column(&fit.residuals, &weights);
    let of_counting = level * spread.expected(&fit, &by_row);
    let known: Vec<f64> = noise.by_column.iter().map(|noise| noise * of_counting).collect();
    let priors = prior_variances(&observed, &known, spread.df);
    // Welch's degrees of freedom need each class's part of the variance.
    let of_class = |own: usize| -> Vec<f64> {
        weights.iter().zip(&class.codes).map(|(weight, &at)| weight * f64::from(at == own)).collect()
    };
    let weightings =
        if prior_df > 0.0 { vec![weights.clone()] } else { (0..class.levels).map(of_class).collect() };
    let test = |column: usize, part: &dyn Fn(usize) -> f64| {
        let variance = sum_to(weightings.len(), part);
        if prior_df > 0.0 {
            (
                (prior_df * priors[column] + spread.df * variance) / (prior_df + spread.df),
                prior_df + spread.df,
            )
        } else {
            (
                variance,
                variance * variance
                    / sum_to(class.levels, |at| part(at).powi(2) / spread.class_dfs[at].max(0.2)),
            )
        }
    };
    let parts: Vec<Vec<f64>> = weightings.iter().map(|own| squares_by_column(&fit.residuals, own)).collect();
    let mut tests: Vec<(f64, f64)> =
        (0..known.len()).map(|column| test(column, &|at| parts[at][column])).collect();
    if is_shuffled && contrast.is_testable {
        let draws = (MOST_PRODUCTS / (rows.count() * known.len())).clamp(DRAWS[0], DRAWS[1]);
        let shuffles = Shuffles::new(contrast, (&fit, &values), draws, false);
        let weightings: Vec<&[f64]> = weightings.iter().map(Vec::as_slice).collect();
        let Refits { effects, variances } = shuffles.refit((&fit, &values), &weightings);
        for (column, own) in tests.iter_mut().enumerate().filter(|own| own.1.1 >= 1.0) {
            let score = |draw: usize| {
                let (variance, df) = test(column, &|at| variances[at][(column, draw)]);
                let squared = level * effects[(column, draw)].powi(2) / variance;
                (squared > 2.0 && df >= 1.0).then(|| squared_score(squared.min(1e12), df))
            };
            let mut scores: Vec<f64> = (0..shuffles.count()).filter_map(score).collect();
            *own = Tail::new(&mut scores, shuffles.count(), FAR_SHUFFLES, (own.1, 1.0)).widen(own.0, own.1);
        }
    }
    let (variances, dfs) = tests.into_iter().unzip();
    Ok(ColumnFits {
        effects: times_vector(values.as_ref(), &fit.effect_weights()),
        weights: rows.observation_weights(&fit.effect_weights(), noise.by_observation.len()),
        unscaled: fit.effect_error().0 / level.sqrt(),
        variances,
        known,
        dfs,
        roots: fit.roots.iter().map(|root| root * level.sqrt()).collect(),
        residuals: Mat::from_fn(rows.count(), values.nrows(), |row, at| {
            fit.residuals[(at, row)] * level.sqrt()
        }),
        retained: fit.regression.retained,
    })
}

fn prior_variances(observed: &[f64], known: &[f64], df: f64) -> Vec<f64> {
    // A variance from few rows is more often too low than too high, which the median would keep.
    let unbiased = if df > 0.0 { df / chi_square_median(df) } else { 0.0 };
    let mut excess: Vec<f64> =
        observed.iter().zip(known).map(|(own, known)| own * unbiased - known).collect();
    let between = median(&mut excess).max(LEAST_BETWEEN);
    known.iter().map(|known| known + between).collect()
}
