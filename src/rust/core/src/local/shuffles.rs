//! Tests all neighbourhoods at once, against shuffles of the condition among the replicates.

use faer::{Mat, MatRef};
use rayon::prelude::*;

use crate::numeric::dense::product;
use crate::numeric::sum_to;
use crate::{Monitor, Result};

const DRAWS_PER_TASK: usize = 50;
/// The overall statistic is the sum of `exp(SHARPNESS * z²)`. The clearest neighbourhoods decide it, but
/// many fairly clear ones count for more than one.
const SHARPNESS: f64 = 0.4;
/// A shuffle that repeats the real labels must tie with them, whatever the rounding.
const TIE: f64 = 1e-6;

pub struct Shuffles<'a> {
    /// Rows × neighbourhoods: what the covariates leave of the scores.
    pub residuals: MatRef<'a, f64>,
    /// Rows × draws: what the covariates leave of the tested column, at a length of one. The real one is first.
    pub tested: MatRef<'a, f64>,
    /// The residual degrees of freedom of the whole model.
    pub df: f64,
    /// The number of regions in a neighbourhood of each size, rising.
    pub sizes: &'a [usize],
    /// By region.
    pub cells: &'a [f64],
    /// A region takes the evidence of a wide neighbourhood only if each narrower one shows this share of its change.
    pub agreement: f64,
}

pub struct LocalTest {
    pub p: f64,
    /// By region: the estimated share of false calls among the cells that are at least as clear.
    pub false_share: Vec<f64>,
    /// By region: the neighbourhood that speaks for it, and that one's normal score.
    pub best: Vec<(usize, f64)>,
}

struct Draw {
    overall: f64,
    best: Vec<(usize, f64)>,
}

impl Shuffles<'_> {
    pub fn test(&self, monitor: &Monitor) -> Result<LocalTest> {
        let (rows, count) = (self.residuals.nrows(), self.tested.ncols());
        let squares = Mat::from_fn(rows, self.residuals.ncols(), |i, j| self.residuals[(i, j)].powi(2));
        let totals: Vec<f64> = (0..squares.ncols()).map(|j| squares.col_as_slice(j).iter().sum()).collect();
        let of_task = |task: usize| {
            monitor.check()?;
            let first = task * DRAWS_PER_TASK;
            let tested = self.tested.subcols(first, DRAWS_PER_TASK.min(count - first));
            let scores = self.scores(tested, squares.as_ref(), &totals);
            Ok((0..scores.ncols()).map(|draw| self.summarise(scores.col_as_slice(draw))).collect())
        };
        let tasks: Vec<Vec<Draw>> =
            (0..count.div_ceil(DRAWS_PER_TASK)).into_par_iter().map(of_task).collect::<Result<_>>()?;
        let draws: Vec<Draw> = tasks.into_iter().flatten().collect();
        let as_extreme = draws.iter().filter(|draw| draw.overall >= draws[0].overall - TIE).count();
        Ok(LocalTest {
            p: as_extreme as f64 / count as f64,
            false_share: self.false_shares(&draws),
            best: draws[0].best.clone(),
        })
    }

    /// Neighbourhoods × draws: each t statistic, as a normal score. Its variance is the larger of the
    /// pooled one and the one that weighs each row by its part in the effect, since a small arm may be noisier.
    fn scores(&self, tested: MatRef<f64>, squares: MatRef<f64>, totals: &[f64]) -> Mat<f64> {
        let rows = tested.nrows();
        let power = |k: i32| Mat::from_fn(rows, tested.ncols(), |i, draw| tested[(i, draw)].powi(k));
        let mut scores = product(self.residuals.transpose(), tested);
        let second = product(squares.transpose(), power(2).as_ref());
        let third = product(self.residuals.transpose(), power(3).as_ref());
        for draw in 0..tested.ncols() {
            let fourth = sum_to(rows, |i| tested[(i, draw)].powi(4));
            for (at, score) in scores.col_as_slice_mut(draw).iter_mut().enumerate() {
                let effect = *score;
                let weighted = second[(at, draw)] - effect * (2.0 * third[(at, draw)] - effect * fourth);
                let left = (totals[at] - effect * effect).max(rows as f64 * weighted).max(1e-3 * totals[at]);
                let squared = (self.df - 0.5) * (effect * effect / left).ln_1p();
                *score = if totals[at] > 1e-12 { squared.sqrt().copysign(effect) } else { 0.0 };
            }
        }
        scores
    }

    fn summarise(&self, scores: &[f64]) -> Draw {
        let regions = self.cells.len();
        let highest = scores.iter().fold(0.0, |most: f64, z| most.max(z * z));
        let sum: f64 = scores.iter().map(|z| (SHARPNESS * (z * z - highest)).exp()).sum();
        let best_of = |region: usize| {
            let score = |size: usize| scores[size * regions + region];
            // An even change gives a score that grows with the root of the neighbourhood's size.
            let change = |size: usize| score(size) / (self.sizes[size] as f64).sqrt();
            let is_borne_out =
                |&wide: &usize| (0..wide).all(|size| change(size) / change(wide) >= self.agreement);
            let clearer =
                |best: usize, size: usize| if score(size).abs() > score(best).abs() { size } else { best };
            let best = (1..self.sizes.len()).filter(is_borne_out).fold(0, clearer);
            (best * regions + region, score(best))
        };
        Draw { overall: SHARPNESS * highest + sum.ln(), best: (0..regions).map(best_of).collect() }
    }

    /// The cells that pass a threshold in the average draw, over those that pass it with the real labels.
    fn false_shares(&self, draws: &[Draw]) -> Vec<f64> {
        let mut thresholds: Vec<f64> = draws[0].best.iter().map(|best| best.1.abs() - TIE).collect();
        thresholds.sort_unstable_by(f64::total_cmp);
        let passed = |score: f64| thresholds.partition_point(|&threshold| threshold <= score.abs());
        let cells_passing = |draws: &[Draw]| {
            let mut cells = vec![0.0; thresholds.len() + 1];
            for draw in draws {
                draw.best.iter().zip(self.cells).for_each(|(best, own)| cells[passed(best.1)] += own);
            }
            (0..thresholds.len()).rev().for_each(|at| cells[at] += cells[at + 1]);
            cells
        };
        let (real, by_chance) = (cells_passing(&draws[..1]), cells_passing(draws));
        let mut shares = vec![1.0_f64; real.len()];
        for at in 1..shares.len() {
            shares[at] = shares[at - 1].min(by_chance[at] / draws.len() as f64 / real[at]);
        }
        draws[0].best.iter().map(|best| shares[passed(best.1)]).collect()
    }
}
