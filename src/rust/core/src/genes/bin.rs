//! Weighted least squares for genes that are alike in their noise.

use faer::{Mat, MatRef};

use super::scale::{Gene, Scale};
use crate::numeric::dense::{dot, times_vector};
use crate::numeric::sum_to;
use crate::rows::{Contrast, Evidence, Fit, Pooling, Refits, Shuffles, Spread, Weighting, squares_by_column};
use crate::{Monitor, Result};

/// Genes that vary more between cells vary more between samples too: as the sum of that variance and `BURST_FLOOR`,
/// to this power.
pub const BURST_POWER: f64 = 0.7;
pub const BURST_FLOOR: f64 = 0.3;

pub(super) struct Bin {
    pub genes: Vec<BinGene>,
    pub fit: Fit,
    /// Genes × rows.
    pub values: Mat<f64>,
    /// An effect has this weighted sum of the units.
    pub unit_weights: Vec<f64>,
    spread: Spread,
}

pub(super) struct BinGene {
    pub effect: f64,
    /// The part of that which corrects for a noisier arm.
    pub correction: f64,
    /// The effect's standard error, for a gene whose variance is the bin's.
    pub unscaled: f64,
    /// Midway between the two sides of the contrast, and how far apart they are for an effect of one.
    pub middle: f64,
    pub span: f64,
    /// What one count adds to a typical row, in counts per 10,000.
    pub count: f64,
    pub evidence: Evidence,
    /// What the correction for ambient RNA took from the effect, in units of `unscaled`.
    pub removed: f64,
    /// For the shuffles in which its effect is large, the squares of that and its observed variance.
    pub shuffled: Vec<[f32; 2]>,
}

impl BinGene {
    /// The variance that the correction adds, so that the 95% interval reaches from none of it to twice as much.
    pub fn doubt(&self) -> f64 {
        (self.removed / 2.0).powi(2)
    }

    pub fn expected(&self) -> f64 {
        self.evidence.sampling + self.evidence.between
    }
}

impl Bin {
    /// `observations` are those of the `genes`, on the scale.
    pub fn new(scale: &Scale, genes: &[Gene], observations: MatRef<f64>, monitor: &Monitor) -> Result<Self> {
        let Contrast { rows, class, family, .. } = scale.contrast;
        let values = rows.combine(observations);
        let average = |read: &dyn Fn(&Gene) -> f64| genes.iter().map(read).sum::<f64>() / genes.len() as f64;
        let (counting, sampling) = (average(&|gene| gene.counting), average(&|gene| gene.sampling));
        let noise: Vec<f64> = (0..rows.count())
            .map(|row| counting * scale.counting[row] + sampling * scale.sampling[row])
            .collect();

        let weighting = Weighting { groups: class, most_rounds: 3, is_robust: true, shared_df: 0.0 };
        let fit = Fit::new(rows, &values, &noise, weighting, monitor)?;
        let (weights, unscaled) = (fit.effect_weights(), fit.effect_error().0);
        let spread = Spread::new(&fit, class, family, Pooling::ByVariances);
        let of_rows = |part: &[f64]| spread.expected(&fit, part);
        let (of_counting, of_sampling) = (of_rows(&scale.counting), of_rows(&scale.sampling));
        // Even where the bin shows no variance between samples, some of its genes have one.
        let between = (1.0 - of_rows(&noise)).max(0.1);
        let burstiness = |gene: &Gene| {
            if scale.rates.are_counts { BURST_POWER * (gene.sampling + BURST_FLOOR).ln() } else { 0.0 }
        };
        let typical_burstiness = average(&burstiness);

        let mut of_units = rows.observation_weights(&weights, observations.ncols());
        of_units[scale.rates.units()..].fill(0.0);
        let unit_weights = of_units.clone();
        let reach: f64 = of_units.iter().map(|weight| weight.abs()).sum();
        of_units.iter_mut().for_each(|weight| *weight = weight.abs() / reach.max(f64::MIN_POSITIVE));
        let (middles, count) = (times_vector(observations, &of_units), dot(&of_units, &scale.rates.counting));

        // Noise between samples lowers the mean of a logarithm too, and more so in the noisier arm.
        let is_one_mean = |row: usize| matches!(rows.weights[row][..], [(at, _)] if at < scale.rates.units());
        let excess = sum_to(rows.count(), |row| {
            f64::from(is_one_mean(row)) * weights[row] * fit.dispersions[class.codes[row]]
        });
        let effects = times_vector(values.as_ref(), &weights);
        let variances = squares_by_column(&fit.residuals, &spread.weights);
        let finish = |(g, gene): (usize, &Gene)| BinGene {
            effect: effects[g] + excess * gene.curvature(),
            correction: excess * gene.curvature(),
            unscaled,
            middle: middles[g],
            span: if scale.contrast.has_many_arms || reach == 0.0 { 0.0 } else { 2.0 / reach },
            count,
            removed: 0.0,
            shuffled: Vec::new(),
            evidence: Evidence {
                observed: variances[g],
                df: spread.df,
                sampling: gene.counting * of_counting + gene.sampling * of_sampling,
                between: between * (burstiness(gene) - typical_burstiness).exp(),
            },
        };
        let genes = genes.iter().enumerate().map(finish).collect();
        Ok(Self { genes, fit, values, unit_weights, spread })
    }

    /// Only a large effect can reach the tail, so the rest are not kept.
    pub fn shuffle(&mut self, shuffles: &Shuffles) {
        let Refits { effects, variances } =
            shuffles.refit((&self.fit, &self.values), &[&self.spread.weights]);
        for draw in 0..shuffles.count() {
            let refits = effects.col_as_slice(draw).iter().zip(variances[0].col_as_slice(draw));
            for (gene, (effect, &observed)) in self.genes.iter_mut().zip(refits) {
                if effect * effect > observed + gene.expected() {
                    gene.shuffled.push([(effect * effect) as f32, observed as f32]);
                }
            }
        }
    }
}
