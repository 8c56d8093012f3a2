use faer::Mat;

use crate::Result;
use crate::numeric::dense::{Cholesky, add_product, product};
use crate::numeric::sum_to;

/// Least squares on a design of full rank.
pub struct Regression {
    /// Coefficients × rows: each coefficient as a weighted sum of the rows.
    pub weights: Mat<f64>,
    /// Coefficients × rows: an orthonormal basis of the design.
    pub basis: Mat<f64>,
    design: Mat<f64>,
}

impl Regression {
    pub fn new(design: Mat<f64>) -> Result<Self> {
        let information = Cholesky::new(product(design.transpose(), design.as_ref()).as_ref())?;
        let basis = information.half_solve(design.transpose().to_owned());
        Ok(Self { weights: information.finish_solve(basis.clone()), basis, design })
    }

    pub fn weights_of(&self, coefficient: usize) -> Vec<f64> {
        self.weights.row(coefficient).iter().copied().collect()
    }

    pub fn leverage(&self, row: usize) -> f64 {
        sum_to(self.design.ncols(), |k| self.design[(row, k)] * self.weights[(k, row)])
    }

    /// The residual-maker `R`.
    pub fn maker(&self) -> Mat<f64> {
        let count = self.design.nrows();
        let mut maker = Mat::identity(count, count);
        add_product(maker.as_mut(), -1.0, self.design.as_ref(), self.weights.as_ref());
        maker
    }

    pub fn residuals(&self, mut responses: Mat<f64>) -> Mat<f64> {
        let coefficients = product(self.weights.as_ref(), responses.as_ref());
        add_product(responses.as_mut(), -1.0, self.design.as_ref(), coefficients.as_ref());
        responses
    }
}
