//! Random-intercept models fitted by REML, with Satterthwaite degrees of freedom.

use faer::Mat;

use super::criterion::{Effect, Parts};
use super::slices::Slices;
use super::{CrossProducts, Responses};
use crate::numeric::dense::{Eigen, times_vector};
use crate::numeric::newton::{FLAT, Quadratic, minimise};
use crate::numeric::sum_to;
use crate::parallel::Parallel;
use crate::{Error, Monitor, Result};

#[derive(Clone, Copy, Debug)]
pub struct Coefficient {
    pub estimate: f64,
    pub standard_error: f64,
    pub df: f64,
}

pub struct MixedFit {
    pub coefficients: Vec<Coefficient>,
    /// Minus twice the restricted log likelihood.
    pub criterion: f64,
}

/// The coordinates in which the optimiser works. For each random term it uses `t = log(1 + γ n)`. Here `γ` is
/// the term's variance divided by the residual variance, and `n` is its mean number of observations per
/// level.
///
/// Up to a constant, `t` is the log variance of a level's mean. The criterion of a balanced model is convex
/// in `t`, and a variance of zero is the simple bound `t = 0`.
struct Coordinates(Vec<f64>);

const LARGEST_COORDINATE: f64 = 25.0;
/// The number of responses that are fitted together when the model uses `Slices`.
const BATCH: usize = 32;

impl Coordinates {
    fn new(observations: f64, levels: impl Iterator<Item = usize>) -> Self {
        Self(levels.map(|levels| observations / levels as f64).collect())
    }

    fn at_ratio(&self, ratio: f64) -> Vec<f64> {
        self.0.iter().map(|n| (ratio * n).ln_1p().min(LARGEST_COORDINATE)).collect()
    }

    fn ratios(&self, point: &[f64]) -> Vec<f64> {
        point.iter().zip(&self.0).map(|(t, n)| t.exp_m1() / n).collect()
    }

    /// Returns `dγ/dt` for each term, which is also the second derivative.
    fn slopes(&self, point: &[f64]) -> Vec<f64> {
        point.iter().zip(&self.0).map(|(t, n)| t.exp() / n).collect()
    }

    /// Returns `determinant + g(squares)` with its derivatives in these coordinates. `g` holds the value of
    /// that function and its first two derivatives.
    fn criterion(&self, point: &[f64], Parts { determinant, squares, .. }: &Parts, g: [f64; 3]) -> Quadratic {
        let slopes = self.slopes(point);
        let gradient: Vec<f64> = (0..point.len())
            .map(|k| slopes[k] * (determinant.gradient[k] + g[1] * squares.gradient[k]))
            .collect();
        let hessian = Mat::from_fn(point.len(), point.len(), |k, l| {
            let in_ratios = determinant.hessian[(k, l)]
                + g[1] * squares.hessian[(k, l)]
                + g[2] * squares.gradient[k] * squares.gradient[l];
            slopes[k] * slopes[l] * in_ratios + if k == l { gradient[k] } else { 0.0 }
        });
        Quadratic { value: determinant.value + g[0], gradient, hessian }
    }
}

/// Fits each response that is `wanted`, and reports the fixed effects in the `tested` columns.
pub fn fit_each(
    design: &CrossProducts,
    responses: &Responses,
    wanted: impl Fn(usize) -> bool,
    tested: &[usize],
    monitor: &Monitor,
) -> Vec<Option<Result<MixedFit>>> {
    let slices = Slices::pay_off(design).then(|| Slices::new(design));
    let fit_batch = |chosen: &[usize]| -> Vec<Result<MixedFit>> {
        if let Err(error) = monitor.check() {
            return chosen.iter().map(|_| Err(error.clone())).collect();
        }
        let own: Vec<_> = chosen.iter().map(|&at| responses.get(at)).collect();
        let batch = slices.as_ref().map(|slices| slices.batch(&own));
        let fit = |at: usize| {
            let parts = |ratios: &[f64], tested: &[usize]| match &batch {
                Some(batch) => batch.parts(at, ratios, tested, monitor),
                None => Parts::new(design, &own[at], ratios, tested),
            };
            fit_mixed(design, &parts, tested, monitor)
        };
        (0..own.len()).map(fit).collect()
    };
    let chosen: Vec<usize> = (0..responses.count()).filter(|&at| wanted(at)).collect();
    let length = if slices.is_some() { BATCH } else { 1 };
    let mut fits = chosen.chunks(length).par_map(fit_batch).into_iter().flatten();
    (0..responses.count()).map(|at| wanted(at).then(|| fits.next()).flatten()).collect()
}

/// Computes the parts of one response's criterion, given the variance ratios and the tested columns.
type Evaluate<'a> = dyn Fn(&[f64], &[usize]) -> Result<Parts> + 'a;

fn fit_mixed(
    design: &CrossProducts,
    parts: &Evaluate,
    tested: &[usize],
    monitor: &Monitor,
) -> Result<MixedFit> {
    let residual_df = design.observations() - (design.means.ncols() - design.indicators()) as f64;
    let coordinates = Coordinates::new(design.observations(), design.levels());
    let evaluate = |point: &[f64], tested: &[usize]| {
        monitor.check()?;
        let parts = parts(&coordinates.ratios(point), tested)?;
        let squares = parts.squares.value;
        if residual_df < 1.0 || squares.is_nan() || squares <= 0.0 {
            return Err(Error::Degenerate("the model leaves no residual variation"));
        }
        // The residual variance is profiled out.
        let profiled = [
            residual_df * (1.0 + (std::f64::consts::TAU * squares / residual_df).ln()),
            residual_df / squares,
            -residual_df / squares.powi(2),
        ];
        Ok((coordinates.criterion(point, &parts, profiled), parts))
    };

    // An unbalanced design can have one minimum at zero and another inside, so try from both.
    let objective = |point: &[f64]| Ok(evaluate(point, &[])?.0);
    let inside = minimise(objective, coordinates.at_ratio(1.0), LARGEST_COORDINATE)?;
    let edge = minimise(objective, coordinates.at_ratio(0.0), LARGEST_COORDINATE)?;
    let (point, _) = if edge.1 < inside.1 + 1e-8 { edge } else { inside };
    let (criterion, Parts { squares, effects, .. }) = evaluate(&point, tested)?;

    // A variance at zero is not free to vary, so it adds no uncertainty.
    let free: Vec<usize> = (0..point.len()).filter(|&k| point[k] > 0.0).collect();
    let covariance = inverse_among(&criterion.hessian, &free)?;
    let slopes = coordinates.slopes(&point);
    let coefficient = |effect: &Effect| {
        let log_variance_slope = |&k: &usize| {
            slopes[k] * (effect.variance_gradient[k] / effect.variance + squares.gradient[k] / squares.value)
        };
        let gradient: Vec<f64> = free.iter().map(log_variance_slope).collect();
        let spread = times_vector(covariance.as_ref(), &gradient);
        Coefficient {
            estimate: effect.estimate,
            standard_error: (effect.variance * squares.value / residual_df).sqrt(),
            df: 1.0 / (1.0 / residual_df + sum_to(free.len(), |k| gradient[k] * spread[k])),
        }
    };
    Ok(MixedFit { coefficients: effects.iter().map(coefficient).collect(), criterion: criterion.value })
}

/// The pseudo-inverse of the given rows and columns.
fn inverse_among(matrix: &Mat<f64>, kept: &[usize]) -> Result<Mat<f64>> {
    let block = Mat::from_fn(kept.len(), kept.len(), |i, j| matrix[(kept[i], kept[j])]);
    if kept.is_empty() {
        return Ok(block);
    }
    Ok(Eigen::new(block.as_ref())?.map(|value| if value > FLAT { 1.0 / value } else { 0.0 }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cells::Expression;
    use crate::linear::{Factor, MixedModel};
    use crate::testing::{assert_close, uniform};

    #[test]
    fn a_balanced_design_is_the_t_test_on_sample_means() {
        let samples = Factor::new((0..80).map(|cell| cell / 10));
        let fixed = Mat::from_fn(80, 2, |cell, j| f64::from(j == 0 || cell >= 40));
        let (noise, shifts) = (uniform(80, 1, 1), uniform(8, 1, 2));
        let y = Mat::from_fn(80, 1, |cell, _| noise[(cell, 0)] + 3.0 * shifts[(cell / 10, 0)]);
        let (means, _) = samples.split(y.as_ref());
        let arms = Factor::new((0..8).map(|sample| sample / 4));
        let (arm_means, deviations) = arms.split(means.as_ref());

        let model = MixedModel::new(fixed.as_ref(), &[samples]);
        let responses = model.reduce(&Expression::of_matrix(&y.transpose().to_owned()));
        let mut fits = fit_each(&model.design, &responses, |_| true, &[1], &Monitor::default());
        let fit = fits.remove(0).unwrap().unwrap();
        let found = fit.coefficients[0];
        assert_close(found.estimate, arm_means[(1, 0)] - arm_means[(0, 0)], 1e-10);
        assert_close(found.standard_error, (deviations.squared_norm_l2() / 12.0).sqrt(), 1e-8);
        assert_close(found.df, 6.0, 1e-7);
    }
}
