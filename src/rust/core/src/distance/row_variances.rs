//! From squared residuals to row variances: the inverse of `R ∘ R`, for the residual-maker `R`,
//! in the directions that the design identifies.

use faer::Mat;

use super::debias::Regression;
use crate::Result;
use crate::numeric::dense::{Cholesky, Eigen, column, product, scale_rows, times_vector};

/// A direction is identified when its eigenvalue is above this share of the largest.
const IDENTIFIED: f64 = 0.1;

pub struct RowVariances {
    /// The inverse is `diag(diagonal) + factor' diag(scales) factor`.
    diagonal: Vec<f64>,
    factor: Mat<f64>,
    scales: Vec<f64>,
    pub identified: usize,
}

impl RowVariances {
    /// With hat matrix `H`, `R ∘ R` is `diag(1 - 2h) + H ∘ H`, whose eigenvalues lie between the
    /// least `1 - 2h` and one. So low leverages prove every direction identified, and Woodbury's
    /// identity then takes linear time.
    pub fn new(regression: &Regression) -> Result<Self> {
        let basis = regression.basis.as_ref();
        let (width, count) = basis.shape();
        let own: Vec<f64> = (0..count).map(|row| 1.0 - 2.0 * regression.leverage(row)).collect();
        if width * (width + 1) / 2 > count || own.iter().any(|&value| value <= IDENTIFIED) {
            return Self::by_eigenvectors(regression);
        }
        let pairs: Vec<(usize, usize)> = (0..width).flat_map(|a| (0..=a).map(move |b| (a, b))).collect();
        let products = Mat::from_fn(count, pairs.len(), |row, at| {
            let (a, b) = pairs[at];
            basis[(a, row)] * basis[(b, row)] * if a == b { 1.0 } else { std::f64::consts::SQRT_2 }
        });
        let diagonal: Vec<f64> = own.iter().map(|value| 1.0 / value).collect();
        let scaled = scale_rows(products.as_ref(), &diagonal);
        let mut core = product(products.transpose(), scaled.as_ref());
        (0..pairs.len()).for_each(|at| core[(at, at)] += 1.0);
        let factor = Cholesky::new(core.as_ref())?.half_solve(scaled.transpose().to_owned());
        Ok(Self { diagonal, factor, scales: vec![-1.0; pairs.len()], identified: count })
    }

    fn by_eigenvectors(regression: &Regression) -> Result<Self> {
        let mut mixing = regression.maker();
        faer::zip!(&mut mixing).for_each(|faer::unzip!(entry)| *entry *= *entry);
        let Eigen { values, vectors } = Eigen::new(mixing.as_ref())?;
        let identified = values.iter().take_while(|&&value| value > IDENTIFIED * values[0]).count();
        Ok(Self {
            diagonal: vec![0.0; values.len()],
            factor: vectors.get(.., ..identified).transpose().to_owned(),
            scales: values[..identified].iter().map(|value| 1.0 / value).collect(),
            identified,
        })
    }

    pub fn apply(&self, values: &[f64]) -> Vec<f64> {
        let along = scale_rows(product(self.factor.as_ref(), column(values)).as_ref(), &self.scales);
        let mut image = times_vector(self.factor.transpose(), along.col_as_slice(0));
        image.iter_mut().zip(&self.diagonal).zip(values).for_each(|((out, own), value)| *out += own * value);
        image
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, uniform};

    #[test]
    fn woodbury_agrees_with_the_eigenvectors() {
        let regression = Regression::new(uniform(40, 3, 1)).unwrap();
        let (quick, plain) =
            (RowVariances::new(&regression).unwrap(), RowVariances::by_eigenvectors(&regression).unwrap());
        assert_eq!((quick.factor.nrows(), quick.identified), (6, plain.identified));
        let values = uniform(40, 1, 2);
        let [found, exact] = [quick, plain].map(|own| own.apply(values.col_as_slice(0)));
        found.into_iter().zip(exact).for_each(|(found, exact)| assert_close(found, exact, 1e-10));
    }
}
