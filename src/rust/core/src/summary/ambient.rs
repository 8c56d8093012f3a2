//! Ambient RNA: transcripts of broken cells, which every droplet of a sample takes up.
//!
//! It is read from genes that a type hardly expresses and the rest of the study does. The pool is
//! the whole study's, since each sample's own would turn a change of composition into one of expression.

use super::Rates;
use super::size_factors::{TYPICAL_DISPERSION, trimmed_weights};
use crate::cells::COUNTS_PER;
use crate::numeric::dense::dot;

/// A gene is foreign to a type when the pool has this many times as much of it...
const FOREIGN_MULTIPLE: f64 = 4.0;
/// ...and at least this many counts per 10,000.
const LEAST_IN_POOL: f64 = 0.5;
const FEWEST_GENES: usize = 10;
/// The rest may be changing in the type itself, and must not pass for ambient RNA.
const KEPT_SHARE: f64 = 0.7;
/// Ambient RNA is never quite the pool, so a gene is left out if its correction exceeds this share of it.
const TRUSTED: f64 = 0.1;

pub(super) struct Ambient {
    /// By unit, how much more of the pool it holds than the average unit, as a share of its counts.
    pub excess: Vec<f64>,
    /// In counts per 10,000.
    pub pool: Vec<f64>,
}

impl Ambient {
    /// `None` when too few genes are foreign to the type.
    pub fn estimate(rates: &Rates, mean: &[f64], pool: &[f64], ordinary: &[f64]) -> Option<Self> {
        let scale = COUNTS_PER / dot(pool, ordinary);
        let pool: Vec<f64> = pool.iter().map(|counts| counts * scale).collect();
        let is_foreign =
            |&gene: &usize| pool[gene] * ordinary[gene] > LEAST_IN_POOL.max(FOREIGN_MULTIPLE * mean[gene]);
        let genes: Vec<usize> = (0..pool.len()).filter(is_foreign).collect();
        if genes.len() < FEWEST_GENES {
            return None;
        }
        // The last term keeps the pool's few most abundant genes from deciding alone.
        let count = rates.typical_count();
        let variance = |&gene: &usize| {
            let level = mean[gene] + 0.02 * pool[gene];
            level * (count + TYPICAL_DISPERSION * level) + (0.02 * pool[gene]).powi(2)
        };
        let variances: Vec<f64> = genes.iter().map(variance).collect();
        let unit_weights = rates.unit_weights();
        let mut excess = vec![0.0; rates.units()];
        for share in [1.0, KEPT_SHARE, KEPT_SHARE, KEPT_SHARE] {
            let misfits =
                rates.misfits(&genes, |gene, unit| mean[gene] + excess[unit] * (pool[gene] - mean[gene]));
            let weights =
                trimmed_weights(&misfits, &variances, share, |at| pool[genes[at]] - mean[genes[at]]);
            let shares = rates.weigh_genes(&genes, &weights);
            let average = dot(&shares, &unit_weights);
            excess = shares.into_iter().map(|share| (share - average).clamp(-0.5, 0.5)).collect();
        }
        Some(Self { excess, pool })
    }

    /// Brings every unit to the ambient RNA of the average one.
    ///
    /// A gene that is rich in the pool has the excess subtracted. The type's own genes are scaled by what it
    /// does to their mean, since subtracting would take a gene that one arm lacks below zero.
    pub fn remove_from(&self, rates: &mut Rates, mean: &[f64]) {
        let is_own = |gene: usize| self.pool[gene] < 2.0 * mean[gene];
        let parts = |gene: usize| {
            if is_own(gene) { (0.0, 1.0 - self.pool[gene] / mean[gene]) } else { (self.pool[gene], 1.0) }
        };
        let (subtracted, diluted): (Vec<f64>, Vec<f64>) = (0..mean.len()).map(parts).unzip();
        for (unit, excess) in self.excess.iter().enumerate() {
            let values = rates.values.col_as_slice_mut(unit).iter_mut().zip(subtracted.iter().zip(&diluted));
            values.for_each(|(value, (subtracted, diluted))| {
                *value = (*value - excess * subtracted) / (1.0 - excess * diluted)
            });
        }
    }

    /// The largest difference in excess between the arms, and the genes that it leaves in doubt.
    pub fn between_arms(&self, arms: &[Vec<(usize, f64)>], centre: &[f64]) -> (f64, Vec<usize>) {
        let of_arm = |arm: &Vec<(usize, f64)>| {
            arm.iter().map(|&(unit, weight)| weight * self.excess[unit]).sum::<f64>()
        };
        let excesses = || arms.iter().map(of_arm);
        let difference = excesses().fold(f64::MIN, f64::max) - excesses().fold(f64::MAX, f64::min);
        let is_doubtful = |&gene: &usize| difference * self.pool[gene] > TRUSTED * centre[gene].max(0.0);
        (difference, (0..centre.len()).filter(is_doubtful).collect())
    }
}
