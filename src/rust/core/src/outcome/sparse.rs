//! A few strong features. Several times over, one feature or none explains what is left, averaged over which it is.
//! Unlike the lasso, that has no penalty to tune, and so needs no inner folds.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, Par};

use super::Split;
use crate::numeric::{fast, vectorised};
use crate::{Monitor, Result};

const EFFECTS: usize = 5;
/// The share of the outcome's variance that one feature is expected to explain.
const PRIOR_SHARE: f32 = 0.2;
const OUTCOMES_AT_ONCE: usize = 128;
/// Smaller chances would underflow, which is slow.
const LEAST_LOG_CHANCE: f32 = -30.0;

/// Takes the fit from the outcomes `left`, and adds it to the held-out `scores`. Returns the first outcome's weights.
pub(super) fn fit(
    split: &Split,
    left: &mut Mat<f64>,
    scores: &mut Mat<f64>,
    monitor: &Monitor,
) -> Result<Vec<f64>> {
    let (learned, count) = (left.nrows(), split.features.ncols());
    let features = Mat::from_fn(split.features.nrows(), count, |row, at| split.features[(row, at)] as f32);
    // Each block is as likely as another to hold the feature.
    let chance = |size: usize| std::iter::repeat_n(-((size * split.blocks.len()) as f32).ln(), size);
    let chances: Vec<f32> = split.blocks.iter().flat_map(|block| chance(block.len())).collect();
    let (mut weights, mut logs) = (vec![0.0; count], vec![0.0; count]);
    let mut space = Mat::<f32>::zeros(count, OUTCOMES_AT_ONCE.min(left.ncols()));
    for first in (0..left.ncols()).step_by(OUTCOMES_AT_ONCE) {
        monitor.check()?;
        let width = OUTCOMES_AT_ONCE.min(left.ncols() - first);
        // Each outcome gets a variance of one. The rows of held-out samples gather their scores, negated.
        let sizes: Vec<f64> = (0..width)
            .map(|at| (left.col(first + at).norm_l2() / (learned as f64).sqrt()).max(1e-300))
            .collect();
        let start = |row, at| if row < learned { (left[(row, first + at)] / sizes[at]) as f32 } else { 0.0 };
        let mut rest = Mat::from_fn(features.nrows(), width, start);
        for _ in 0..EFFECTS {
            let (x, y) = (features.subrows(0, learned).transpose(), rest.subrows(0, learned));
            matmul(space.subcols_mut(0, width), Accum::Replace, x, y, 1.0 / learned as f32, Par::Seq);
            for at in 0..width {
                let squares: f32 = rest.col_as_slice(at)[..learned].iter().map(|value| value * value).sum();
                let noise = squares / (learned * learned) as f32 + 1e-6;
                vectorised(
                    #[inline(always)]
                    || average_slopes(space.col_as_slice_mut(at), noise, &chances, &mut logs),
                );
            }
            matmul(rest.as_mut(), Accum::Add, features.as_ref(), space.subcols(0, width), -1.0, Par::Seq);
            if first == 0 {
                let steps = weights.iter_mut().zip(space.col_as_slice(0));
                steps.for_each(|(weight, &step)| *weight += f64::from(step) * sizes[0]);
            }
        }
        for (at, size) in sizes.iter().enumerate() {
            let value = |row: usize| f64::from(rest[(row, at)]) * size;
            (0..learned).for_each(|row| left[(row, first + at)] = value(row));
            (0..scores.nrows()).for_each(|row| scores[(row, first + at)] -= value(learned + row));
        }
    }
    Ok(weights)
}

/// Shrinks each slope, and multiplies it by the chance that its feature is the one.
#[inline(always)]
fn average_slopes(slopes: &mut [f32], noise: f32, chances: &[f32], logs: &mut [f32]) {
    let shrink = PRIOR_SHARE / (PRIOR_SHARE + noise);
    let (gain, cost) = (0.5 * shrink / noise, 0.5 * (noise / (PRIOR_SHARE + noise)).ln());
    for ((log, slope), chance) in logs.iter_mut().zip(&*slopes).zip(chances) {
        *log = gain * slope * slope + cost + chance;
    }
    let highest = in_lanes(logs, |a, b| if a > b { a } else { b });
    logs.iter_mut().for_each(|log| *log = fast::exp((*log - highest).max(LEAST_LOG_CHANCE)));
    let scale = shrink / (in_lanes(logs, |a, b| a + b) + (-highest).exp());
    slopes.iter_mut().zip(&*logs).for_each(|(slope, chance)| *slope *= chance * scale);
}

/// Folds from zero, in several running parts, so that no step waits for the one before it.
#[inline(always)]
fn in_lanes(values: &[f32], join: impl Fn(f32, f32) -> f32) -> f32 {
    let (runs, rest) = values.as_chunks::<16>();
    let mut lanes = [0.0; 16];
    for run in runs {
        (0..16).for_each(|lane| lanes[lane] = join(lanes[lane], run[lane]));
    }
    lanes.iter().chain(rest).fold(0.0, |all, &value| join(all, value))
}
