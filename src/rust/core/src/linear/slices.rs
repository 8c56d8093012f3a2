//! The REML criterion of many responses, when a second random term has many levels too.
//!
//! At a fixed ratio of the leading term, a rotation makes the second term's cross-products
//! diagonal. That *slice* is a model with one term fewer, in which the second term leads and so
//! costs only linear time. All responses share the slices, and interpolate between them.
//!
//! In `s = log(1 + γ n)`, for the size `n` of the largest leading level, every part of the
//! criterion is analytic within π of the real line. So on a patch of `s` of width two, each
//! Chebyshev node divides the error by 6.4, whatever the design.

use std::cell::OnceCell;
use std::f64::consts::PI;
use std::sync::OnceLock;

use faer::{Mat, MatRef};

use super::criterion::{Effect, Parts};
use super::{CrossProducts, Response};
use crate::numeric::dense::{Eigen, add_product, product, scale_rows};
use crate::numeric::newton::Quadratic;
use crate::numeric::sum_to;
use crate::parallel::Parallel;
use crate::{Monitor, Result};

const NODES: usize = 12;
/// A patch's last node is the next one's first.
const DEGREE: usize = NODES - 1;
/// Enough for any ratio that the optimiser may try.
const PATCHES: usize = 32;

/// A design's slices, each formed when it is first needed.
pub struct Slices<'a> {
    design: &'a CrossProducts,
    largest_level: f64,
    formed: Vec<OnceLock<Result<Slice>>>,
    /// By polynomial and node: from values at the nodes to Chebyshev coefficients.
    to_coefficients: [[f64; NODES]; NODES],
}

/// Responses that are carried into each slice together, by matrix products.
pub struct Batch<'a> {
    slices: &'a Slices<'a>,
    responses: &'a [Response],
    /// By patch, then by node.
    carried: Vec<OnceCell<Result<Vec<Carried<'a>>>>>,
}

type Carried<'a> = (&'a Slice, Vec<Response>);

struct Slice {
    model: CrossProducts,
    /// The leading term's share of `log|H|`, and the precision of each of its means.
    log_determinant: f64,
    precision: Vec<f64>,
    /// From sums over the second term's levels to means over the rotated ones.
    rotation: Mat<f64>,
}

impl<'a> Slices<'a> {
    /// Whether a criterion from a patch of slices is cheaper than one from the whole model.
    pub fn pay_off(design: &CrossProducts) -> bool {
        // What a small model costs before any arithmetic, in the same units.
        const OVERHEAD: usize = 30_000;
        let cost = |levels: usize, columns: usize| (levels + columns / 2) * columns * columns + OVERHEAD;
        let columns = design.means.ncols();
        design.terms.first().is_some_and(|second| {
            NODES * cost(second.len(), columns - second.len()) < cost(design.sizes.len(), columns)
        })
    }

    pub fn new(design: &'a CrossProducts) -> Self {
        let halved = |at: usize| if at.is_multiple_of(DEGREE) { 0.5 } else { 1.0 };
        let coefficient = |k: usize, node: usize| {
            2.0 / DEGREE as f64 * halved(k) * halved(node) * (k as f64 * angle(node)).cos()
        };
        Self {
            design,
            largest_level: design.sizes.iter().copied().fold(0.0, f64::max),
            formed: (0..=PATCHES * DEGREE).map(|_| OnceLock::new()).collect(),
            to_coefficients: std::array::from_fn(|k| std::array::from_fn(|node| coefficient(k, node))),
        }
    }

    pub fn batch(&'a self, responses: &'a [Response]) -> Batch<'a> {
        Batch { slices: self, responses, carried: (0..PATCHES).map(|_| OnceCell::new()).collect() }
    }

    fn slice(&self, patch: usize, node: usize) -> Result<&Slice> {
        let at = patch * DEGREE + node;
        let s = (2 * (at / DEGREE) + 1) as f64 + angle(at % DEGREE).cos();
        let slice = self.formed[at].get_or_init(|| Slice::new(self.design, s.exp_m1() / self.largest_level));
        slice.as_ref().map_err(Clone::clone)
    }

    /// The patch that holds a leading ratio, and its nodes' weights there.
    fn locate(&self, ratio: f64) -> (usize, Weights) {
        let s = (ratio * self.largest_level).ln_1p();
        let patch = ((s / 2.0) as usize).min(PATCHES - 1);
        let x = s - (2 * patch + 1) as f64;
        // Each Chebyshev polynomial, with its two derivatives.
        let mut basis = [[1.0, 0.0, 0.0]; NODES];
        basis[1] = [x, 1.0, 0.0];
        for k in 2..NODES {
            let ([value, first, second], before) = (basis[k - 1], basis[k - 2]);
            let doubled = [x * value, value + x * first, 2.0 * first + x * second];
            basis[k] = std::array::from_fn(|order| 2.0 * doubled[order] - before[order]);
        }
        let in_s =
            |order: usize, node: usize| sum_to(NODES, |k| basis[k][order] * self.to_coefficients[k][node]);
        let slope = self.largest_level / (1.0 + ratio * self.largest_level);
        let weights = Weights([
            std::array::from_fn(|node| in_s(0, node)),
            std::array::from_fn(|node| slope * in_s(1, node)),
            std::array::from_fn(|node| slope * slope * (in_s(2, node) - in_s(1, node))),
        ]);
        (patch, weights)
    }
}

/// A node lies at the cosine of this, from -1 up to 1.
fn angle(node: usize) -> f64 {
    PI * (DEGREE - node) as f64 / DEGREE as f64
}

impl Slice {
    fn new(design: &CrossProducts, ratio: f64) -> Result<Self> {
        let (precision, _, cross) = design.under_leading(ratio);
        let second = design.terms[0].len();
        let Eigen { mut values, vectors } = Eigen::new(cross.get(..second, ..second))?;
        // Under a huge ratio, directions that the leading term shares are lost in rounding.
        values.truncate(values.iter().take_while(|&&value| value > 1e-15 * design.observations()).count());
        let shares: Vec<f64> = values.iter().map(|value| 1.0 / value).collect();
        let rotation = scale_rows(vectors.get(.., ..values.len()).transpose(), &shares);

        let means = product(rotation.as_ref(), cross.get(..second, second..));
        let within = less_means(cross.get(second.., second..), means.as_ref(), &values, means.as_ref());
        let terms = design.terms[1..].iter().map(|term| term.start - second..term.end - second).collect();
        Ok(Self {
            model: CrossProducts { sizes: values, means, within, terms, has_leading: true },
            log_determinant: design.sizes.iter().map(|n| (ratio * n).ln_1p()).sum(),
            precision,
            rotation,
        })
    }

    fn carry(&self, design: &CrossProducts, responses: &[Response]) -> Vec<Response> {
        let (count, second, sizes) = (responses.len(), self.rotation.ncols(), &self.model.sizes);
        let weighted =
            Mat::from_fn(design.sizes.len(), count, |i, j| self.precision[i] * responses[j].means[(i, 0)]);
        let mut cross = Mat::from_fn(design.means.ncols(), count, |i, j| responses[j].within_cross[(i, 0)]);
        add_product(cross.as_mut(), 1.0, design.means.transpose(), weighted.as_ref());
        let means = product(self.rotation.as_ref(), cross.get(..second, ..));
        let within_cross =
            less_means(cross.get(second.., ..), self.model.means.as_ref(), sizes, means.as_ref());
        let carried = |(j, response): (usize, &Response)| Response {
            means: means.subcols(j, 1).to_owned(),
            within_cross: within_cross.subcols(j, 1).to_owned(),
            within_squares: response.within_squares + weighted.col(j).transpose() * response.means.col(0)
                - sum_to(sizes.len(), |i| sizes[i] * means[(i, j)].powi(2)),
        };
        responses.iter().enumerate().map(carried).collect()
    }
}

/// Cross-products less the part that two sets of means account for.
fn less_means(cross: MatRef<f64>, left: MatRef<f64>, sizes: &[f64], right: MatRef<f64>) -> Mat<f64> {
    let mut within = cross.to_owned();
    add_product(within.as_mut(), -1.0, scale_rows(left, sizes).transpose(), right);
    within
}

impl Batch<'_> {
    /// As `Parts::new`, for the response at the given place in the batch.
    pub fn parts(
        &self,
        response: usize,
        ratios: &[f64],
        tested: &[usize],
        monitor: &Monitor,
    ) -> Result<Parts> {
        let (slices, responses) = (self.slices, self.responses);
        let (patch, weights) = slices.locate(ratios[0]);
        let carry = |node: usize| {
            monitor.check()?;
            let slice = slices.slice(patch, node)?;
            Ok((slice, slice.carry(slices.design, responses)))
        };
        let carried = self.carried[patch].get_or_init(|| (0..NODES).par_try_map(carry));
        let at_node = |(slice, responses): &Carried| {
            let mut parts = Parts::new(&slice.model, &responses[response], &ratios[1..], tested)?;
            parts.determinant.value += slice.log_determinant;
            Ok(parts)
        };
        let nodes: Vec<Parts> =
            carried.as_ref().map_err(Clone::clone)?.iter().map(at_node).collect::<Result<_>>()?;
        Ok(Parts {
            determinant: weights.quadratic(|node| &nodes[node].determinant),
            squares: weights.quadratic(|node| &nodes[node].squares),
            effects: (0..tested.len()).map(|at| weights.effect(|node| &nodes[node].effects[at])).collect(),
        })
    }
}

/// By order of derivative in the leading ratio, then by node.
struct Weights([[f64; NODES]; 3]);

impl Weights {
    fn derivative(&self, order: usize, at: impl Fn(usize) -> f64) -> f64 {
        // Differences from one node keep a large constant from costing precision.
        let base = at(0);
        sum_to(NODES, |node| self.0[order][node] * (at(node) - base)) + if order == 0 { base } else { 0.0 }
    }

    /// In all ratios, from the nodes' values and their gradients in the later ones.
    fn gradient<'a>(&self, at: impl Fn(usize) -> (f64, &'a [f64])) -> Vec<f64> {
        let later = (0..at(0).1.len()).map(|k| self.derivative(0, |node| at(node).1[k]));
        std::iter::once(self.derivative(1, |node| at(node).0)).chain(later).collect()
    }

    fn quadratic<'a>(&self, at: impl Fn(usize) -> &'a Quadratic) -> Quadratic {
        let gradient = self.gradient(|node| (at(node).value, &at(node).gradient));
        let hessian = Mat::from_fn(gradient.len(), gradient.len(), |k, l| match (k.min(l), k.max(l)) {
            (0, 0) => self.derivative(2, |node| at(node).value),
            (0, l) => self.derivative(1, |node| at(node).gradient[l - 1]),
            (k, l) => self.derivative(0, |node| at(node).hessian[(k - 1, l - 1)]),
        });
        Quadratic { value: self.derivative(0, |node| at(node).value), gradient, hessian }
    }

    fn effect<'a>(&self, at: impl Fn(usize) -> &'a Effect) -> Effect {
        Effect {
            estimate: self.derivative(0, |node| at(node).estimate),
            variance: self.derivative(0, |node| at(node).variance),
            variance_gradient: self.gradient(|node| (at(node).variance, &at(node).variance_gradient)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cells::Expression;
    use crate::linear::{Factor, MixedModel};
    use crate::testing::{assert_close, uniform};

    #[test]
    fn slices_give_the_whole_model_s_criterion_and_effects() {
        let mut fixed = uniform(900, 3, 1);
        fixed.col_mut(0).fill(1.0);
        let labels = uniform(900, 3, 2);
        // Fourth powers make the levels very unequal in size.
        let term =
            |k: usize, levels: f64| Factor::new(labels.col(k).iter().map(|u| (u.powi(4) * levels) as usize));
        let nested = Factor::new(term(0, 60.0).codes.iter().map(|code| code / 2));
        let y = uniform(2, 900, 3);
        for second in [term(1, 40.0), nested] {
            let model = MixedModel::new(fixed.as_ref(), &[term(0, 60.0), second, term(2, 4.0)]);
            let reduced = model.reduce(&Expression::of_matrix(&y));
            let (slices, responses) = (Slices::new(&model.design), [reduced.get(0), reduced.get(1)]);
            let batch = slices.batch(&responses);
            for ratios in [[0.0, 0.0, 0.0], [1e-3, 2.0, 0.1], [0.4, 0.0, 1.0], [30.0, 0.2, 0.0]] {
                let found = batch.parts(1, &ratios, &[1], &Monitor::default()).unwrap();
                let exact = Parts::new(&model.design, &responses[1], &ratios, &[1]).unwrap();
                for (found, exact) in [(found.determinant, exact.determinant), (found.squares, exact.squares)]
                {
                    assert_close(found.value, exact.value, 1e-9);
                    (0..3).for_each(|k| assert_close(found.gradient[k], exact.gradient[k], 1e-6));
                    assert!((found.hessian - &exact.hessian).norm_max() < 1e-5 * exact.hessian.norm_max());
                }
                let (found, exact) = (&found.effects[0], &exact.effects[0]);
                assert_close(found.estimate, exact.estimate, 1e-7);
                assert_close(found.variance, exact.variance, 1e-9);
                (0..3)
                    .for_each(|k| assert_close(found.variance_gradient[k], exact.variance_gradient[k], 1e-5));
            }
        }
    }
}
