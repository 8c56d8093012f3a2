//! Tests all neighbourhoods at once, with the real conditions and with shuffles of them.

use faer::{Mat, MatRef};

use crate::numeric::dense::product;
use crate::numeric::{fast, order::lowest_covering, sum_to, vectorised};
use crate::parallel::Parallel;
use crate::{Monitor, Result};

const DRAWS_PER_TASK: usize = 25;
/// Each neighbourhood's variance is averaged with the median one, which has this many degrees of freedom.
/// That is little more than a floor. Neighbourhoods differ widely in their variances, and a stronger prior
/// hides a state in which the few donors of each arm agree closely.
const PRIOR_DF: f64 = 0.25;
/// Statistics this close count as tied, so that a shuffle that repeats the real labels ties with them despite
/// rounding.
pub(super) const TIE: f32 = 1e-3;
/// The overall statistic is the sum of `exp(SHARPNESS * z²)` over the neighbourhoods. The strongest ones
/// dominate it, but many moderate ones still add up.
const SHARPNESS: f32 = 0.4;

pub struct Shuffles<'a> {
    /// The columns of `unit_scores`, combined into regression rows, with the covariates regressed out.
    pub residuals: MatRef<'a, f64>,
    /// The tested column under each draw, as rows × draws. The covariates are regressed out, and each column
    /// has a length of one. The real assignment is first.
    pub tested: MatRef<'a, f64>,
    /// The residual degrees of freedom of the whole model.
    pub df: f64,
}

pub(super) struct Draw {
    pub overall: f32,
    /// For each neighbourhood, its squared normal score `z²`, with the sign of its change.
    pub evidence: Vec<f32>,
}

impl Shuffles<'_> {
    /// Computes the statistics of each draw, and returns what `keep` makes of them.
    pub(super) fn map_draws<T: Send>(
        &self,
        monitor: &Monitor,
        keep: impl Fn(Draw) -> T + Sync,
    ) -> Result<Vec<T>> {
        let (rows, count) = (self.residuals.nrows(), self.tested.ncols());
        let squares = Mat::from_fn(rows, self.residuals.ncols(), |i, j| self.residuals[(i, j)].powi(2));
        let totals: Vec<f64> = (0..squares.ncols()).map(|j| squares.col_as_slice(j).iter().sum()).collect();
        let typical = |own: &[f64]| {
            vec![lowest_covering(&mut own.to_vec(), 0.5).max(1e-6) / (self.df + 1.0); own.len()]
        };
        let priors: Vec<f64> = totals.chunks(totals.len() / 2).flat_map(typical).collect();

        monitor.expect(count);
        let of_task = |task: usize| {
            monitor.check()?;
            let first = task * DRAWS_PER_TASK;
            let tested = self.tested.subcols(first, DRAWS_PER_TASK.min(count - first));
            monitor.advance(tested.ncols());
            let power = |k: i32| Mat::from_fn(rows, tested.ncols(), |i, draw| tested[(i, draw)].powi(k));
            let effects = product(self.residuals.transpose(), tested);
            let second = product(squares.transpose(), power(2).as_ref());
            let third = product(self.residuals.transpose(), power(3).as_ref());
            let of_draw = |draw: usize| {
                let sums = [&effects, &second, &third].map(|own| own.col_as_slice(draw));
                let fourth = sum_to(rows, |i| tested[(i, draw)].powi(4));
                keep(summarise(&self.evidence(sums, fourth, &totals, &priors)))
            };
            Ok((0..tested.ncols()).map(of_draw).collect())
        };
        let tasks: Vec<Vec<T>> = (0..count.div_ceil(DRAWS_PER_TASK)).par_try_map(of_task)?;
        Ok(tasks.into_iter().flatten().collect())
    }

    /// Returns each column's t statistic, converted to a squared normal score with the sign of the effect.
    ///
    /// Two estimates of the variance are compared, and the larger is used. One pools all the rows. The other
    /// weights each row by its part in the effect, which allows for a small arm that is noisier.
    fn evidence(
        &self,
        [effects, second, third]: [&[f64]; 3],
        fourth: f64,
        totals: &[f64],
        priors: &[f64],
    ) -> Vec<f32> {
        let (rows, count) = (self.residuals.nrows() as f64, effects.len());
        let (second, third, totals, priors) =
            (&second[..count], &third[..count], &totals[..count], &priors[..count]);
        let (mut out, df) = (vec![0.0; count], (self.df + PRIOR_DF - 0.5) as f32);
        vectorised(
            #[inline(always)]
            || {
                for at in 0..count {
                    let effect = effects[at];
                    let weighted = second[at] - effect * (2.0 * third[at] - effect * fourth);
                    let left = (totals[at] - effect * effect).max(rows * weighted) + PRIOR_DF * priors[at];
                    out[at] = (df * fast::ln((1.0 + effect * effect / left) as f32)).copysign(effect as f32);
                }
            },
        );
        out
    }
}

fn summarise(columns: &[f32]) -> Draw {
    let (shares, excesses) = columns.split_at(columns.len() / 2);
    // If only its surroundings change, a neighbourhood has an excess but has not changed itself. So the
    // excess is used only where it has the same sign as the share, and is stronger.
    let clearer =
        |(&share, &excess): (&f32, &f32)| if share * excess > share * share { excess } else { share };
    let evidence: Vec<f32> = shares.iter().zip(excesses).map(clearer).collect();
    let highest = evidence.iter().fold(0.0, |most: f32, own| most.max(own.abs()));
    let terms: Vec<f32> = evidence.iter().map(|own| fast::exp(SHARPNESS * (own.abs() - highest))).collect();
    Draw { overall: SHARPNESS * highest + terms.iter().sum::<f32>().ln(), evidence }
}

/// The p-value of the first of `draws`, which are overall statistics.
///
/// A few replicates have few `arrangements`, so the share of those that are as extreme moves in wide steps. If
/// they are given, the draws are rotations, and only place the p-value within its step: by where the real
/// statistic lies among those that fall between the arrangements on either side of it. So rotations that are
/// too often or too seldom extreme do little harm, and never more than one step.
pub(super) fn p_value(draws: &[f32], arrangements: &[f32]) -> f64 {
    let real = draws[0];
    let between = |values: &[f32], low: f32, high: f32| {
        values.iter().filter(|&&value| value >= low && value < high).count() as f64
    };
    if arrangements.is_empty() {
        return between(draws, real - TIE, f32::INFINITY) / draws.len() as f64;
    }
    let each = || arrangements.iter().copied();
    let above = each().filter(|&value| value > real + TIE).fold(f32::INFINITY, f32::min);
    let below = each().filter(|&value| value < real - TIE).fold(f32::NEG_INFINITY, f32::max);
    // Where one arm lacks a state its scores tie, which halves the degrees of freedom that rotations assume.
    // The chance of a tail is then about the root of theirs.
    let place = (between(draws, real - TIE, above) / between(draws, below, above)).sqrt();
    let beaten_by = between(arrangements, above, f32::INFINITY);
    let p = (beaten_by + place * between(arrangements, real - TIE, above)) / arrangements.len() as f64;
    p.max(1.0 / draws.len() as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rotations_place_the_p_value_within_the_step_of_the_arrangements() {
        let draws = [5.0, 9.0, 6.0, 4.5, 4.2, 3.0, 2.0, 1.0, 0.5, 0.1];
        assert_eq!(p_value(&draws, &[]), 0.3);
        assert_eq!(p_value(&draws, &[5.0, 4.0, 1.0, 0.0]), 0.6_f64.sqrt() / 4.0);
        assert_eq!(p_value(&draws, &[5.0, 7.0, 4.0, 0.0]), (1.0 + 0.5_f64.sqrt()) / 4.0);
    }
}
