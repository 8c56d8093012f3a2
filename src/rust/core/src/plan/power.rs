//! The power of one type's tests in each of some planned studies.

use super::changes::Effect;
use super::noise::{Pilot, Row};
use crate::genes::{BARELY_COUNTED, PRIOR_DF, TAIL_DF, WELL_COUNTED};
use crate::numeric::evenly_spaced;
use crate::numeric::order::ascending;
use crate::numeric::tails::{chi_square_quantile, normal_tail, t_quantile_above};
use crate::{Monitor, Result};

/// The other genes add about so many degrees of freedom to a gene's variance.
const LENT_DF: f64 = 8.0;
/// Tests of counts reach this share of the precision that a pilot suggests. It was fitted on real donors.
const COUNT_EFFICIENCY: f64 = 0.75;
/// With so many residual degrees of freedom, the distance's test removes half of the noise that correlation between
/// genes adds. This too was fitted on real donors.
const DAMPING_DF: f64 = 20.0;

pub struct Study {
    pub rows: f64,
    pub df: f64,
    /// The variance of a row times this is the variance of the effect.
    pub share: f64,
    /// Its cells in each sample, as a multiple of the pilot's.
    pub fraction: f64,
    /// The chance that the true variance between samples is higher than the one to plan for.
    pub risk: f64,
}

pub struct Power {
    /// The share of the changed genes that are found. It is NaN if none changes.
    pub found: f64,
    /// The distance joins two tests, each at this level.
    pub level: f64,
    /// The power of the one that looks for a few strong genes.
    pub sparse: f64,
    /// The other sums over all genes. Its statistic is a noncentral F, with this many degrees of freedom above.
    pub df: f64,
    pub noncentrality: f64,
}

/// A two-sided t test, in the normal approximation to the noncentral t.
pub struct TTest {
    limit: f64,
    spread: f64,
}

impl TTest {
    pub fn new(df: f64, level: f64) -> Self {
        let limit = t_quantile_above(level / 2.0, df);
        Self { limit: limit * (1.0 - 0.25 / df), spread: (1.0 + limit * limit / (2.0 * df)).sqrt() }
    }

    /// For a true effect of `ratio` standard errors.
    pub fn power(&self, ratio: f64) -> f64 {
        normal_tail((self.limit - ratio) / self.spread) + normal_tail((self.limit + ratio) / self.spread)
    }
}

/// `like_plan` are the pilot's rows of the kind that the studies will have. `levels` are those of the distance and
/// of the genes.
pub fn powers(
    (pilot, like_plan): (&Pilot, &[usize]),
    effect: &Effect,
    studies: &[Study],
    levels: [f64; 2],
    monitor: &Monitor,
) -> Result<Vec<Power>> {
    const MOST_ROWS: usize = 20;
    let (changes, total) = effect.changes(pilot)?;
    let between = mean(like_plan.iter().map(|&row| pilot.rows[row].between));
    let order = ascending(like_plan.iter().map(|&row| pilot.rows[row].sampling));
    let rows: Vec<Row> =
        evenly_spaced(order.len(), MOST_ROWS).map(|at| pilot.rows[like_plan[order[at]]]).collect();
    let variance = |at: usize, fraction: f64, noise: f64| {
        let (gene, efficiency) = (&pilot.genes[at], if pilot.are_counts { COUNT_EFFICIENCY } else { 1.0 });
        let of_cells =
            |row: &Row| gene.counting / changes[at].counts * row.counting + gene.within * row.sampling;
        let precision = |row: &Row| 1.0 / (of_cells(row) / fraction + noise * between * gene.between);
        1.0 / (efficiency * mean(rows.iter().map(precision)))
    };
    // A gene's information decides whether it would be tested. For counts, it is one over the variance that counting
    // alone gives a row. Other values only need to be above zero in enough cells.
    let size = mean(rows.iter().map(|row| 1.0 / if pilot.are_counts { row.counting } else { row.sampling }));
    let information = |at: usize| match &pilot.genes[at] {
        gene if pilot.are_counts => size / gene.counting,
        gene if gene.detected > 0.5 => 1e100,
        gene => size * gene.detected,
    };
    let everyone = representatives(changes.len(), information, |_| 1.0);
    let signal = |at: usize| changes[at].size.powi(2) / variance(at, 1.0, 1.0);
    let changed = representatives(changes.len(), signal, |at| changes[at].chance);
    let are_known = changes.iter().all(|change| change.chance == 0.0 || change.chance == 1.0);
    let each_level = normal_tail(t_quantile_above(levels[0] / 2.0, TAIL_DF));

    let mut noises: Vec<(f64, f64)> = Vec::new();
    for &Study { risk, .. } in studies {
        if noises.iter().all(|own| own.0 != risk) {
            noises.push((risk, chi_square_quantile(0.5, pilot.df) / chi_square_quantile(risk, pilot.df)));
        }
    }
    let of_study = |study: &Study| {
        let noise = noises.iter().find(|own| own.0 == study.risk).expect("every risk is listed").1;
        let planned = |at: usize| information(at) * study.fraction / study.share;
        let of_changed = |&(at, weight): &(usize, f64)| Changed {
            weight,
            information: planned(at) * changes[at].counts,
            ratio: changes[at].size / (variance(at, study.fraction, noise) * study.share).sqrt(),
        };
        let genes = Genes {
            everyone: everyone.iter().map(|&(at, weight)| (planned(at), weight)).collect(),
            changed: changed.iter().map(of_changed).collect(),
            total,
            study,
        };
        let (df, noncentrality) = genes.dense_statistic(pilot.inflation);
        let (found, sparse) = (genes.share_found(levels[1]), genes.chance_of_any(each_level, are_known));
        monitor.check().map(|()| Power { found, level: each_level, sparse, df, noncentrality })
    };
    studies.iter().map(of_study).collect()
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

/// To save time, a few hundred genes stand for all those with a positive `weight`. Each comes with the total weight
/// that it stands for. The genes with the highest `key` stand only for themselves.
fn representatives(
    count: usize,
    key: impl Fn(usize) -> f64,
    weight: impl Fn(usize) -> f64,
) -> Vec<(usize, f64)> {
    const ALONE: usize = 100;
    const GROUPS: usize = 150;
    let genes: Vec<usize> = (0..count).filter(|&gene| weight(gene) > 0.0).collect();
    let others = genes.len().saturating_sub(ALONE).max(GROUPS);
    let group =
        |rank: usize| if rank <= ALONE { rank } else { ALONE + ((rank - ALONE) * GROUPS).div_ceil(others) };
    let order = ascending(genes.iter().map(|&gene| -key(gene)));
    let ranked: Vec<(usize, usize)> = (1..).zip(order).map(|(rank, at)| (group(rank), genes[at])).collect();
    let middle =
        |own: &[(usize, usize)]| (own[(own.len() - 1) / 2].1, own.iter().map(|gene| weight(gene.1)).sum());
    ranked.chunk_by(|a, b| a.0 == b.0).map(middle).collect()
}

struct Changed {
    weight: f64,
    information: f64,
    /// Its effect, in standard errors.
    ratio: f64,
}

/// The representative genes in one study.
struct Genes<'a> {
    /// The information and the weight of each.
    everyone: Vec<(f64, f64)>,
    changed: Vec<Changed>,
    /// The expected number of changed genes.
    total: f64,
    study: &'a Study,
}

impl Genes<'_> {
    fn tested(&self) -> f64 {
        self.everyone.iter().filter(|gene| gene.0 >= WELL_COUNTED).map(|gene| gene.1).sum::<f64>().max(1.0)
    }

    /// The weight of each changed gene that is tested, and its chance of a p-value under `level`.
    fn passing(&self, level: f64) -> impl Iterator<Item = (f64, f64)> {
        let test = TTest::new(self.study.df + LENT_DF, level);
        let tested = self.changed.iter().filter(|gene| gene.information >= WELL_COUNTED);
        tested.map(move |gene| (gene.weight, test.power(gene.ratio).min(1.0)))
    }

    fn expected_passing(&self, level: f64) -> f64 {
        self.passing(level).map(|(weight, chance)| weight * chance).sum()
    }

    /// Benjamini and Hochberg's threshold and the number of discoveries depend on each other, so they are iterated.
    fn share_found(&self, level: f64) -> f64 {
        const ROUNDS: usize = 8;
        let (tested, mut threshold, mut found) = (self.tested(), level, 0.0);
        for _ in 0..ROUNDS {
            found = self.expected_passing(threshold);
            let called = found + (1.0 - found / self.total).max(0.0) + threshold * tested;
            threshold = (level * called / tested).min(level);
        }
        found / self.total
    }

    /// The chance that some changed gene passes Bonferroni's limit. Which genes change may be known, or drawn.
    fn chance_of_any(&self, level: f64, are_known: bool) -> f64 {
        let level = level / self.tested();
        match are_known {
            true => {
                -self.passing(level).map(|(weight, chance)| weight * (-chance).ln_1p()).sum::<f64>().exp_m1()
            }
            false => 1.0 - (1.0 - (self.expected_passing(level) / self.total).min(1.0)).powf(self.total),
        }
    }

    /// The degrees of freedom and the noncentrality of the weighted sum of squares over all genes.
    fn dense_statistic(&self, inflation: f64) -> (f64, f64) {
        let weight_of =
            |information: f64| f64::from(information >= BARELY_COUNTED) / (1.0 + WELL_COUNTED / information);
        let sum =
            |power: i32| self.everyone.iter().map(|gene| gene.1 * weight_of(gene.0).powi(power)).sum::<f64>();
        let excess = |gene: &Changed| {
            let squared = gene.ratio * gene.ratio;
            gene.weight * weight_of(gene.information) * squared
                / (1.0 + squared / (self.study.rows + PRIOR_DF))
        };
        let inflation = 1.0 + (inflation - 1.0) * DAMPING_DF / (DAMPING_DF + self.study.df);
        let total = sum(1).max(1e-10);
        let df = (total * total / sum(2).max(1e-20) / inflation).max(1.0);
        (df, df * self.changed.iter().map(excess).sum::<f64>() / total)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::assert_close;

    #[test]
    fn representatives_keep_the_strongest_genes_and_any_smooth_sum() {
        for count in [3, 130, 5000] {
            let weight = |gene: usize| (gene % 3) as f64;
            let chosen = representatives(count, |gene| gene as f64, weight);
            let exact: f64 = (0..count).map(|gene| weight(gene) * (gene as f64).sqrt()).sum();
            assert!(chosen.len() <= 250 && chosen[0].0 >= count - 2);
            assert_close(
                chosen.iter().map(|&(gene, weight)| weight * (gene as f64).sqrt()).sum(),
                exact,
                1e-3,
            );
        }
    }
}
