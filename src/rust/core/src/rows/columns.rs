//! The test of a few columns, such as scores or the logarithms of counts of cells.

use faer::{Mat, MatRef};

use super::{Contrast, Fit, Pooling, Spread, Weighting, squares_by_column};
use crate::numeric::dense::times_vector;
use crate::numeric::order::median;
use crate::numeric::tails::chi_square_median;
use crate::{Monitor, Result};

/// The least variance between samples that the prior supposes. It is that of a logarithm which varies by a tenth.
const LEAST_BETWEEN: f64 = 0.01;

/// Counting gives a column the variance `by_column * by_observation` in an observation.
pub struct Noise<'a> {
    pub by_observation: &'a [f64],
    pub by_column: &'a [f64],
}

/// Variances are those of a row of average variance, on the scale of the values.
pub struct ColumnFits {
    pub effects: Vec<f64>,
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
pub fn fit_columns(
    Contrast { rows, class, .. }: &Contrast,
    values: MatRef<f64>,
    noise: Noise,
    prior_df: f64,
    monitor: &Monitor,
) -> Result<ColumnFits> {
    let values = rows.combine(&values.transpose().to_owned());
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
    let (variances, dfs) = if prior_df > 0.0 {
        (with_prior(&observed, &known, spread.df, prior_df), vec![spread.df + prior_df; known.len()])
    } else {
        let mut squares = vec![0.0; observed.len()];
        for (own, df) in spread.class_dfs.iter().enumerate() {
            let of_class =
                weights.iter().zip(&class.codes).map(|(weight, &at)| weight * f64::from(at == own));
            let parts = squares_by_column(&fit.residuals, &of_class.collect::<Vec<_>>());
            squares.iter_mut().zip(parts).for_each(|(sum, part)| *sum += part * part / df.max(0.2));
        }
        let dfs =
            observed.iter().zip(squares).map(|(variance, squares)| variance * variance / squares).collect();
        (observed, dfs)
    };
    Ok(ColumnFits {
        effects: times_vector(values.as_ref(), &fit.effect_weights()),
        unscaled: fit.effect_error().0 / level.sqrt(),
        variances,
        known,
        dfs,
        roots: fit.roots.iter().map(|root| root * level.sqrt()).collect(),
        residuals: Mat::from_fn(rows.count(), values.nrows(), |row, at| {
            fit.residuals[(at, row)] * level.sqrt()
        }),
        retained: fit.retained,
    })
}

fn with_prior(observed: &[f64], known: &[f64], df: f64, prior_df: f64) -> Vec<f64> {
    // A variance from few rows is more often too low than too high, which the median would keep.
    let unbiased = if df > 0.0 { df / chi_square_median(df) } else { 0.0 };
    let mut excess: Vec<f64> =
        observed.iter().zip(known).map(|(own, known)| own * unbiased - known).collect();
    let between = median(&mut excess).max(LEAST_BETWEEN);
    observed
        .iter()
        .zip(known)
        .map(|(own, known)| (prior_df * (known + between) + df * own) / (prior_df + df))
        .collect()
}
