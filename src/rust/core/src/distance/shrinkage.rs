//! The prior of adaptive shrinkage (Stephens, 2017). It is a mixture of a point mass at zero and uniform
//! distributions that are centred on zero.

use std::f64::consts::{SQRT_2, TAU};

use faer::Mat;

use crate::Result;
use crate::linear::Coefficient;
use crate::numeric::dense::{Cholesky, column, product, scale_rows, times_vector};
use crate::numeric::sum_to;
use crate::numeric::tails::normal_tail;

/// The point mass counts as this many extra observations, which makes the prior conservative.
const NULL_BIAS: f64 = 9.0;

pub struct Prior {
    pub null: f64,
    /// The half-width and weight of each uniform in use, narrowest first.
    pub uniforms: Vec<(f64, f64)>,
}

impl Prior {
    /// Fits the weights of the mixture by penalised maximum likelihood.
    pub fn fit(effects: &[Coefficient]) -> Result<Self> {
        let widths = half_widths(effects);
        let mut likelihoods = Mat::zeros(effects.len() + 1, widths.len() + 1);
        for (i, effect) in effects.iter().enumerate() {
            let uniforms = widths.iter().map(|&width| uniform_likelihood(effect, width));
            let row: Vec<f64> = std::iter::once(null_likelihood(effect)).chain(uniforms).collect();
            let largest = row.iter().copied().fold(0.0, f64::max);
            row.iter().enumerate().for_each(|(k, value)| likelihoods[(i, k)] = value / largest);
        }
        likelihoods[(effects.len(), 0)] = 1.0;
        let mut counts = vec![1.0; effects.len()];
        counts.push(NULL_BIAS);

        let weights = mixture_weights(&likelihoods, &counts)?;
        let uniforms = widths.into_iter().zip(weights[1..].iter().copied());
        Ok(Self { null: weights[0], uniforms: uniforms.filter(|&(_, weight)| weight > 1e-6).collect() })
    }
}

pub fn null_likelihood(effect: &Coefficient) -> f64 {
    let z = effect.estimate / effect.standard_error;
    (-0.5 * z * z).exp() / (effect.standard_error * TAU.sqrt())
}

pub fn uniform_likelihood(effect: &Coefficient, half_width: f64) -> f64 {
    let tail = |edge: f64| normal_tail((effect.estimate.abs() - edge) / effect.standard_error);
    (tail(half_width) - tail(-half_width)) / (2.0 * half_width)
}

/// Returns the half-widths of the uniforms. They rise by factors of √2, from about a tenth of the smallest
/// standard error to twice the largest plausible effect.
fn half_widths(effects: &[Coefficient]) -> Vec<f64> {
    let errors = effects.iter().map(|effect| effect.standard_error);
    let narrowest = errors.fold(f64::INFINITY, f64::min) / 10.0;
    let excess = effects.iter().map(|e| e.estimate.powi(2) - e.standard_error.powi(2));
    let widest = match excess.fold(0.0, f64::max) {
        0.0 => 8.0 * narrowest,
        excess => 2.0 * excess.sqrt(),
    };
    let steps = ((widest / narrowest).log2() / SQRT_2.log2()).ceil().max(0.0) as i32;
    (-steps..=0).map(|step| widest * SQRT_2.powi(step)).collect()
}

/// Finds the weights `x` that maximise `Σ countᵢ log (L x)ᵢ`, where `L` is `likelihoods`. The weights are not
/// negative, and sum to one.
///
/// Neighbouring columns of `L` are nearly equal, which stalls EM, so this uses a primal-dual interior point
/// method. Subtracting `Σ count · Σ x` from the objective makes `x` sum to one by itself, so the only
/// constraint left is `x ≥ 0`.
fn mixture_weights(likelihoods: &Mat<f64>, counts: &[f64]) -> Result<Vec<f64>> {
    let size = likelihoods.ncols();
    let total: f64 = counts.iter().sum();
    let mut x = vec![1.0 / size as f64; size];
    let mut slack = vec![total; size];
    for _ in 0..200 {
        let mixed = times_vector(likelihoods.as_ref(), &x);
        let pull: Vec<f64> = counts.iter().zip(&mixed).map(|(count, m)| count / m).collect();
        let ascent = times_vector(likelihoods.transpose(), &pull);
        let gap = sum_to(size, |k| x[k] * slack[k]) / size as f64;
        let residual = sum_to(size, |k| (total - ascent[k] - slack[k]).abs());
        if gap < 1e-11 && residual < 1e-6 {
            break;
        }
        let target = (0.2 * gap).max(1e-12);
        let curvature: Vec<f64> = pull.iter().zip(&mixed).map(|(pull, m)| pull / m).collect();
        let weighted = scale_rows(likelihoods.as_ref(), &curvature);
        let mut hessian = product(likelihoods.transpose(), weighted.as_ref());
        (0..size).for_each(|k| hessian[(k, k)] = hessian[(k, k)] * (1.0 + 1e-12) + slack[k] / x[k]);
        let right: Vec<f64> = (0..size).map(|k| ascent[k] - total + target / x[k]).collect();
        let step = Cholesky::new(hessian.as_ref())?.solve(column(&right).to_owned());

        let step = step.col_as_slice(0);
        let slack_step: Vec<f64> =
            (0..size).map(|k| (target - slack[k] * step[k]) / x[k] - slack[k]).collect();
        let moves = x.iter().zip(step).chain(slack.iter().zip(&slack_step));
        let length = moves
            .filter(|(_, step)| **step < 0.0)
            .fold(1.0, |length: f64, (value, step)| length.min(-0.9 * value / step));
        for k in 0..size {
            x[k] += length * step[k];
            slack[k] += length * slack_step[k];
        }
    }
    Ok(x)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::uniform;

    #[test]
    fn weights_meet_the_conditions_for_a_maximum() {
        for seed in 0..50 {
            let raw = uniform(21, 30, seed);
            let likelihoods = Mat::from_fn(21, 30, |i, k| (6.0 * raw[(i, k)]).exp());
            let x = mixture_weights(&likelihoods, &[1.0; 21]).unwrap();
            let mixed = times_vector(likelihoods.as_ref(), &x);
            assert!((x.iter().sum::<f64>() - 1.0).abs() < 1e-7);
            for k in 0..30 {
                assert!(sum_to(21, |i| likelihoods[(i, k)] / mixed[i]) < 21.0 + 1e-5);
            }
        }
    }
}
