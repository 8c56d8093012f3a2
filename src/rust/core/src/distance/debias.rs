//! `‖β̂‖²` less an unbiased estimate of its noise, in which every row has its own variance.

use faer::Mat;

use super::row_variances::RowVariances;
use crate::Result;
use crate::numeric::dense::{add_outer_lower, dot, select_columns, times_vector};
use crate::numeric::sum_to;
use crate::rows::{Fit, Regression};

/// What a distance needs of the whitened rows' effect and residuals. Each is a sum over genes.
pub struct Sums {
    /// `‖β̂‖²`
    pub raw: f64,
    /// By row, its residual's squared length, and that residual's product with `β̂`.
    pub squares: Vec<f64>,
    pub along: Vec<f64>,
    /// Some rows, and the lower triangle of their residuals' products with each other.
    pub sampled: Vec<usize>,
    pub products: Mat<f64>,
}

impl Sums {
    pub fn new(count: usize, sampled: Vec<usize>) -> Self {
        let products = Mat::zeros(sampled.len(), sampled.len());
        Self { raw: 0.0, squares: vec![0.0; count], along: vec![0.0; count], sampled, products }
    }

    /// Adds some genes, from their `values` as genes × rows. Returns their residuals.
    pub fn add(&mut self, fit: &Fit, mut values: Mat<f64>) -> Mat<f64> {
        let effect = times_vector(values.as_ref(), &fit.effect_weights());
        fit.regression.keep_residuals(&mut values, &fit.roots);
        self.raw += dot(&effect, &effect);
        for (row, (square, along)) in self.squares.iter_mut().zip(&mut self.along).enumerate() {
            let own = values.col_as_slice(row);
            (*square, *along) = (*square + dot(own, own), *along + dot(own, &effect));
        }
        add_outer_lower(self.products.as_mut(), select_columns(values.as_ref(), &self.sampled).transpose());
        values
    }
}

/// One contrast's squared distance.
pub struct Debiased<'a> {
    pub regression: &'a Regression,
    pub sums: Sums,
    pub df: f64,
    /// Each row's estimated variance.
    pub sizes: Vec<f64>,
    pub row_variances: RowVariances,
    /// What each row's squared residual contributes to `noise`.
    pub shares: Vec<f64>,
    pub noise: f64,
}

impl<'a> Debiased<'a> {
    pub fn new(regression: &'a Regression, sums: Sums) -> Result<Self> {
        let (Regression { weights, retained, .. }, squares) = (regression, &sums.squares);
        let (count, total, df) = (weights.len(), dot(weights, weights), regression.df());
        let typical = squares.iter().sum::<f64>() / df;
        let sizes = (0..count).map(|row| (squares[row] + 1e-3 * typical) / (retained[row] + 1e-3)).collect();
        let row_variances = RowVariances::new(regression)?;
        // With no replicates, only the sampling of cells is known, which whitening scaled to one.
        let (mut shares, mut noise) = (vec![0.0; count], total);
        if df > 0.0 {
            // Start from equal variances, and depart from them only where the design can tell.
            let equal = total / df;
            let shortfall: Vec<f64> = (0..count).map(|i| weights[i].powi(2) - equal * retained[i]).collect();
            shares = row_variances.apply(regression, &shortfall);
            let unbiased = total / sum_to(count, |i| (equal + shares[i]) * retained[i]);
            shares.iter_mut().for_each(|share| *share = (equal + *share) * unbiased);
            noise = dot(&shares, squares);
        }
        Ok(Self { regression, sums, df, sizes, row_variances, shares, noise })
    }

    pub fn squared_distance(&self) -> f64 {
        self.sums.raw - self.noise
    }
}
