//! How each gene would change in the planned study.

use super::NO_TEST;
use super::noise::{Gene, Pilot};
use super::posterior::posterior_draws;
use crate::Result;

/// A stated effect of counts applies only to genes with at least this mean count per cell.
const LEAST_CHANGED_COUNT: f64 = 0.05;

/// A size is a log2 fold change of counts, or else a difference. It is never negative.
pub enum Effect<'a> {
    /// The pilot's own, times a factor that takes out what noise added to it. That is NaN if there was no test.
    Own { trust: f64 },
    /// A size for every gene, by position.
    ByGene(&'a [f64]),
    /// So many genes change, and it is not known which.
    Some { size: f64, genes: f64 },
}

pub(super) struct Change {
    /// On the gene's own scale.
    pub size: f64,
    /// The chance that the gene is one of those that change.
    pub chance: f64,
    /// The factor by which the change multiplies its mean count.
    pub counts: f64,
}

impl Effect<'_> {
    /// The change of each of the pilot's genes, and the expected number of changed genes.
    pub(super) fn changes(&self, pilot: &Pilot) -> Result<(Vec<Change>, f64)> {
        let stated = |gene: &Gene, size: f64, chance: f64| {
            let chance = if size > 0.0 { chance } else { 0.0 };
            // The pilot is taken for the arm in which a gene is higher. This errs towards predicting less power.
            let lower = (-size).exp2();
            match pilot.are_counts {
                true => {
                    Change { size: 2.0 * (1.0 - lower) / (1.0 + lower), chance, counts: (1.0 + lower) / 2.0 }
                }
                false => Change { size: size / gene.unit, chance, counts: 1.0 },
            }
        };
        let changes: Vec<Change> = match *self {
            Self::Own { trust } if trust.is_nan() => return Err(NO_TEST),
            Self::Own { trust } => own_changes(&pilot.genes, trust),
            Self::ByGene(sizes) => {
                // A gene that this type lacks is still one to be found.
                let total = sizes.iter().filter(|&&size| size > 0.0).count() as f64;
                return Ok((
                    pilot.genes.iter().map(|gene| stated(gene, sizes[gene.position], 1.0)).collect(),
                    total,
                ));
            }
            Self::Some { size, genes } => {
                let may_change =
                    |gene: &Gene| !pilot.are_counts || gene.unit * pilot.depth >= LEAST_CHANGED_COUNT;
                let chance =
                    (genes / pilot.genes.iter().filter(|gene| may_change(gene)).count() as f64).min(1.0);
                pilot
                    .genes
                    .iter()
                    .map(|gene| stated(gene, size, chance * f64::from(may_change(gene))))
                    .collect()
            }
        };
        let total = changes.iter().map(|change| change.chance).sum();
        Ok((changes, total))
    }
}

fn own_changes(genes: &[Gene], trust: f64) -> Vec<Change> {
    const SMALLEST: f64 = 0.1;
    const STEPS: i32 = 11;
    let largest = genes.iter().map(|gene| gene.effect.abs()).fold(2.0 * SMALLEST, f64::max);
    let size = |step: i32| SMALLEST * (largest / SMALLEST).powf(f64::from(step) / f64::from(STEPS));
    let sizes: Vec<f64> = [0.0].into_iter().chain((0..=STEPS).map(size)).collect();
    // The effect may have either sign.
    let draws = posterior_draws((genes.len(), sizes.len()), 0.05, |at, candidate| {
        let [observed, ratio] = [genes[at].effect.abs(), sizes[candidate]].map(|own| own / genes[at].error);
        -(observed - ratio).powi(2) / 2.0 + (-2.0 * observed * ratio).exp().ln_1p()
    });
    let change = |size: f64| Change { size, chance: f64::from(size > 0.0), counts: 1.0 };
    draws.into_iter().map(|draw| change(sizes[draw] * trust)).collect()
}
