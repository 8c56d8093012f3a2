//! From a type's sums to its expression in each observation.

use faer::Mat;

use super::Summary;
use super::ambient::Ambient;
use super::size_factors::size_factors;
use crate::cells::{COUNTS_PER, dominant_share};
use crate::numeric::dense::{add_scaled, dot};
use crate::numeric::{sum_to, vectorised};
use crate::rows::Contrast;
use crate::{Error, Result};

/// How the samples of a summary make up observations. Units come first, and then slopes.
pub struct Observations {
    /// The samples of each unit.
    pub samples: Vec<Vec<usize>>,
    /// By unit, a number that its cells have in all the types.
    pub shared: Vec<usize>,
    /// By unit.
    pub cells: Vec<f64>,
    /// By observation, the number of counts (or of cells, for other values) that its precision equals.
    pub size: Vec<f64>,
    /// By observation, the share of the variance between cells that it has: for a mean, about one over its cells.
    pub sampling: Vec<f64>,
}

/// What the whole study says about counts.
pub struct Background {
    /// Genes that count towards no depth, such as the mitochondrial ones.
    pub set_aside: Vec<usize>,
    pub removes_ambient: bool,
    /// Whether to scale the units so that most genes agree between them.
    pub with_size_factors: bool,
}

/// The sampling of cells gives gene `g` the variance `within[g] * sampling[o]` in observation `o`.
/// For counts, `within` is relative to the squared mean, and counting adds `mean * counting[o]`.
pub struct Rates {
    pub are_counts: bool,
    /// Genes × observations: counts per 10,000, or mean values.
    pub values: Mat<f64>,
    pub cells: Vec<f64>,
    pub counting: Vec<f64>,
    pub sampling: Vec<f64>,
    pub within: Vec<f64>,
    /// By gene, the share of cells in which it is not zero.
    pub detected: Vec<f64>,
    /// By gene, one if it counts towards the depth, and otherwise zero. It is empty for other values than counts.
    pub(super) ordinary: Vec<f64>,
    pub(super) ambient: Option<Ambient>,
}

impl Rates {
    /// The rates before ambient RNA is removed, and before size factors.
    pub fn new(summary: &Summary, observations: &Observations, background: &Background) -> Result<Self> {
        let (genes, units) = (summary.genes(), observations.cells.len());
        if !summary.squares.iter().sum::<f64>().is_finite() {
            return Err(Error::Degenerate("expression is too large to square"));
        }
        let cells: f64 = observations.cells.iter().sum();
        let mut rates = Self {
            are_counts: summary.are_counts,
            values: Mat::zeros(genes, observations.size.len()),
            cells: observations.cells.clone(),
            counting: vec![0.0; observations.size.len()],
            sampling: observations.sampling.clone(),
            within: summary.squares.to_vec(),
            detected: summary.detected.iter().map(|detected| detected / cells).collect(),
            ordinary: Vec::new(),
            ambient: None,
        };
        // Every sum over the units is taken while a unit's values are in the processor's cache.
        let (weights, total) = (rates.unit_weights(), observations.size[..units].iter().sum::<f64>());
        let [mut mean, mut shares, mut poisson] = [(); 3].map(|()| vec![0.0; genes]);
        vectorised(
            #[inline(always)]
            || {
                for (at, &size) in observations.size.iter().enumerate() {
                    let own = rates.values.col_as_slice_mut(at);
                    if at < units {
                        for &sample in &observations.samples[at] {
                            summary.sums.part(sample * genes..(sample + 1) * genes).add_to(own, 1.0 / size);
                        }
                        add_scaled(&mut mean, weights[at], own);
                        add_scaled(&mut shares, size / total, own);
                        add_scaled(&mut poisson, observations.cells[at] - 1.0, own);
                    } else {
                        own.copy_from_slice(&summary.slopes[(at - units) * genes..][..genes]);
                    }
                    // What the observations explain leaves the variation between cells.
                    rates
                        .within
                        .iter_mut()
                        .zip(&*own)
                        .for_each(|(left, value)| *left -= size * value * value);
                }
            },
        );
        if summary.are_counts {
            for ((within, share), poisson) in rates.within.iter_mut().zip(shares).zip(poisson) {
                *within =
                    if share > 0.0 { (*within - poisson).max(0.0) / (share * share * total) } else { 0.0 };
            }
            rates.normalise(mean, &observations.size, background)?;
        } else {
            let df = (cells - observations.size.len() as f64).max(1.0);
            let rounding = summary.squares.iter().map(|squares| 1e-13 * squares);
            rates
                .within
                .iter_mut()
                .zip(rounding)
                .for_each(|(left, least)| *left = if *left > least { *left / df } else { 0.0 });
        }
        Ok(rates)
    }

    pub fn genes(&self) -> usize {
        self.values.nrows()
    }

    pub fn units(&self) -> usize {
        self.cells.len()
    }

    /// Each observation's values.
    pub fn columns(&self) -> Vec<&[f64]> {
        (0..self.values.ncols()).map(|at| self.values.col_as_slice(at)).collect()
    }

    /// Each gene's mean over the units.
    pub fn mean(&self) -> Vec<f64> {
        self.combine(self.unit_weights().into_iter().enumerate())
    }

    /// A weighted sum of observations.
    pub fn combine(&self, weights: impl Iterator<Item = (usize, f64)>) -> Vec<f64> {
        let mut sums = vec![0.0; self.genes()];
        vectorised(
            #[inline(always)]
            || {
                for (at, weight) in weights {
                    add_scaled(&mut sums, weight, self.values.col_as_slice(at));
                }
            },
        );
        sums
    }

    /// Each gene's mean, midway between the arms, so that neither their cells nor their samples count in it.
    pub fn centre(&self, contrast: &Contrast) -> Vec<f64> {
        let arms = contrast.arms.len() as f64;
        self.combine(contrast.arms.iter().flatten().map(|&(unit, weight)| (unit, weight / arms)))
    }

    /// The share of counts by which the arms' ambient RNA differed. `None` if it was not removed.
    pub fn ambient_difference(&self, contrast: &Contrast) -> Option<f64> {
        let excess = &self.ambient.as_ref()?.excess;
        let of_arm =
            |arm: &Vec<(usize, f64)>| arm.iter().map(|&(unit, weight)| weight * excess[unit]).sum::<f64>();
        let excesses = || contrast.arms.iter().map(of_arm);
        Some(excesses().fold(f64::MIN, f64::max) - excesses().fold(f64::MAX, f64::min))
    }

    /// Each unit's excess of ambient RNA over the average unit's, as a share of its counts.
    pub fn ambient_excess(&self) -> Option<&[f64]> {
        self.ambient.as_ref().map(|ambient| &ambient.excess[..])
    }

    /// What removing ambient RNA took from some genes, in a weighted sum of the units. Each group of genes has its own
    /// weights. It is empty if nothing was removed.
    pub fn removed(&self, groups: Vec<(&[usize], &Vec<f64>)>) -> Vec<f64> {
        let Some(Ambient { removed, .. }) = &self.ambient else { return Vec::new() };
        let mut sums: Vec<Vec<f64>> = groups.iter().map(|own| vec![0.0; own.0.len()]).collect();
        for unit in 0..self.units() {
            let own = removed.col_as_slice(unit);
            for (sums, (genes, weights)) in sums.iter_mut().zip(&groups) {
                let weight = weights[unit];
                sums.iter_mut().zip(*genes).for_each(|(sum, &gene)| *sum += weight * own[gene]);
            }
        }
        sums.concat()
    }

    /// Scales the units of counts so that most genes agree between them.
    pub fn apply_size_factors(&mut self) {
        for (unit, factor) in size_factors(self, &self.mean(), &self.ordinary).into_iter().enumerate() {
            self.rescale(unit, 1.0 / factor);
        }
    }

    /// Weights that add up to one, and are nearly equal for units of more than a few cells.
    pub(super) fn unit_weights(&self) -> Vec<f64> {
        let weight = |unit: usize| self.cells[unit] / (self.cells[unit] + 10.0);
        let total = sum_to(self.units(), weight);
        (0..self.units()).map(|unit| weight(unit) / total).collect()
    }

    /// From shares of all counts, with this `mean`, to counts per 10,000 of the ordinary genes.
    fn normalise(&mut self, mean: Vec<f64>, depths: &[f64], background: &Background) -> Result<()> {
        let (units, mut ordinary) = (self.units(), mean.clone());
        background.set_aside.iter().for_each(|&gene| ordinary[gene] = 0.0);
        let limit = ordinary.iter().sum::<f64>() * dominant_share(self.genes());
        ordinary.iter_mut().for_each(|share| *share = f64::from(*share <= limit));
        background.set_aside.iter().for_each(|&gene| ordinary[gene] = 0.0);

        let typical = dot(&mean, &ordinary);
        if typical <= 0.0 {
            return Err(Error::Degenerate("only mitochondrial or dominant genes have counts"));
        }
        let mut mean = None;
        for (at, &depth) in depths.iter().enumerate() {
            let own = dot(self.values.col_as_slice(at), &ordinary);
            // A unit with no ordinary counts is given one, which leaves it next to no weight.
            let share = if at < units { own.max(typical.min(1.0 / depth)) } else { typical };
            self.counting[at] = 1.0 / depth;
            self.rescale(at, COUNTS_PER / share);
            if at >= units {
                let mean = mean.get_or_insert_with(|| self.mean());
                add_scaled(self.values.col_as_slice_mut(at), -own / typical, mean);
            }
        }
        self.ordinary = ordinary;
        Ok(())
    }

    fn rescale(&mut self, observation: usize, factor: f64) {
        self.values.col_as_slice_mut(observation).iter_mut().for_each(|value| *value *= factor);
        self.counting[observation] *= factor;
    }

    /// The counts per 10,000 that one count makes in a typical unit.
    pub(super) fn typical_count(&self) -> f64 {
        self.units() as f64 / sum_to(self.units(), |unit| 1.0 / self.counting[unit])
    }
}
