//! Turns the residuals of rows into independent axes, which mean the same under slightly different weights.
//!
//! Listing the rows or the design's columns in another order only rotates all the axes together.

use faer::reborrow::IntoConst;
use faer::{Mat, MatMut, MatRef};

use super::{Contrast, Fit, NO_RESIDUALS, Regression};
use crate::Result;
use crate::numeric::dense::{
    Eigen, add_product, column, dot, outer, product, scale_rows, select_rows, squared_row_norms, times_vector,
};
use crate::numeric::{order::ascending, sum_to};

/// Rows with less than this share of the effect's variance, or of a coefficient's, say nothing of it.
const TELLING_SHARE: f64 = 0.1;

/// The residuals that tell of the effect's variance, under the weights of one typical fit.
pub struct ResidualSpace {
    rows: Vec<usize>,
    /// Their design, and an orthonormal basis of its whitened columns, as coefficients × rows.
    design: Mat<f64>,
    basis: Mat<f64>,
    /// The Householder reflections that move that basis into the first rows.
    mirrors: Vec<Vec<f64>>,
    /// By row, its share of the effect's variance, and the sign of its weight in the effect.
    shares: Vec<f64>,
    signs: Vec<f64>,
}

impl ResidualSpace {
    pub fn new(Contrast { rows, family, .. }: &Contrast, fit: &Fit) -> Result<Self> {
        let shares = fit.effect_error().1;
        let family_shares = family.totals(&shares);
        let telling =
            (0..rows.count()).filter(|&row| family_shares[family.codes[row]] >= TELLING_SHARE).collect();
        for rows in [telling, (0..rows.count()).collect::<Vec<_>>()] {
            // A coefficient that the other rows determine, as slopes do a lane's, costs these rows nothing.
            let part = select_rows(fit.regression.basis.transpose(), &rows);
            let Eigen { values, vectors } = Eigen::new(outer(part.transpose()).as_ref())?;
            let rank = values.iter().take_while(|&&share| share >= TELLING_SHARE).count().max(1);
            if rows.len() <= rank {
                continue;
            }
            let whitened = product(part.as_ref(), vectors.subcols(0, rank));
            let deviations: Vec<f64> = rows.iter().map(|&row| 1.0 / fit.roots[row]).collect();
            let design = scale_rows(whitened.as_ref(), &deviations);
            let basis = Regression::new(whitened)?.basis;
            let weights = fit.effect_weights();
            let sign = |&row: &usize| if weights[row] < 0.0 && shares[row] > 1e-18 { -1.0 } else { 1.0 };
            return Ok(Self {
                signs: rows.iter().map(sign).collect(),
                shares: rows.iter().map(|&row| shares[row]).collect(),
                mirrors: mirrors(basis.clone()),
                rows,
                design,
                basis,
            });
        }
        Err(NO_RESIDUALS)
    }

    pub fn count(&self) -> usize {
        self.rows.len() - self.basis.nrows()
    }

    /// Columns × axes, from another fit of the same rows. Its residuals are overwritten.
    pub fn axes_of<'a>(&self, fit: &'a mut Fit) -> Result<MatRef<'a, f64>> {
        // The rows ascend, so none is overwritten before it has moved.
        for (at, &row) in self.rows.iter().enumerate().filter(|&(at, &row)| at != row) {
            let (mut to, from) = fit.residuals.two_cols_mut(at, row);
            to.copy_from(from);
        }
        let roots: Vec<f64> = self.rows.iter().map(|&row| fit.roots[row]).collect();
        let mut values = fit.residuals.subcols_mut(0, self.rows.len());

        // This reflection takes the fit's design onto the typical one, and moves its residuals as little as can be.
        let own = Regression::new(scale_rows(self.design.as_ref(), &roots))?.basis;
        let overlap = product(self.basis.as_ref(), own.transpose());
        let cosines = Eigen::new(outer(overlap.as_ref()).as_ref())?;
        let alignment = product(cosines.map(|square| square.powf(-0.5)).as_ref(), overlap.as_ref());
        let mut halfway = self.basis.clone();
        add_product(halfway.as_mut(), 1.0, alignment.as_ref(), own.as_ref());
        let scaled = product(cosines.map(|square| 1.0 / (1.0 + square.sqrt())).as_ref(), halfway.as_ref());
        let along = product(values.as_ref(), halfway.transpose());
        add_product(values.as_mut(), -1.0, along.as_ref(), scaled.as_ref());
        Ok(self.reflected(values))
    }

    fn reflected<'a>(&self, mut values: MatMut<'a, f64>) -> MatRef<'a, f64> {
        self.mirrors.iter().for_each(|mirror| reflect(values.as_mut(), mirror));
        values.into_const().get(.., self.mirrors.len()..)
    }

    /// A matrix over the axes, with a trace of one, that weighs each row's squared residual by the row's share of
    /// the effect's variance.
    pub fn effect_weighting(&self) -> Mat<f64> {
        let count = self.rows.len();
        let mut identity = Mat::identity(count, count);
        let axes = self.reflected(identity.as_mut());
        let retained = squared_row_norms(axes);
        let share = |at: usize| if retained[at] > 0.05 { self.shares[at] + 1e-12 } else { 0.0 };
        let total = sum_to(count, share);
        let roots: Vec<f64> =
            (0..count).map(|at| (share(at) / total / retained[at].max(0.05)).sqrt()).collect();
        outer(scale_rows(axes, &roots).transpose())
    }

    /// Up to `most` orthonormal combinations of the axes, as combinations × axes. Each adds or subtracts the rows by
    /// their rank in `keys`, which must come from the data, so that their order cannot matter.
    pub fn combinations(&self, keys: &[f64], most: usize) -> Result<Mat<f64>> {
        if self.count() <= most {
            return Ok(Mat::identity(self.count(), self.count()));
        }
        let mut sums = Mat::zeros(most, self.rows.len());
        for (rank, at) in ascending(self.rows.iter().map(|&row| keys[row])).into_iter().enumerate() {
            (0..most).for_each(|sum| sums[(sum, at)] = self.signs[at] * scrambled_sign(rank * most + sum));
        }
        let sums = self.reflected(sums.as_mut());
        let Eigen { values, vectors } = Eigen::new(outer(sums).as_ref())?;
        let scales: Vec<f64> = values
            .iter()
            .take_while(|&&value| value > 1e-9 * values[0])
            .map(|value| value.powf(-0.5))
            .collect();
        Ok(product(scale_rows(vectors.subcols(0, scales.len()).transpose(), &scales).as_ref(), sums))
    }
}

fn mirrors(mut basis: Mat<f64>) -> Vec<Vec<f64>> {
    let count = basis.nrows();
    let of_coefficient = |first: usize| {
        let mut mirror: Vec<f64> = (first..basis.ncols()).map(|row| basis[(first, row)]).collect();
        mirror[0] += dot(&mirror, &mirror).sqrt().copysign(mirror[0]);
        reflect(basis.as_mut(), &mirror);
        mirror
    };
    (0..count).map(of_coefficient).collect()
}

/// Reflects the last columns of `values`, as many as `mirror` is long.
fn reflect(values: MatMut<f64>, mirror: &[f64]) {
    let first = values.ncols() - mirror.len();
    let values = values.subcols_mut(first, mirror.len());
    let along = times_vector(values.as_ref(), mirror);
    add_product(values, -2.0 / dot(mirror, mirror), column(&along), column(mirror).transpose());
}

/// Plus or minus one, with no pattern over `index`. Two multiplications mix its bits into the highest.
fn scrambled_sign(index: usize) -> f64 {
    let mixed = (index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    if (mixed ^ (mixed >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 63 == 0 { 1.0 } else { -1.0 }
}
