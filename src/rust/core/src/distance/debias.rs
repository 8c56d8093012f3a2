//! `‖β̂‖²` less an unbiased estimate of its noise, in which every row has its own variance.

use faer::{Mat, MatRef};

use super::row_variances::RowVariances;
use crate::Result;
use crate::numeric::dense::{
    add_product, inner, product, scale_rows, side_by_side, squared_row_norms, times_vector,
};
use crate::numeric::sum_to;
use crate::rows::Regression;

/// Whitened rows regressed on their design: what all contrasts share.
pub struct Residuals {
    pub regression: Regression,
    pub profiles: Mat<f64>,
    /// The diagonal of the residual-maker `R`, and `R * profiles`.
    pub retained: Vec<f64>,
    pub residuals: Mat<f64>,
    pub squares: Vec<f64>,
    pub df: f64,
    /// Each row's estimated variance.
    pub sizes: Vec<f64>,
    pub row_variances: RowVariances,
}

/// One contrast's squared distance.
pub struct Debiased {
    pub weights: Vec<f64>,
    /// `β̂`, in the profiles' coordinates.
    pub effect: Vec<f64>,
    /// What each row's squared residual contributes to `noise`.
    pub shares: Vec<f64>,
    pub raw: f64,
    pub noise: f64,
}

impl Debiased {
    pub fn squared_distance(&self) -> f64 {
        self.raw - self.noise
    }
}

impl Residuals {
    pub fn new(profiles: Mat<f64>, regression: Regression) -> Result<Self> {
        let count = profiles.nrows();
        let df = (count - regression.basis.nrows()) as f64;
        let retained: Vec<f64> = (0..count).map(|row| 1.0 - regression.leverage(row)).collect();
        let residuals = regression.residuals(profiles.clone());
        let squares = squared_row_norms(residuals.as_ref());
        let typical = squares.iter().sum::<f64>() / df;
        let size = |row: usize| (squares[row] + 1e-3 * typical) / (retained[row] + 1e-3);
        Ok(Self {
            sizes: (0..count).map(size).collect(),
            row_variances: RowVariances::new(&regression)?,
            regression,
            profiles,
            retained,
            residuals,
            squares,
            df,
        })
    }

    pub fn debias(&self, tested: usize) -> Debiased {
        let weights = self.regression.weights_of(tested);
        let effect = times_vector(self.profiles.transpose(), &weights);
        let (count, total) = (weights.len(), weights.iter().map(|w| w * w).sum::<f64>());
        let raw = effect.iter().map(|value| value * value).sum();
        if self.df == 0.0 {
            // No replicates: only the sampling of cells, which whitening scaled to one, is known.
            let shares = vec![0.0; count];
            return Debiased { weights, effect, shares, raw, noise: total };
        }

        // Start from equal variances, and depart from them only where the design can tell.
        let equal = total / self.df;
        let shortfall: Vec<f64> = (0..count).map(|i| weights[i].powi(2) - equal * self.retained[i]).collect();
        let mut shares = self.row_variances.apply(&shortfall);
        let unbiased = total / sum_to(count, |i| (equal + shares[i]) * self.retained[i]);
        shares.iter_mut().for_each(|share| *share = (equal + *share) * unbiased);
        let noise = sum_to(count, |i| shares[i] * self.squares[i]);
        Debiased { weights, effect, shares, raw, noise }
    }

    /// Row variances that explain the squared residuals.
    pub fn explaining_variances(&self) -> Vec<f64> {
        self.row_variances.apply(&self.squares)
    }

    /// `Σ (a a' - R diag(d) R)ᵢⱼ² scaleᵢ scaleⱼ`
    pub fn squared_misfit(&self, a: MatRef<f64>, d: &[f64], scale: &[f64]) -> f64 {
        // With the basis B, the misfit is `left * right' - diag(d)`.
        let basis = self.regression.basis.transpose();
        let mut e = scale_rows(basis, d);
        let middle = product(basis.transpose(), e.as_ref());
        add_product(e.as_mut(), -0.5, basis, middle.as_ref());
        let left = side_by_side(a, side_by_side(e.as_ref(), basis).as_ref());
        let right = side_by_side(a, side_by_side(basis, e.as_ref()).as_ref());
        let (count, width) = left.shape();
        if 2 * width >= count {
            let mut misfit = product(left.as_ref(), right.transpose());
            (0..count).for_each(|i| misfit[(i, i)] -= d[i]);
            return sum_to(count, |j| scale[j] * sum_to(count, |i| scale[i] * misfit[(i, j)].powi(2)));
        }
        let gram = |side: &Mat<f64>| product(side.transpose(), scale_rows(side.as_ref(), scale).as_ref());
        let diagonal = |i: usize| sum_to(width, |k| left[(i, k)] * right[(i, k)]);
        let of_d = sum_to(count, |i| scale[i].powi(2) * d[i] * (d[i] - 2.0 * diagonal(i)));
        (inner(gram(&left).as_ref(), gram(&right).as_ref()) + of_d).max(0.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, uniform};

    #[test]
    fn the_misfit_equals_its_definition_whether_narrow_or_wide() {
        let fit = Residuals::new(uniform(30, 5, 1), Regression::new(uniform(30, 3, 2)).unwrap()).unwrap();
        let (maker, d) = (fit.regression.maker(), &fit.squares);
        for a in [uniform(30, 2, 3), uniform(30, 30, 4)] {
            let misfit = &a * a.transpose() - &maker * scale_rows(maker.as_ref(), d);
            let exact = sum_to(30, |j| sum_to(30, |i| fit.sizes[i] * fit.sizes[j] * misfit[(i, j)].powi(2)));
            assert_close(fit.squared_misfit(a.as_ref(), d, &fit.sizes), exact, 1e-12);
        }
    }
}
