//! Measures the noise of one type's genes in the pilot.

use faer::Mat;

use super::NO_TEST;
use super::posterior::posterior_draws;
use crate::genes::{BURST_FLOOR, BURST_POWER, PRIOR_DF};
use crate::numeric::dense::{dot, outer, squared_norm};
use crate::numeric::order::{median, quantile};
use crate::numeric::sum_to;
use crate::rows::{Contrast, Noise, fit_columns};
use crate::summary::Rates;
use crate::{Monitor, Result};

/// In a row, a gene has the variance `counting * row.counting + within * row.sampling + between * row.between`.
pub(super) struct Gene {
    pub position: usize,
    /// The scale on which it is measured.
    pub unit: f64,
    /// The share of the cells in which it is not zero.
    pub detected: f64,
    pub counting: f64,
    pub within: f64,
    pub between: f64,
    /// The pilot's effect, and its standard error.
    pub effect: f64,
    pub error: f64,
}

#[derive(Clone, Copy)]
pub(super) struct Row {
    pub counting: f64,
    pub sampling: f64,
    pub between: f64,
}

pub struct Pilot {
    pub(super) are_counts: bool,
    pub(super) genes: Vec<Gene>,
    pub(super) rows: Vec<Row>,
    /// A gene's mean count per cell is its unit times this.
    pub(super) depth: f64,
    /// The factor by which correlation between genes raises the variance of a sum of squares over them.
    pub(super) inflation: f64,
    /// The degrees of freedom with which all the genes together show the variance between samples.
    pub(super) df: f64,
}

impl Pilot {
    /// Measures those of the `wanted` genes that vary.
    pub fn new(rates: &Rates, contrast: &Contrast, wanted: &[usize], monitor: &Monitor) -> Result<Self> {
        let mut genes = varying_genes(rates, wanted);
        if genes.is_empty() {
            return Err(NO_TEST);
        }
        let [counting, sampling] = [&rates.counting, &rates.sampling].map(|own| contrast.rows.variances(own));
        let between = &contrast.rows.between;
        let row = |at: usize| Row { counting: counting[at], sampling: sampling[at], between: between[at] };

        let each = |field: fn(&Gene) -> f64| genes.iter().map(field).collect::<Vec<_>>();
        let usual_counting = quantile(&mut each(|gene| gene.counting), 0.1, |value| value);
        let usual_within = median(&mut each(|gene| gene.within));
        let usual = |(counting, sampling): (&f64, &f64)| usual_counting * counting + usual_within * sampling;
        let by_observation: Vec<f64> = rates.counting.iter().zip(&rates.sampling).map(usual).collect();
        let value = |at: usize, unit: usize| rates.values[(genes[at].position, unit)] / genes[at].unit;
        let values = Mat::from_fn(genes.len(), by_observation.len(), value);
        let noise = Noise { by_observation: &by_observation, by_column: &vec![1.0; genes.len()] };
        let mut fit = fit_columns(contrast, values.transpose(), noise, (0.0, false), monitor)?;

        let df: f64 = fit.retained.iter().sum();
        let weights: Vec<f64> =
            fit.retained.iter().zip(&fit.roots).map(|(own, root)| own * root * root).collect();
        let [of_counting, of_sampling, of_between] =
            [&counting, &sampling, between].map(|own| dot(&weights, own) / df);
        let known: Vec<f64> =
            genes.iter().map(|gene| gene.counting * of_counting + gene.within * of_sampling).collect();
        let observed: Vec<f64> =
            (0..genes.len()).map(|at| squared_norm(fit.residuals.subcols(at, 1)) / df).collect();
        // Genes that vary more between cells vary more between samples too.
        let scales = each(|gene| (gene.within + BURST_FLOOR).powf(BURST_POWER));
        let multiples: Vec<f64> = [0.0].into_iter().chain((-10..=6).map(|power| 2f64.powi(power))).collect();
        let expected =
            |at: usize, candidate: usize| known[at] + scales[at] * multiples[candidate] * of_between;
        let draws = posterior_draws((genes.len(), multiples.len()), 0.0, |at, candidate| {
            -df / 2.0 * (expected(at, candidate).ln() + observed[at] / expected(at, candidate))
        });
        for (at, (gene, draw)) in genes.iter_mut().zip(draws).enumerate() {
            let spread = expected(at, draw).sqrt();
            (gene.between, gene.effect) = (scales[at] * multiples[draw], fit.effects[at]);
            gene.error = fit.unscaled * spread;
            fit.residuals.col_as_slice_mut(at).iter_mut().for_each(|residual| *residual /= spread);
        }
        monitor.check()?;
        let inflation = variance_inflation(fit.residuals, df.round());
        Ok(Self {
            are_counts: rates.are_counts,
            rows: (0..between.len()).map(row).collect(),
            depth: rates.counting.iter().map(|own| own.recip()).sum::<f64>()
                / rates.cells.iter().sum::<f64>(),
            inflation,
            // Genes that move together show the variance between samples no better than one does.
            df: df.round() * (genes.len() as f64 / inflation).max(1.0),
            genes,
        })
    }
}

/// The genes' fields that need no fit. The others are zero.
fn varying_genes(rates: &Rates, wanted: &[usize]) -> Vec<Gene> {
    let means = rates.mean();
    let gene = |&position: &usize| {
        let (mean, within, detected) = (means[position], rates.within[position], rates.detected[position]);
        let (unit, counting, within) =
            if rates.are_counts { (mean, mean.recip(), within) } else { (within.sqrt(), 0.0, 1.0) };
        let gene = Gene { position, unit, detected, counting, within, between: 0.0, effect: 0.0, error: 0.0 };
        (unit > 0.0 && (detected > 0.0 || !rates.are_counts)).then_some(gene)
    };
    wanted.iter().filter_map(gene).collect()
}

/// From standardised residuals, as rows × genes. The more correlated the genes, the more unequal are the variances
/// of their principal components.
fn variance_inflation(mut residuals: Mat<f64>, df: f64) -> f64 {
    let (rows, genes) = residuals.shape();
    for gene in 0..genes {
        let own = residuals.col_as_slice_mut(gene);
        let scale = ((df + PRIOR_DF) / (PRIOR_DF + dot(own, own))).sqrt();
        own.iter_mut().for_each(|residual| *residual *= scale);
    }
    // Both products have the same eigenvalues, so the smaller serves.
    let products = outer(if rows <= genes { residuals.as_ref() } else { residuals.transpose() });
    let mean = sum_to(products.nrows(), |at| products[(at, at)]) / df;
    let unevenness = squared_norm(products.as_ref()) / (mean * mean) - df;
    (genes as f64 * unevenness / ((df - 1.0) * (df + 2.0))).max(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, uniform};

    #[test]
    fn genes_that_each_come_ten_times_inflate_the_variance_tenfold() {
        let raw = uniform(60, 100, 1);
        let inflation = |copies: usize| {
            variance_inflation(
                Mat::from_fn(60, 100 * copies, |row, at| 3f64.sqrt() * raw[(row, at % 100)]),
                60.0,
            )
        };
        assert_close(inflation(1), 1.0, 0.15);
        assert_close(inflation(10), 10.0, 0.15);
    }
}
