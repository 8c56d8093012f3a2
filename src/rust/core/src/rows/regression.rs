//! Least squares, in a time that is linear in the rows. Its residual-maker `R` is never formed.

use faer::Mat;

use super::Design;
use crate::Result;
use crate::numeric::dense::{Cholesky, add_product, add_scaled, contiguous, dot, product, scale_rows};
use crate::numeric::vectorised;

/// Up to so many columns beside the blocks, plain loops are quicker than a product of matrices.
const FEW_COLUMNS: usize = 4;

/// All its figures are for *whitened* rows, each of which is multiplied by the root of its weight.
#[derive(Clone)]
pub struct Regression {
    /// The tested column's effect is this weighted sum of the rows.
    pub weights: Vec<f64>,
    /// One less each row's leverage, which is the diagonal of `R`.
    pub retained: Vec<f64>,
    /// An orthonormal basis of the design: the blocks as in `Design`, and the rest as coefficients × rows.
    blocks: Vec<(usize, f64)>,
    block_count: usize,
    basis: Mat<f64>,
}

impl Regression {
    pub fn new(design: &Design, roots: &[f64]) -> Result<Self> {
        let (blocks, left) = design.without_blocks(roots);
        let information = Cholesky::new(product(left.transpose(), left.as_ref()).as_ref())?;
        let basis = information.half_solve(left.transpose().to_owned());
        let retained = |row: usize| {
            let own = basis.col_as_slice(row);
            (1.0 - blocks[row].1.powi(2) - own.iter().map(|value| value * value).sum::<f64>()).max(0.0)
        };
        let weights = basis.nrows().checked_sub(1).map_or_else(Vec::new, |last| {
            let length = basis.row(last) * left.col(last);
            basis.row(last).iter().map(|value| value / length).collect()
        });
        let retained = (0..roots.len()).map(retained).collect();
        Ok(Self { weights, retained, blocks, block_count: design.block_count(), basis })
    }

    /// The residuals' degrees of freedom.
    pub fn df(&self) -> f64 {
        self.retained.iter().sum::<f64>().round()
    }

    /// The weights, at unit length.
    pub fn direction(&self) -> Vec<f64> {
        self.basis.row(self.basis.nrows() - 1).iter().copied().collect()
    }

    /// Replaces `values`, as columns × rows, by the residuals of each row times its `scale`.
    pub fn keep_residuals(&self, values: &mut Mat<f64>, scale: &[f64]) {
        let (width, rank) = (values.nrows(), self.basis.nrows());
        let looped = if rank <= FEW_COLUMNS { rank } else { 0 };
        let terms = |row: usize| {
            let dense = self.basis.col_as_slice(row)[..looped].iter().copied();
            (self.block_count..).zip(dense).chain(Some(self.blocks[row]).filter(|own| own.1 != 0.0))
        };
        let mut along = Mat::zeros(width, self.block_count + looped);
        vectorised(
            #[inline(always)]
            || {
                for (row, scale) in scale.iter().enumerate() {
                    for (at, share) in terms(row) {
                        add_scaled(along.col_as_slice_mut(at), share * scale, values.col_as_slice(row));
                    }
                }
                for (row, scale) in scale.iter().enumerate() {
                    let own = values.col_as_slice_mut(row);
                    own.iter_mut().for_each(|value| *value *= scale);
                    for (at, share) in terms(row) {
                        add_scaled(own, -share, along.col_as_slice(at));
                    }
                }
            },
        );
        if looped < rank {
            let along = product(values.as_ref(), self.basis.transpose());
            add_product(values.as_mut(), -1.0, along.as_ref(), self.basis.as_ref());
        }
    }

    /// `R * values`
    pub fn residuals_of(&self, values: &[f64]) -> Vec<f64> {
        let mut residuals = Mat::from_fn(1, values.len(), |_, _| 1.0);
        self.keep_residuals(&mut residuals, values);
        residuals.row(0).iter().copied().collect()
    }

    /// `S R S'`, where `S` has a row for each of some orthonormal `sums` of the rows.
    pub fn covariance_of(&self, sums: &[Vec<(usize, f64)>]) -> Mat<f64> {
        let mut fitted = Mat::zeros(self.block_count + self.basis.nrows(), sums.len());
        for (own, sum) in fitted.col_iter_mut().zip(sums) {
            let own = contiguous(own);
            for &(row, weight) in sum {
                own[self.blocks[row].0] += weight * self.blocks[row].1;
                add_scaled(&mut own[self.block_count..], weight, self.basis.col_as_slice(row));
            }
        }
        let mut covariance = Mat::identity(sums.len(), sums.len());
        add_product(covariance.as_mut(), -1.0, fitted.transpose(), fitted.as_ref());
        covariance
    }

    /// The entry of `R` in a row and a column.
    pub fn maker(&self, i: usize, j: usize) -> f64 {
        f64::from(i == j)
            - self.shared_block(i, j)
            - dot(self.basis.col_as_slice(i), self.basis.col_as_slice(j))
    }

    fn shared_block(&self, i: usize, j: usize) -> f64 {
        f64::from(self.blocks[i].0 == self.blocks[j].0) * self.blocks[i].1 * self.blocks[j].1
    }

    /// The entries of `R diag(variances) R`, which is the residuals' covariance if the rows have those variances.
    pub fn sandwich<'a>(&'a self, variances: &'a [f64]) -> impl Fn(usize, usize) -> f64 + 'a {
        let mut of_blocks = vec![0.0; self.block_count];
        let mut crossed = Mat::zeros(self.basis.nrows(), self.block_count);
        for (row, (&(block, value), variance)) in self.blocks.iter().zip(variances).enumerate() {
            of_blocks[block] += variance * value * value;
            add_scaled(crossed.col_as_slice_mut(block), variance * value, self.basis.col_as_slice(row));
        }
        let of_rest = product(self.basis.as_ref(), scale_rows(self.basis.transpose(), variances).as_ref());
        // By row, half of the part that the other row's basis multiplies.
        let mut halves = product(of_rest.as_ref(), self.basis.as_ref());
        for (row, &(block, value)) in self.blocks.iter().enumerate() {
            let parts = self.basis.col_as_slice(row).iter().zip(crossed.col_as_slice(block));
            for (half, (own, crossed)) in halves.col_as_slice_mut(row).iter_mut().zip(parts) {
                *half = 0.5 * *half + value * crossed - variances[row] * own;
            }
        }
        move |i, j| {
            let half = |i: usize, j: usize| dot(halves.col_as_slice(i), self.basis.col_as_slice(j));
            let in_block = of_blocks[self.blocks[i].0] - variances[i] - variances[j];
            f64::from(i == j) * variances[i] + self.shared_block(i, j) * in_block + half(i, j) + half(j, i)
        }
    }
}

#[cfg(test)]
mod tests {
    use faer::linalg::solvers::DenseSolveCore;

    use super::*;
    use crate::testing::uniform;

    #[test]
    fn blocks_give_what_the_dense_formulas_do() {
        for others in [1, 7] {
            // An intercept, five of six batches, and some other columns.
            let numbers = uniform(40, others, 1);
            let columns = Mat::from_fn(40, 6 + others, |row, at| match at {
                0 => 1.0,
                1..6 => f64::from(row % 6 == at),
                _ => numbers[(row, at - 6)],
            });
            let roots: Vec<f64> = (0..40).map(|row| 1.0 + f64::from(row % 7)).collect();
            let design = Design::new(columns.as_ref());
            assert_eq!(design.block_count(), 5);
            let found = Regression::new(&design, &roots).unwrap();

            let whitened = scale_rows(columns.as_ref(), &roots);
            let weights =
                (whitened.transpose() * &whitened).partial_piv_lu().inverse() * whitened.transpose();
            let maker = Mat::<f64>::identity(40, 40) - &whitened * &weights;
            let is_near = |a: Mat<f64>, b: Mat<f64>| (a - b).norm_max() < 1e-9;
            assert!(is_near(
                Mat::from_fn(1, 40, |_, row| found.weights[row]),
                weights.get(5 + others.., ..).to_owned()
            ));
            assert!(is_near(Mat::from_fn(40, 40, |i, j| found.maker(i, j)), maker.clone()));
            assert!(is_near(
                Mat::from_fn(40, 40, found.sandwich(&roots)),
                &maker * scale_rows(maker.as_ref(), &roots)
            ));
            let alone: Vec<_> = (0..40).map(|row| vec![(row, 1.0)]).collect();
            assert!(is_near(found.covariance_of(&alone), maker.clone()));
            let mut residuals = Mat::identity(40, 40);
            found.keep_residuals(&mut residuals, &roots);
            assert!(is_near(residuals, scale_rows(maker.as_ref(), &roots)));
        }
    }
}
