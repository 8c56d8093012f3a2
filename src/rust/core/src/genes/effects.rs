//! Each gene's effect, on the scale that users read.

use std::f64::consts::LN_2;

use super::{GeneFit, GeneFits};
use crate::numeric::tails::{t_tail, t_upper_quantile};

/// Added to both sides of a fold change, in counts, so that a gene which one arm lacks has one.
const PRIOR_COUNT: f64 = 0.125;

/// For counts the effect is a log2 fold change, and for other values a difference. Without a test, the figures after
/// `estimate` are not numbers.
pub struct GeneEffect {
    pub gene: usize,
    pub estimate: f64,
    /// The bounds of the 95% interval.
    pub low: f64,
    pub high: f64,
    pub standard_error: f64,
    pub statistic: f64,
    pub df: f64,
    pub p: f64,
}

impl GeneFits {
    /// The effects of those of `genes` that are well counted.
    pub fn effects(&self, genes: &[usize], are_counts: bool) -> Vec<GeneEffect> {
        let effect = |&gene: &usize| {
            let own = &self.genes[self.places[gene]? as usize];
            let (statistic, df) = self.statistic(own)?;
            let (error, reach) = (own.fit.unscaled * own.posterior?.variance.sqrt(), t_upper_quantile(df));
            let read = |effect: f64| {
                if are_counts {
                    fold_change(own, effect, own.fit.correction - self.shift)
                } else {
                    effect * own.gene.unit
                }
            };
            let [low, estimate, high] = [-reach, 0.0, reach].map(|away| read((statistic + away) * error));
            let (standard_error, p) = ((high - low) / (2.0 * reach), 2.0 * t_tail(statistic.abs(), df));
            let [low, high, standard_error, statistic, df, p] = match self.residuals {
                Some(_) => [low, high, standard_error, statistic, df, p],
                None => [f64::NAN; 6],
            };
            Some(GeneEffect { gene, estimate, low, high, standard_error, statistic, df, p })
        };
        genes.iter().filter_map(effect).collect()
    }
}

/// Takes both sides of the contrast back to counts per 10,000, and gives the log2 of their ratio.
/// The `corrections` in the effect are factors, and so are applied to that ratio.
fn fold_change(GeneFit { gene, fit, .. }: &GeneFit, effect: f64, corrections: f64) -> f64 {
    if fit.span == 0.0 {
        return effect / LN_2;
    }
    let side = |sign: f64| {
        gene.restore(fit.middle + 0.5 * sign * (effect - corrections) * fit.span).max(0.0)
            + PRIOR_COUNT * fit.count
    };
    (side(1.0) / side(-1.0)).log2() / fit.span + corrections / LN_2
}
