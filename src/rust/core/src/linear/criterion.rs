//! The two parts of the REML criterion, with their exact derivatives.
//!
//! Here `y` is the response, `X` holds the fixed effects, and `Zₖ` holds the indicators of random term `k`.
//! That term's variance divided by the residual variance is its *ratio* `γₖ`. The covariance of `y` is then
//! proportional to `H = I + Σ γₖ ZₖZₖ'`. The matrix `P = H⁻¹ - H⁻¹X (X'H⁻¹X)⁻¹ X'H⁻¹` removes the fixed
//! effects.
//!
//! The two parts are `log|H| + log|X'H⁻¹X|` and `y'Py`. Their derivatives need only `M = Z'PZ` and
//! `u = Z'Py`. The *leading* term is the one with the most levels. Its block of `M` is a diagonal matrix
//! minus one of low rank, and is never formed. So the cost is linear in that term's number of levels.

use faer::{Mat, MatRef};

use super::{CrossProducts, Response};
use crate::Result;
use crate::numeric::dense::{
    Cholesky, add_product, inner, product, scale_rows, squared_norm, squared_row_norms,
};
use crate::numeric::newton::Quadratic;
use crate::numeric::sum_to;

/// What a fit needs at one value of the variance ratios.
pub struct Parts {
    pub determinant: Quadratic,
    pub squares: Quadratic,
    pub effects: Vec<Effect>,
}

impl Parts {
    /// `tested` are the columns of the fixed effects that are wanted.
    pub fn new(
        design: &CrossProducts,
        response: &Response,
        ratios: &[f64],
        tested: &[usize],
    ) -> Result<Self> {
        let factored = Factored::new(design, ratios)?;
        let solved = factored.solve(response);
        let effects = tested.iter().map(|&column| factored.effect(&solved, column)).collect();
        Ok(Self { determinant: factored.log_determinant(), squares: solved.squares, effects })
    }
}

/// The model factored at one value of the variance ratios.
struct Factored<'a> {
    design: &'a CrossProducts,
    /// `n / (1 + γ n)` for each leading level: the precision of its mean.
    precision: Vec<f64>,
    /// `Z₁'WF`, and below it `F'WF`. `F` holds the other terms' indicators and the fixed effects, and `W` is
    /// the inverse of the leading term's part of `H`.
    leading_cross: Mat<f64>,
    cross: Mat<f64>,
    /// `√γ` for indicator columns, and one for fixed effects.
    scale: Vec<f64>,
    factor: Cholesky,
    /// `M` can be written as `Z'WZ - B'B`. These two fields hold the columns of `B` for the leading term and
    /// for the other terms.
    leading_half: Mat<f64>,
    others_half: Mat<f64>,
    /// The block of `M` between the leading term and the others, and below it the block among the others.
    leading_by_others: Mat<f64>,
    among_others: Mat<f64>,
}

/// A response solved against a factored model.
struct Solved {
    half: Mat<f64>,
    /// `y'Py`
    squares: Quadratic,
}

/// A fixed effect, with its variance in units of the residual variance.
pub struct Effect {
    pub estimate: f64,
    pub variance: f64,
    pub variance_gradient: Vec<f64>,
}

impl<'a> Factored<'a> {
    fn new(design: &'a CrossProducts, ratios: &[f64]) -> Result<Self> {
        let (precision, leading_cross, cross) = design.under_leading(ratios.first().copied().unwrap_or(0.0));
        let (columns, others) = (cross.ncols(), design.indicators());
        let mut scale = vec![1.0; columns];
        for (term, ratio) in design.terms.iter().zip(ratios.iter().skip(1)) {
            scale[term.clone()].fill(ratio.sqrt());
        }
        let penalised = Mat::from_fn(columns, columns, |i, j| {
            scale[i] * cross[(i, j)] * scale[j] + f64::from(i == j && i < others)
        });
        let factor = Cholesky::new(penalised.as_ref())?;

        let leading_half = factor.half_solve(scale_rows(leading_cross.transpose(), &scale));
        let others_half = factor.half_solve(scale_rows(cross.get(.., ..others), &scale));
        let less_overlap = |start: MatRef<f64>, half: &Mat<f64>| {
            let mut block = start.to_owned();
            add_product(block.as_mut(), -1.0, half.transpose(), others_half.as_ref());
            block
        };
        Ok(Self {
            leading_by_others: less_overlap(leading_cross.get(.., ..others), &leading_half),
            among_others: less_overlap(cross.get(..others, ..others), &others_half),
            design,
            precision,
            leading_cross,
            cross,
            scale,
            factor,
            leading_half,
            others_half,
        })
    }

    /// `log|H| + log|X'H⁻¹X|`, whose derivatives are `tr Mₖₖ` and `-‖Mₖₗ‖²`.
    fn log_determinant(&self) -> Quadratic {
        let (sizes, w) = (&self.design.sizes, &self.precision);
        let value = sum_to(w.len(), |j| (sizes[j] / w[j]).ln()) + self.factor.log_determinant();
        let low_rank_diagonal = squared_row_norms(self.leading_half.transpose());
        let gradient = self.per_term(sum_to(w.len(), |j| w[j] - low_rank_diagonal[j]), |rows| {
            rows.map(|i| self.among_others[(i, i)]).sum()
        });
        let low_rank = product(self.leading_half.as_ref(), self.leading_half.transpose());
        let leading =
            sum_to(w.len(), |j| w[j] * (w[j] - 2.0 * low_rank_diagonal[j])) + squared_norm(low_rank.as_ref());
        let hessian = self.per_pair(-leading, |block, _, _| -squared_norm(block));
        Quadratic { value, gradient, hessian }
    }

    /// Computes `y'Py`, whose first derivatives are `-‖uₖ‖²` and whose second are `2 uₖ'Mₖₗuₗ`.
    fn solve(&self, response: &Response) -> Solved {
        let mut cross = response.within_cross.clone();
        add_product(cross.as_mut(), 1.0, self.leading_cross.transpose(), response.means.as_ref());
        let half = self.factor.half_solve(scale_rows(cross.as_ref(), &self.scale));

        let mut leading = scale_rows(response.means.as_ref(), &self.precision);
        let value = response.within_squares + inner(leading.as_ref(), response.means.as_ref())
            - squared_norm(half.as_ref());
        add_product(leading.as_mut(), -1.0, self.leading_half.transpose(), half.as_ref());
        let mut others = cross.get(..self.design.indicators(), ..).to_owned();
        add_product(others.as_mut(), -1.0, self.others_half.transpose(), half.as_ref());

        let leading_norms = squared_row_norms(leading.as_ref());
        let gradient =
            self.per_term(-leading_norms.iter().sum::<f64>(), |rows| -squared_norm(others.get(rows, ..)));
        let leading_form = sum_to(leading_norms.len(), |j| self.precision[j] * leading_norms[j])
            - squared_norm(product(self.leading_half.as_ref(), leading.as_ref()).as_ref());
        let hessian = self.per_pair(2.0 * leading_form, |block, k, l| {
            let of = |term: usize| match term {
                0 => leading.as_ref(),
                _ => others.get(self.design.terms[term - 1].clone(), ..),
            };
            2.0 * inner(of(k), product(block, of(l)).as_ref())
        });
        Solved { half, squares: Quadratic { value, gradient, hessian } }
    }

    /// The coefficient of the fixed effect in `column`, for a single response.
    fn effect(&self, solved: &Solved, column: usize) -> Effect {
        let row = self.design.indicators() + column;
        let unit = Mat::from_fn(self.cross.nrows(), 1, |i, _| f64::from(i == row));
        let half = self.factor.half_solve(unit);
        let leading = product(self.leading_half.transpose(), half.as_ref());
        let others = product(self.others_half.transpose(), half.as_ref());
        Effect {
            estimate: inner(half.as_ref(), solved.half.as_ref()),
            variance: squared_norm(half.as_ref()),
            variance_gradient: self
                .per_term(squared_norm(leading.as_ref()), |rows| squared_norm(others.get(rows, ..))),
        }
    }

    fn per_term(&self, leading: f64, other: impl Fn(std::ops::Range<usize>) -> f64) -> Vec<f64> {
        let leading = self.design.has_leading.then_some(leading);
        leading.into_iter().chain(self.design.terms.iter().cloned().map(other)).collect()
    }

    /// Builds a symmetric matrix with a row and a column for each random term. Its first entry is `leading`.
    /// Every other comes from `entry`, which is given the block `Mₖₗ`, `k` and `l`.
    fn per_pair(&self, leading: f64, entry: impl Fn(MatRef<f64>, usize, usize) -> f64) -> Mat<f64> {
        let count = self.design.levels().count();
        let range = |term: usize| self.design.terms[term - 1].clone();
        let mut matrix = Mat::zeros(count, count);
        for l in 0..count {
            for k in 0..=l {
                let value = match (k, l) {
                    (0, 0) => leading,
                    (0, _) => entry(self.leading_by_others.get(.., range(l)), k, l),
                    _ => entry(self.among_others.get(range(k), range(l)), k, l),
                };
                (matrix[(k, l)], matrix[(l, k)]) = (value, value);
            }
        }
        matrix
    }
}

#[cfg(test)]
mod tests {
    use faer::linalg::solvers::DenseSolveCore;

    use super::*;
    use crate::cells::Expression;
    use crate::linear::{Factor, MixedModel};
    use crate::testing::{assert_close, uniform};

    const RATIOS: [f64; 3] = [0.4, 1.7, 0.05];

    /// Three crossed terms, in order of size, and a covariate.
    fn model() -> (Mat<f64>, Vec<Factor>, Mat<f64>) {
        let mut fixed = uniform(60, 3, 1);
        fixed.col_mut(0).fill(1.0);
        let labels = uniform(60, 3, 2);
        let term = |(k, levels): (usize, f64)| {
            Factor::new(labels.col(k).iter().map(|u| ((u + 1.0) / 2.0 * levels) as usize))
        };
        let random = [9.0, 5.0, 3.0].into_iter().enumerate().map(term).collect();
        (fixed, random, uniform(60, 1, 3))
    }

    fn parts(ratios: &[f64]) -> [Quadratic; 2] {
        let (fixed, random, y) = model();
        let model = MixedModel::new(fixed.as_ref(), &random);
        let response = model.reduce(&Expression::of_matrix(&y.transpose().to_owned())).get(0);
        let factored = Factored::new(&model.design, ratios).unwrap();
        [factored.log_determinant(), factored.solve(&response).squares]
    }

    #[test]
    fn values_equal_the_dense_definition() {
        let (x, random, y) = model();
        let mut h = Mat::<f64>::identity(60, 60);
        for (term, ratio) in random.iter().zip(RATIOS) {
            h += faer::Scale(ratio) * term.indicators() * term.indicators().transpose();
        }
        let inverse = h.partial_piv_lu().inverse();
        let information = x.transpose() * &inverse * &x;
        let fitted = &inverse * &x * information.partial_piv_lu().inverse() * x.transpose();
        let squares = y.transpose() * (&inverse - fitted * &inverse) * &y;

        let [determinant, found] = parts(&RATIOS);
        assert_close(determinant.value, (h.determinant() * information.determinant()).ln(), 1e-10);
        assert_close(found.value, squares[(0, 0)], 1e-10);
    }

    #[test]
    fn derivatives_match_finite_differences() {
        for (part, here) in parts(&RATIOS).iter().enumerate() {
            for k in 0..3 {
                let [up, down] = [1e-6, -1e-6].map(|step| {
                    let mut ratios = RATIOS;
                    ratios[k] += step;
                    parts(&ratios).into_iter().nth(part).unwrap()
                });
                assert_close(here.gradient[k], (up.value - down.value) / 2e-6, 1e-5);
                for l in 0..3 {
                    let slope = (up.gradient[l] - down.gradient[l]) / 2e-6;
                    assert_close(here.hessian[(k, l)], slope, 1e-4);
                }
            }
        }
    }
}
