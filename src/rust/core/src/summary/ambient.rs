//! Ambient RNA: transcripts of broken cells, which every droplet of a sample takes up.
//!
//! It reaches all of a sample's types, and biology need not. So a type's excess is read from the *other* types, in the
//! genes that they hardly express and their sample does. The type itself only says what multiple of that it holds.
//! Nothing here sees the design.

use faer::Mat;

use super::Rates;
use crate::cells::COUNTS_PER;
use crate::numeric::dense::{add_scaled, dot};
use crate::numeric::order::{ascending, median};
use crate::numeric::{sum_to, vectorised};

/// A gene is foreign to a type when the pool has this many times as much of it...
const FOREIGN_MULTIPLE: f64 = 4.0;
/// ...and at least this many counts per 10,000.
const LEAST_IN_POOL: f64 = 0.5;
const FEWEST_GENES: usize = 10;
/// A type with little RNA of its own may hold up to this many times the others' excess.
const MOST_MULTIPLE: f64 = 3.0;
/// Ambient RNA is never quite the pool. This share of it is allowed for, so that no few genes decide alone.
const MISMATCH: f64 = 0.02;

pub(super) struct Ambient {
    /// By unit, how much more of its pool it was taken to hold than the average unit, as a share of its counts.
    pub excess: Vec<f64>,
    /// Genes × units: what the correction would take away at the largest multiple that is credible.
    pub removed: Mat<f64>,
}

/// One type beside the pools of its units' samples, which are those samples' counts over all their cells.
pub struct Foreign<'a> {
    pools: &'a Mat<f64>,
    /// By unit, its column of `pools`, and what brings that to counts per 10,000.
    columns: &'a [usize],
    scales: Vec<f64>,
    weights: Vec<f64>,
    /// By gene of the data, its mean in the type and in the pools.
    mean: Vec<f64>,
    level: Vec<f64>,
    /// The foreign genes, and the least variance that each can have.
    genes: Vec<usize>,
    least: Vec<f64>,
    /// How much more of its own pool each unit shows in this type than the average unit does.
    pub shown: Vec<f64>,
}

impl<'a> Foreign<'a> {
    /// `None` when too few genes are foreign to the type.
    pub fn new(rates: &Rates, pools: &'a Mat<f64>, columns: &'a [usize]) -> Option<Self> {
        let (weights, mean) = (rates.unit_weights(), rates.mean());
        let mut level = vec![0.0; mean.len()];
        let scale = |(&at, weight): (&usize, &f64)| {
            let scale = COUNTS_PER / dot(pools.col_as_slice(at), &rates.ordinary).max(1.0);
            add_scaled(&mut level, weight * scale, pools.col_as_slice(at));
            scale
        };
        let scales: Vec<f64> = columns.iter().zip(&weights).map(scale).collect();
        let is_foreign = |&gene: &usize| {
            level[gene] * rates.ordinary[gene] > LEAST_IN_POOL.max(FOREIGN_MULTIPLE * mean[gene])
        };
        let genes: Vec<usize> = (0..mean.len()).filter(is_foreign).collect();
        let count = dot(&weights, &rates.counting[..weights.len()]);
        let least =
            |&gene: &usize| (mean[gene] + MISMATCH * level[gene]) * count + (MISMATCH * level[gene]).powi(2);
        let least = genes.iter().map(least).collect();
        (genes.len() >= FEWEST_GENES).then(|| {
            let found =
                Self { pools, columns, scales, weights, mean, level, genes, least, shown: Vec::new() };
            Self { shown: found.shown_excess(rates), ..found }
        })
    }

    /// Foreign genes × units.
    fn table(&self, value: impl Fn(usize, usize) -> f64) -> Mat<f64> {
        Mat::from_fn(self.genes.len(), self.columns.len(), |at, unit| value(self.genes[at], unit))
    }

    fn pool(&self, gene: usize, unit: usize) -> f64 {
        self.pools[(gene, self.columns[unit])] * self.scales[unit]
    }

    /// The share of its pool that the typical foreign gene has. The type cannot hold more ambient RNA than that.
    fn typical_share(&self) -> f64 {
        median(&mut self.genes.iter().map(|&gene| self.mean[gene] / self.level[gene]).collect::<Vec<_>>())
    }

    fn shown_excess(&self, rates: &Rates) -> Vec<f64> {
        // What a gene has beyond the typical share is the type's own.
        let typical = self.typical_share();
        let own = |gene: usize| (self.mean[gene] - typical * self.level[gene]).max(0.0);
        let values = self.table(|gene, unit| rates.values[(gene, unit)] - own(gene));
        let pools = self.table(|gene, unit| self.pool(gene, unit));
        let (mut misfits, mut shares) = (vec![0.0; self.genes.len()], vec![0.0; self.columns.len()]);
        for _ in 0..3 {
            // A gene that changes for reasons of its own fits badly, and so counts for little.
            let weight = |at: usize| self.level[self.genes[at]] / (self.least[at] + misfits[at]);
            let weights: Vec<f64> = (0..self.genes.len()).map(weight).collect();
            misfits.fill(0.0);
            for (unit, share) in shares.iter_mut().enumerate() {
                let (values, pool) = (values.col_as_slice(unit), pools.col_as_slice(unit));
                let reach = dot(&weights, pool);
                *share = if reach > 0.0 { dot(&weights, values) / reach } else { typical };
                for (at, misfit) in misfits.iter_mut().enumerate() {
                    *misfit += self.weights[unit] * (values[at] - *share * pool[at]).powi(2);
                }
            }
        }
        self.centred(shares)
    }

    fn centred(&self, by_unit: Vec<f64>) -> Vec<f64> {
        let average = dot(&by_unit, &self.weights);
        by_unit.into_iter().map(|value| value - average).collect()
    }

    /// Two bounded slopes over the foreign genes. The first is on the others' excess, and is near zero if they changed
    /// and this type did not. The second is on how each pool differs from the average one, which carries one type's
    /// response into the others. It is near zero if sorting changed the pools and not the ambient RNA.
    fn slopes(&self, rates: &Rates, others: &[f64]) -> [f64; 2] {
        let mut sums = vec![([0.0; 3], [[0.0; 3]; 3]); self.genes.len()];
        for (unit, &weight) in self.weights.iter().enumerate() {
            for (&gene, (sums, products)) in self.genes.iter().zip(&mut sums) {
                let pool = self.pool(gene, unit);
                let parts = [(pool - self.mean[gene]) * others[unit], pool, rates.values[(gene, unit)]];
                add_scaled(sums, weight, &parts);
                (0..3).for_each(|i| add_scaled(&mut products[i], weight * parts[i], &parts));
            }
        }
        let centred = |(sums, products): ([f64; 3], [[f64; 3]; 3])| {
            std::array::from_fn(|i| std::array::from_fn(|j| products[i][j] - sums[i] * sums[j]))
        };
        let products: Vec<[[f64; 3]; 3]> = sums.into_iter().map(centred).collect();
        let largest = others.iter().fold(0.0, |most: f64, own| most.max(own.abs()));
        let (limits, mut slopes) = ([MOST_MULTIPLE.min(0.5 / largest), self.typical_share()], [0.0; 2]);
        for _ in 0..10 {
            let mix = [-slopes[0], -slopes[1], 1.0];
            let mut total = [[0.0; 3]; 3];
            for (own, least) in products.iter().zip(&self.least) {
                let weight = 1.0 / (least + sum_to(3, |i| mix[i] * dot(&own[i], &mix)));
                (0..3).for_each(|i| add_scaled(&mut total[i], weight, &own[i]));
            }
            for (k, other) in [(0, 1), (1, 0)] {
                let slope = (total[k][2] - slopes[other] * total[k][other]) / total[k][k].max(1e-300);
                slopes[k] = slope.min(limits[k]).max(0.0);
            }
        }
        slopes
    }

    /// The most that the multiple might really be, since noisy witnesses make its estimate too small. That is 1 unless
    /// the type's own excess clearly follows theirs, and then it rises towards the limit.
    fn largest_multiple(&self, own: &[f64], others: &[f64]) -> f64 {
        let product = |a: &[f64], b: &[f64]| sum_to(a.len(), |unit| self.weights[unit] * a[unit] * b[unit]);
        let explained = product(own, others).max(0.0).powi(2) / (product(own, own) * product(others, others));
        let squared_t = explained * (own.len() as f64 - 2.0) / (1.0 - explained).max(1e-12);
        1.0 + if squared_t > 4.0 { (MOST_MULTIPLE - 1.0) * (1.0 - 4.0 / squared_t) } else { 0.0 }
    }

    /// Brings every unit to the average unit's amount of ambient RNA, and to its make-up. `others` is each unit's
    /// excess as the other types show it.
    pub fn remove_from(&self, rates: &mut Rates, others: Vec<f64>) {
        let others = self.centred(others);
        let [multiple, share] = self.slopes(rates, &others);
        let largest = self.largest_multiple(&self.shown, &others);
        let excess: Vec<f64> = others.iter().map(|own| multiple * own).collect();
        let mut removed = Mat::zeros(self.mean.len(), excess.len());
        for (unit, excess) in excess.iter().enumerate() {
            let (values, removed) = (rates.values.col_as_slice_mut(unit), removed.col_as_slice_mut(unit));
            let (of_pool, undiluted) = ((excess + share) * self.scales[unit], 1.0 / (1.0 - excess));
            let unclaimed = (largest - multiple).max(0.0) * others[unit];
            let (pool, scale) = (self.pools.col_as_slice(self.columns[unit]), self.scales[unit]);
            vectorised(
                #[inline(always)]
                || {
                    for (((value, removed), pool), level) in
                        values.iter_mut().zip(removed).zip(pool).zip(&self.level)
                    {
                        let cleaned = (*value - of_pool * pool + share * level) * undiluted;
                        *removed = *value - cleaned + unclaimed * (scale * pool - cleaned);
                        *value = cleaned;
                    }
                },
            );
        }
        rates.ambient = Some(Ambient { excess, removed });
    }
}

/// The weighted median of what several types show of one sample, or zero if none bears witness.
pub fn agreed_excess(shown: &[(f64, f64)]) -> f64 {
    let order = ascending(shown.iter().map(|own| own.0));
    let half = shown.iter().map(|own| own.1).sum::<f64>() / 2.0;
    // From each end, the first value that passes half of the weight. They differ only if the weights balance exactly.
    let middle = |order: &mut dyn Iterator<Item = &usize>| {
        let mut passed = 0.0;
        for &at in order {
            passed += shown[at].1;
            if passed >= half * (1.0 - 1e-9) {
                return shown[at].0;
            }
        }
        0.0
    };
    0.5 * (middle(&mut order.iter()) + middle(&mut order.iter().rev()))
}
