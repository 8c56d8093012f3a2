//! From squared residuals to row variances: the inverse of `R ∘ R`, for the residual-maker `R`,
//! in the directions that the design identifies.

use faer::Mat;

use crate::Result;
use crate::numeric::dense::{Eigen, times_vector};
use crate::rows::Regression;

/// A direction is identified when its eigenvalue is above this share of the largest.
const IDENTIFIED: f64 = 0.1;

pub struct RowVariances {
    /// The identified eigenvectors, by column, and their eigenvalues.
    vectors: Mat<f64>,
    values: Vec<f64>,
    pub identified: usize,
}

impl RowVariances {
    pub fn new(regression: &Regression) -> Result<Self> {
        let mut mixing = regression.maker();
        faer::zip!(&mut mixing).for_each(|faer::unzip!(entry)| *entry *= *entry);
        let Eigen { values, vectors } = Eigen::new(mixing.as_ref())?;
        let identified = values.iter().take_while(|&&value| value > IDENTIFIED * values[0]).count();
        Ok(Self { vectors: vectors.get(.., ..identified).to_owned(), values, identified })
    }

    pub fn apply(&self, values: &[f64]) -> Vec<f64> {
        let mut along = times_vector(self.vectors.transpose(), values);
        along.iter_mut().zip(&self.values).for_each(|(along, value)| *along /= value);
        times_vector(self.vectors.as_ref(), &along)
    }
}
