//! Keeps a few induced genes from making all the others look repressed.

use super::Rates;
use crate::numeric::dense::{select_rows, times_vector};
use crate::numeric::order::{lowest_covering, select};
use crate::numeric::{sum_to, vectorised};

const MOST_GENES: usize = 1000;
/// With fewer genes than this, those that stand still cannot be told from the rest.
const FEWEST_GENES: usize = 20;
/// The variance of a typical gene between samples, relative to its squared mean.
const TYPICAL_DISPERSION: f64 = 0.02;
const KEPT_SHARE: f64 = 0.8;

/// Each unit's trimmed, weighted mean ratio to `mean`, over the more abundant half of the genes.
/// A median would not do, since that of sparse counts depends on depth.
pub(super) fn size_factors(rates: &Rates, mean: &[f64], ordinary: &[f64]) -> Vec<f64> {
    let mut genes: Vec<usize> = (0..mean.len()).filter(|&gene| mean[gene] * ordinary[gene] > 0.0).collect();
    let wanted = MOST_GENES.min(genes.len() / 2);
    let mut factors = vec![1.0; rates.units()];
    if wanted < FEWEST_GENES {
        return factors;
    }
    // Genes that tie at the limit are all taken, whatever the rounding.
    let mut means: Vec<f64> = genes.iter().map(|&gene| mean[gene]).collect();
    let limit = select(&mut means, genes.len() - wanted).0 * (1.0 - 1e-9);
    genes.retain(|&gene| mean[gene] >= limit);

    let count = rates.typical_count();
    let variances: Vec<f64> =
        genes.iter().map(|&gene| mean[gene] * (count + TYPICAL_DISPERSION * mean[gene])).collect();
    let values = select_rows(rates.values.subcols(0, rates.units()), &genes);
    let mean: Vec<f64> = genes.iter().map(|&gene| mean[gene]).collect();
    for _ in 0..3 {
        // Each gene's squared distances from what is expected, in units of its counting noise, on average.
        let mut misfits = vec![0.0; genes.len()];
        vectorised(
            #[inline(always)]
            || {
                for (unit, factor) in factors.iter().enumerate() {
                    let weight = 1.0 / rates.counting[unit] / rates.units() as f64;
                    for ((misfit, value), mean) in
                        misfits.iter_mut().zip(values.col_as_slice(unit)).zip(&mean)
                    {
                        *misfit += weight * (value - mean * factor).powi(2);
                    }
                }
            },
        );
        let weights = trimmed_weights(&misfits, &variances, KEPT_SHARE, |at| mean[at]);
        factors =
            times_vector(values.transpose(), &weights).into_iter().map(|own| own.clamp(0.1, 10.0)).collect();
    }
    factors
}

/// The weights of a regression through the origin on `predictor`, for the `share` of genes whose
/// misfits are smallest for their variances. The other genes get zero.
fn trimmed_weights(
    misfits: &[f64],
    variances: &[f64],
    share: f64,
    predictor: impl Fn(usize) -> f64,
) -> Vec<f64> {
    let relative: Vec<f64> =
        misfits.iter().zip(variances).map(|(misfit, variance)| misfit / variance).collect();
    // The margin keeps genes that tie together, whatever the rounding.
    let limit = lowest_covering(&mut relative.clone(), share) * (1.0 + 1e-9);
    let weight = |at: usize| f64::from(relative[at] <= limit) * predictor(at) / variances[at];
    let total = sum_to(relative.len(), |at| weight(at) * predictor(at));
    (0..relative.len()).map(|at| weight(at) / total).collect()
}
