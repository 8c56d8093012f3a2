//! Each gene's effect, on the scale that users read.

use super::GeneFits;
use crate::numeric::tails::{t_tail, t_upper_quantile};
use crate::rows::{FoldChange, Ratio};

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
            let (gene_scale, fit, effect) = (own.gene, &own.fit, statistic * error);
            let FoldChange { estimate, low, high, error: standard_error } = if are_counts {
                let (mean, offset, factor) =
                    (gene_scale.mean, gene_scale.offset, fit.correction - self.shift);
                Ratio { mean, offset, middle: fit.middle, span: fit.span, count: fit.count, factor }
                    .read(effect, error, reach)
            } else {
                let [low, estimate, high] =
                    [-reach, 0.0, reach].map(|away| (effect + away * error) * gene_scale.unit);
                FoldChange { estimate, low, high, error: error * gene_scale.unit }
            };
            let p = 2.0 * t_tail(statistic.abs(), df);
            let [low, high, standard_error, statistic, df, p] = match self.residuals {
                Some(_) => [low, high, standard_error, statistic, df, p],
                None => [f64::NAN; 6],
            };
            Some(GeneEffect { gene, estimate, low, high, standard_error, statistic, df, p })
        };
        genes.iter().filter_map(effect).collect()
    }
}
