//! The rows that decide an effect may be noisier than the rest, as a small arm can be. Their own residuals then say
//! what to expect of the effect's length, as in Welch's test.

use faer::{Mat, MatRef};

use crate::numeric::dense::{outer, product, scale_rows, squared_norm, squared_row_norms};
use crate::numeric::sum_to;

/// A row that keeps less than this share of its noise in its residual says nothing of it.
const LEAST_RETAINED: f64 = 0.05;

pub struct DecidingRows {
    /// Rows × axes: the direction of each row's residual, and the products of those directions.
    directions: Mat<f64>,
    overlaps: Mat<f64>,
    /// Each row's share of the effect's variance. They add up to one.
    shares: Vec<f64>,
}

impl DecidingRows {
    /// `residuals` is rows × axes.
    pub(super) fn new(residuals: MatRef<f64>, shares: &[f64]) -> Self {
        let lengths = squared_row_norms(residuals);
        let is_seen = |at: usize| lengths[at] > LEAST_RETAINED;
        let scales: Vec<f64> =
            (0..shares.len()).map(|at| if is_seen(at) { lengths[at].powf(-0.5) } else { 0.0 }).collect();
        let share = |at: usize| f64::from(is_seen(at)) * (shares[at] + 1e-12);
        let (directions, total) = (scale_rows(residuals, &scales), sum_to(shares.len(), share));
        let shares = (0..shares.len()).map(|at| share(at) / total).collect();
        Self { overlaps: outer(directions.as_ref()), directions, shares }
    }

    /// `residuals` is axes × any coordinates. Returns the factor that brings the effect's squared length to the scale of
    /// the axes, and the one that allows for the doubt in its normal score.
    pub fn corrections(&self, residuals: MatRef<f64>) -> (f64, f64) {
        let (count, df) = (self.shares.len(), residuals.nrows() as f64);
        let products = outer(product(self.directions.as_ref(), residuals).as_ref());
        let expected = sum_to(count, |at| self.shares[at] * products[(at, at)]);
        let typical = squared_norm(residuals) / df;
        let over_pairs = |weights: &[f64], term: &dyn Fn(usize, usize) -> f64| {
            sum_to(count, |i| weights[i] * sum_to(count, |j| weights[j] * term(i, j)))
        };
        // The scale is known on fewer degrees of freedom than the axes have.
        let concentration = over_pairs(&self.shares, &|i, j| self.overlaps[(i, j)].powi(2));
        let of_scale = (1.0 + concentration) / (1.0 + 1.0 / df);

        // If the rows' signs were changed at random, the effect's length would vary by the products of different
        // rows. Those are larger in an arm whose noise has fewer dimensions. A few rows can show that by chance.
        let variance = |weights: &[f64], mean: f64| {
            let product =
                |i, j| f64::from(i != j) * (products[(i, j)] / mean - self.overlaps[(i, j)]).powi(2);
            over_pairs(weights, &product) / over_pairs(weights, &|i, j| f64::from(i != j))
        };
        let equal: Vec<f64> = self.shares.iter().map(|&share| f64::from(share > 0.0)).collect();
        let rows = 1.0 / sum_to(count, |at| self.shares[at].powi(2));
        let excess = variance(&self.shares, expected) / variance(&equal, typical) - 1.0;
        let of_shape = 1.0 + excess * (rows - 3.0).max(0.0) / (rows + 3.0);
        (typical / expected, of_scale.max(of_shape).max(1.0).powf(-0.5))
    }
}
