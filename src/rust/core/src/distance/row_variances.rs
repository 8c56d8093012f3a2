//! From squared residuals to row variances: the inverse of `R ∘ R`, for the residual-maker `R`,
//! in the directions that the design identifies.

use faer::Mat;

use crate::Result;
use crate::numeric::dense::{Eigen, dot, times_vector};
use crate::rows::Regression;

/// A direction is identified when its eigenvalue is above this share of the largest.
const IDENTIFIED: f64 = 0.1;
/// With more rows than this, no eigenvalues are found, since their cost grows with the cube of the rows.
const MOST_DECOMPOSED: usize = 48;
/// Each step of the iteration removes the share of a direction's error that is its eigenvalue. So the steps solve the
/// identified directions, and move little along the others.
const MOST_STEPS: usize = 24;

pub struct RowVariances {
    decomposition: Option<Eigen>,
    pub identified: usize,
}

impl RowVariances {
    pub fn new(regression: &Regression) -> Result<Self> {
        let count = regression.retained.len();
        if count > MOST_DECOMPOSED {
            return Ok(Self { decomposition: None, identified: count });
        }
        let eigen = Eigen::new(Mat::from_fn(count, count, |i, j| regression.maker(i, j).powi(2)).as_ref())?;
        let identified =
            eigen.values.iter().take_while(|&&value| value > IDENTIFIED * eigen.values[0]).count();
        Ok(Self { decomposition: Some(eigen), identified })
    }

    pub fn apply(&self, regression: &Regression, squares: &[f64]) -> Vec<f64> {
        if let Some(Eigen { values, vectors }) = &self.decomposition {
            let vectors = vectors.subcols(0, self.identified);
            let mut along = times_vector(vectors.transpose(), squares);
            along.iter_mut().zip(values).for_each(|(along, value)| *along /= value);
            return times_vector(vectors, &along);
        }
        // No eigenvalue exceeds the largest sum of a row, which is one less its leverage.
        let step = 1.0 / regression.retained.iter().fold(1e-3, |most: f64, &own| most.max(own));
        let mut variances: Vec<f64> = squares.iter().map(|square| step * square).collect();
        for _ in 1..MOST_STEPS {
            let errors: Vec<f64> = {
                let expected = regression.sandwich(&variances);
                squares.iter().enumerate().map(|(row, square)| square - expected(row, row)).collect()
            };
            variances.iter_mut().zip(&errors).for_each(|(variance, error)| *variance += step * error);
            if dot(&errors, &errors) <= 1e-18 * dot(squares, squares) {
                break;
            }
        }
        variances
    }
}
