//! The scale on which genes are fitted.
//!
//! Counts per 10,000 `x` with mean `m` become `(m + c) / m * log((x + c) / (m + c))`. That is the
//! logarithm for a gene with many counts, and nearly linear for one with few, whose logarithm would
//! depend on depth. Other values are centred, and divided by their standard deviation between cells.

use faer::Mat;

use crate::Result;
use crate::numeric::dense::{add_scaled, dot};
use crate::numeric::{fast, sum_to, vectorised};
use crate::rows::{Contrast, Regression, level_at};
use crate::summary::Rates;

/// The offset `c` is this many times what one count, or one burst of them, adds in the noisier arm.
const OFFSET_COUNTS: f64 = 4.0;
/// Genes with less information than this add nothing even to a sum over many.
pub const BARELY_COUNTED: f64 = 1.0;

#[derive(Clone, Copy)]
pub(super) struct Gene {
    pub position: usize,
    pub mean: f64,
    /// One on the fitted scale is this much on the scale of the values, near their mean.
    pub unit: f64,
    pub offset: f64,
    /// What multiplies an observation's `counting` and `sampling` to give its variance on this scale.
    pub counting: f64,
    pub sampling: f64,
    /// That variance, in a typical row.
    pub noise: f64,
    /// The variance between cells, which orders genes whose noise is the same.
    pub within: f64,
    /// One over the variance that counting alone would give the standardised effect.
    pub information: f64,
}

pub(super) struct Scale<'a> {
    pub rates: &'a Rates,
    pub contrast: &'a Contrast,
    /// By row.
    pub counting: Vec<f64>,
    pub sampling: Vec<f64>,
    /// The variance of the standardised effect, if the rows' variances were `counting`, or for other values `sampling`.
    unscaled: f64,
}

impl<'a> Scale<'a> {
    pub fn new(rates: &'a Rates, contrast: &'a Contrast) -> Result<Self> {
        let rows = &contrast.rows;
        let (counting, sampling) = (rows.variances(&rates.counting), rows.variances(&rates.sampling));
        let roots: Vec<f64> =
            if rates.are_counts { &counting } else { &sampling }.iter().map(|own| own.powf(-0.5)).collect();
        let weights = Regression::new(&rows.design, &roots)?.weights;
        // A standardised effect has a total weight of one for each arm, as the difference of two groups has. So the
        // unit of a tested number cannot decide which genes count. A slope within a unit has two sides of its own.
        let own = |row: usize| if rows.replicate[row].is_some() { weights[row] * roots[row] } else { 0.0 };
        let of_rows: Vec<f64> = (0..rows.count()).map(own).collect();
        let by_observation = rows.observation_weights(&of_rows, rates.counting.len());
        let reach = sum_to(by_observation.len(), |at| {
            by_observation[at].abs() * if at < rates.units() { 1.0 } else { 2.0 }
        });
        let sides = contrast.arms.len().max(2) as f64;
        Ok(Self {
            rates,
            contrast,
            counting,
            sampling,
            unscaled: dot(&weights, &weights) * (sides / reach).powi(2),
        })
    }

    /// Those of `genes` that vary and have a few counts.
    pub fn describe(&self, genes: &[usize], centre: &[f64]) -> Vec<Gene> {
        let rates = self.rates;
        let typical = |values: &[f64]| values.len() as f64 / sum_to(values.len(), |at| 1.0 / values[at]);
        let (counting, sampling) = (typical(&self.counting), typical(&self.sampling));
        if !rates.are_counts {
            let mut between = vec![0.0; rates.genes()];
            for unit in 0..rates.units() {
                let values = rates.values.col_as_slice(unit).iter().zip(centre);
                between
                    .iter_mut()
                    .zip(values)
                    .for_each(|(sum, (value, centre))| *sum += (value - centre).powi(2));
            }
            let describe = |&position: &usize| {
                let (mean, within, detected) =
                    (centre[position], rates.within[position], rates.detected[position]);
                let variance = within.max(0.05 * between[position] / rates.units() as f64);
                // A value that is zero in most cells is as far from normal as a count.
                let information = if detected > 0.5 { f64::INFINITY } else { detected / self.unscaled };
                let share = (within / variance).max(1e-8);
                let (unit, noise) = (variance.sqrt(), share * sampling);
                let gene = Gene {
                    position,
                    mean,
                    unit,
                    offset: 0.0,
                    counting: 0.0,
                    sampling: share,
                    noise,
                    within,
                    information,
                };
                (variance > 1e-24 * mean * mean && information >= BARELY_COUNTED).then_some(gene)
            };
            return genes.iter().filter_map(describe).collect();
        }
        let of_arm = |arm: &Vec<(usize, f64)>| {
            [&rates.counting, &rates.sampling]
                .map(|noise| typical(&arm.iter().map(|&(unit, _)| noise[unit]).collect::<Vec<_>>()))
        };
        let arms: Vec<[f64; 2]> = self.contrast.arms.iter().map(of_arm).collect();
        let describe = |&position: &usize| {
            let (mean, within) = (centre[position], rates.within[position]);
            let information = mean / self.unscaled;
            (information >= BARELY_COUNTED).then(|| Gene {
                position,
                mean,
                unit: mean,
                offset: OFFSET_COUNTS
                    * arms.iter().map(|arm| arm[0] + within * mean * arm[1]).fold(0.0, f64::max),
                counting: 1.0 / mean,
                sampling: within,
                noise: counting / mean + within * sampling,
                within,
                information,
            })
        };
        genes.iter().filter_map(describe).collect()
    }

    /// Genes × observations, on this scale.
    pub fn observations(&self, genes: &[Gene]) -> Mat<f64> {
        let rates = self.rates;
        let each = |read: fn(&Gene) -> f64| genes.iter().map(read).collect::<Vec<f64>>();
        let (means, offsets, bursts) =
            (each(|gene| gene.mean), each(|gene| gene.offset), each(|gene| gene.sampling * gene.mean));
        let inverse_units = each(|gene| 1.0 / gene.unit);
        let positions: Vec<usize> = genes.iter().map(|gene| gene.position).collect();
        let mut out = Mat::zeros(genes.len(), rates.values.ncols());
        for at in 0..out.ncols() {
            let (values, out) = (rates.values.col_as_slice(at), out.col_as_slice_mut(at));
            out.iter_mut().zip(&positions).for_each(|(out, &position)| *out = values[position]);
            let count = out.len();
            let (means, offsets, bursts, inverse_units) =
                (&means[..count], &offsets[..count], &bursts[..count], &inverse_units[..count]);
            if at >= rates.units() || !rates.are_counts {
                let centred = f64::from(at < rates.units());
                (0..count).for_each(|g| out[g] = (out[g] - centred * means[g]) * inverse_units[g]);
                continue;
            }
            let (counting, sampling) = (rates.counting[at], rates.sampling[at]);
            vectorised(
                #[inline(always)]
                || {
                    for g in 0..count {
                        // Removing ambient RNA can leave a little less than nothing.
                        let (shifted, middle) =
                            ((out[g] + offsets[g]).max(0.5 * offsets[g]), means[g] + offsets[g]);
                        // Noise lowers the mean of a logarithm, and more so in a shallow sample.
                        let bias =
                            (counting + bursts[g] * sampling) * out[g].max(0.0) / (2.0 * shifted * shifted);
                        out[g] = (f64::from(fast::ln((shifted / middle) as f32)) + bias)
                            * middle
                            * inverse_units[g];
                    }
                },
            );
        }
        if rates.are_counts && self.contrast.has_many_arms {
            self.straighten(genes, &mut out);
        }
        out
    }

    /// Moves each arm to the logarithm of its mean. Otherwise two changes that multiply would look like
    /// an interaction in every gene with few counts.
    fn straighten(&self, genes: &[Gene], out: &mut Mat<f64>) {
        for arm in &self.contrast.arms {
            let mut means = vec![0.0; genes.len()];
            arm.iter().for_each(|&(unit, weight)| add_scaled(&mut means, weight, out.col_as_slice(unit)));
            for (g, (gene, &mean)) in genes.iter().zip(&means).enumerate() {
                let level = level_at(mean, gene.mean, gene.offset).max(0.0) + gene.offset / 32.0;
                let slope = (level + gene.offset) / level * gene.mean / (gene.mean + gene.offset);
                arm.iter().for_each(|&(unit, _)| {
                    out[(g, unit)] = (level / gene.mean).ln() + slope * (out[(g, unit)] - mean)
                });
            }
        }
    }
}

impl Gene {
    /// From the least noisy to the most. Ties are settled by the data, so that the genes' order cannot matter.
    pub fn by_noise(&self, other: &Self) -> std::cmp::Ordering {
        let keys = |gene: &Self| [gene.noise, gene.within, gene.mean];
        let orders = keys(self).into_iter().zip(keys(other)).map(|(a, b)| a.total_cmp(&b));
        orders.fold(std::cmp::Ordering::Equal, std::cmp::Ordering::then)
    }

    /// How far a variance of one lowers the mean on the fitted scale.
    pub fn curvature(&self) -> f64 {
        if self.offset > 0.0 { 0.5 * self.mean / (self.mean + self.offset) } else { 0.0 }
    }
}
