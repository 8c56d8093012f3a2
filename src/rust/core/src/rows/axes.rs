//! Turns the residuals of rows into a few independent axes, which mean the same under slightly different weights.
//!
//! Listing the rows or the design's columns in another order only rotates all the axes together.

use faer::Mat;

use super::{Contrast, DecidingRows, Fit, NO_RESIDUALS, weighted_sums};
use crate::Result;
use crate::numeric::dense::{Eigen, outer, product, scale_rows, select_columns};
use crate::numeric::order::{ascending, scrambled};

/// Rows with less than this share of the effect's variance, or of a coefficient's, say nothing of it.
const TELLING_SHARE: f64 = 0.1;
/// More rows than this are added and subtracted in so many groups. Any residual axes give a valid test, and further
/// ones add little power at a cost that grows with their cube.
const MOST_AXES: usize = 64;

/// Divides `rows` into at most `most` groups, whose members have like `shares` of the effect's variance. A row with a
/// large share is alone. Ties are settled by `keys`, which must come from the data, so that order cannot matter.
pub fn groups_by_share(rows: &[usize], shares: &[f64], keys: &[f64], most: usize) -> Vec<Vec<usize>> {
    if rows.len() <= most {
        return rows.iter().map(|&row| vec![row]).collect();
    }
    let by_key: Vec<usize> =
        ascending(rows.iter().map(|&row| keys[row])).into_iter().map(|at| rows[at]).collect();
    // Rounding keeps ties tied.
    let order = ascending(by_key.iter().map(|&row| -f64::from((shares[row] + 1e-9) as f32)));
    let size = |row: usize| shares[row] + 1.0 / rows.len() as f64;
    let mut left: f64 = rows.iter().map(|&row| size(row)).sum();
    let (mut groups, mut room) = (Vec::<Vec<usize>>::new(), 0.0);
    for row in order.into_iter().map(|at| by_key[at]) {
        if room < 0.499 * size(row) && groups.len() < most {
            room = left / (most - groups.len()) as f64;
            groups.push(Vec::new());
        }
        groups.last_mut().expect("a group").push(row);
        (room, left) = (room - size(row), left - size(row));
    }
    groups
}

/// The residuals that tell of the effect's variance, under the weights of one typical fit.
pub struct ResidualSpace {
    /// Orthonormal sums of the rows, and the axes as axes × sums.
    sums: Vec<Vec<(usize, f64)>>,
    of_sums: Mat<f64>,
    /// The rows in those sums, in the order of their keys: the sign of each one's weight in the effect, and the axes as
    /// axes × those rows.
    signs: Vec<f64>,
    of_rows: Mat<f64>,
    /// Each sum stands for one row here.
    pub deciding: DecidingRows,
}

impl ResidualSpace {
    /// `keys` is as in `groups_by_share`.
    pub fn new(Contrast { rows, family, .. }: &Contrast, fit: &Fit, keys: &[f64]) -> Result<Self> {
        let (shares, count) = (fit.effect_error().1, rows.count());
        let sign =
            |row: usize| if fit.regression.weights[row] < 0.0 && shares[row] > 1e-18 { -1.0 } else { 1.0 };
        let family_shares = family.totals(&shares);
        let all = ascending(keys.iter().copied());
        let telling =
            all.iter().copied().filter(|&row| family_shares[family.codes[row]] >= TELLING_SHARE).collect();
        for rows in [telling, all] {
            let (mut sums, mut place) = (Vec::new(), 0);
            for group in groups_by_share(&rows, &shares, keys, MOST_AXES) {
                let size = group.len() as f64;
                let entry = |row: usize| {
                    place += 1;
                    (row, sign(row) * scrambled_sign(place) / size.sqrt())
                };
                sums.push(group.into_iter().map(entry).collect::<Vec<_>>());
            }
            // A coefficient that the other rows determine, as slopes do a lane's, costs these rows nothing.
            let Eigen { values, vectors } = Eigen::new(fit.regression.covariance_of(&sums).as_ref())?;
            let least = if sums.len() < rows.len() { TELLING_SHARE * values[0] } else { 1.0 - TELLING_SHARE };
            let scales: Vec<f64> = values
                .iter()
                .take_while(|&&value| value > least.max(1e-9))
                .map(|value| value.powf(-0.5))
                .collect();
            if scales.is_empty() {
                continue;
            }
            let of_sums = scale_rows(vectors.subcols(0, scales.len()).transpose(), &scales);
            let mut of_rows = Mat::zeros(scales.len(), count);
            for (at, sum) in sums.iter().enumerate() {
                sum.iter()
                    .for_each(|&(row, weight)| of_rows.col_mut(row).copy_from(of_sums.col(at) * weight));
            }
            fit.regression.keep_residuals(&mut of_rows, &vec![1.0; count]);
            let share_of = |sum: &Vec<(usize, f64)>| sum.iter().map(|&(row, _)| shares[row]).sum();
            let residuals = weighted_sums(of_rows.as_ref(), &sums);
            let deciding =
                DecidingRows::new(residuals.transpose(), &sums.iter().map(share_of).collect::<Vec<f64>>());
            let of_rows = select_columns(of_rows.as_ref(), &rows);
            return Ok(Self {
                sums,
                of_sums,
                signs: rows.iter().map(|&row| sign(row)).collect(),
                of_rows,
                deciding,
            });
        }
        Err(NO_RESIDUALS)
    }

    pub fn count(&self) -> usize {
        self.of_sums.nrows()
    }

    /// Axes × columns, from any fit of the same rows. Its weights correlate the axes a little, and the inverse root of
    /// their covariance undoes that with the least movement.
    pub fn axes_of(&self, fit: &Fit) -> Result<Mat<f64>> {
        let half = product(self.of_sums.as_ref(), fit.regression.covariance_of(&self.sums).as_ref());
        let covariance = Eigen::new(product(half.as_ref(), self.of_sums.transpose()).as_ref())?;
        let of_sums =
            product(covariance.map(|value| value.max(1e-12).powf(-0.5)).as_ref(), self.of_sums.as_ref());
        Ok(product(of_sums.as_ref(), weighted_sums(fit.residuals.as_ref(), &self.sums).transpose()))
    }

    /// Up to `most` orthonormal combinations of the axes, as combinations × axes.
    pub fn combinations(&self, most: usize) -> Result<Mat<f64>> {
        if self.count() <= most {
            return Ok(Mat::identity(self.count(), self.count()));
        }
        let signs =
            Mat::from_fn(most, self.signs.len(), |sum, at| self.signs[at] * scrambled_sign(at * most + sum));
        let sums = product(signs.as_ref(), self.of_rows.transpose());
        let Eigen { values, vectors } = Eigen::new(outer(sums.as_ref()).as_ref())?;
        let scales: Vec<f64> = values
            .iter()
            .take_while(|&&value| value > 1e-9 * values[0])
            .map(|value| value.powf(-0.5))
            .collect();
        Ok(product(scale_rows(vectors.subcols(0, scales.len()).transpose(), &scales).as_ref(), sums.as_ref()))
    }
}

/// Plus or minus one, with no pattern over `index`.
fn scrambled_sign(index: usize) -> f64 {
    if scrambled(index as u64) >> 63 == 0 { 1.0 } else { -1.0 }
}
