//! The faer operations that we use, each instantiated once and run on the calling thread.

use std::ops::Range;

use faer::linalg::matmul::{matmul, triangular};
use faer::linalg::triangular_solve::{solve_lower_triangular_in_place, solve_upper_triangular_in_place};
use faer::{Accum, ColMut, ColRef, Mat, MatMut, MatRef, Par, Side};
use triangular::BlockStructure::{Rectangular, TriangularLower};

use super::vectorised;
use crate::parallel::Parallel;
use crate::{Error, Result};

/// Single or double precision.
pub trait Real: faer::traits::RealField + Copy + Into<f64> {
    /// Magnitudes far enough from underflow and overflow to compute with.
    const SAFE_RANGE: Range<f64>;

    fn rounded(value: f64) -> Self;
}

impl Real for f32 {
    const SAFE_RANGE: Range<f64> = 1e-15..1e30;

    fn rounded(value: f64) -> Self {
        value as f32
    }
}

impl Real for f64 {
    const SAFE_RANGE: Range<f64> = 1e-140..1e140;

    fn rounded(value: f64) -> Self {
        value
    }
}

pub fn product(a: MatRef<f64>, b: MatRef<f64>) -> Mat<f64> {
    let mut out = Mat::zeros(a.nrows(), b.ncols());
    add_product(out.as_mut(), 1.0, a, b);
    out
}

/// `out += scale * a * b`
pub fn add_product(out: MatMut<f64>, scale: f64, a: MatRef<f64>, b: MatRef<f64>) {
    if a.nrows() > 0 && a.ncols() > 0 && b.ncols() > 0 {
        matmul(out, Accum::Add, a, b, scale, Par::Seq);
    }
}

/// Adds `a * a'` to the lower triangle of `out`, in parallel strips of fixed width.
pub fn add_outer_lower<T: Real>(out: MatMut<T>, a: MatRef<T>) {
    const STRIP: usize = 384;
    let mut strips = Vec::new();
    let mut rest = out;
    while rest.ncols() > 0 {
        let (start, width) = (a.nrows() - rest.ncols(), STRIP.min(rest.ncols()));
        let (diagonal, _, below, corner) = rest.split_at_mut(width, width);
        strips.push((start, diagonal, below));
        rest = corner;
    }
    strips.into_iter().par_for_each(|(start, diagonal, below)| {
        let (own, later) = a.get(start.., ..).split_at_row(diagonal.nrows());
        triangular::matmul(
            diagonal,
            TriangularLower,
            Accum::Add,
            own,
            Rectangular,
            own.transpose(),
            Rectangular,
            T::rounded(1.0),
            Par::Seq,
        );
        matmul(below, Accum::Add, later, own.transpose(), T::rounded(1.0), Par::Seq);
    });
}

pub fn mirror_lower<T: Real>(matrix: &mut Mat<T>) {
    const TILE: usize = 32;
    let size = matrix.nrows();
    for first in (0..size).step_by(TILE) {
        for i in first..size {
            for j in first..i.min(first + TILE) {
                matrix[(j, i)] = matrix[(i, j)];
            }
        }
    }
}

/// `a * a'`
pub fn outer(a: MatRef<f64>) -> Mat<f64> {
    let mut out = Mat::zeros(a.nrows(), a.nrows());
    add_outer_lower(out.as_mut(), a);
    mirror_lower(&mut out);
    out
}

pub fn scale_rows(a: MatRef<f64>, scale: &[f64]) -> Mat<f64> {
    let mut scaled = a.to_owned();
    for column in scaled.col_iter_mut() {
        contiguous(column).iter_mut().zip(scale).for_each(|(value, scale)| *value *= scale);
    }
    scaled
}

/// The sum of the elementwise product.
pub fn inner(a: MatRef<f64>, b: MatRef<f64>) -> f64 {
    let of_columns = |(a, b): (ColRef<f64>, ColRef<f64>)| match (a.try_as_col_major(), b.try_as_col_major()) {
        (Some(a), Some(b)) => dot(a.as_slice(), b.as_slice()),
        _ => a.iter().zip(b.iter()).map(|(a, b)| a * b).sum(),
    };
    a.col_iter().zip(b.col_iter()).map(of_columns).sum()
}

/// In several running sums, so that no addition waits for the one before it.
#[inline(always)]
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<16>(), b.as_chunks::<16>());
    let rest: f64 = a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum();
    if a.is_empty() { rest } else { rest + dot_of_chunks(a, b) }
}

fn dot_of_chunks(a: &[[f64; 16]], b: &[[f64; 16]]) -> f64 {
    let mut sums = [0.0; 16];
    vectorised(
        #[inline(always)]
        || {
            let mut own = [0.0; 16];
            for (a, b) in a.iter().zip(b) {
                own = std::array::from_fn(|k| own[k] + a[k] * b[k]);
            }
            sums = own;
        },
    );
    let quarters: [f64; 4] = std::array::from_fn(|k| (sums[k] + sums[k + 8]) + (sums[k + 4] + sums[k + 12]));
    (quarters[0] + quarters[2]) + (quarters[1] + quarters[3])
}

pub fn squared_norm(a: MatRef<f64>) -> f64 {
    inner(a, a)
}

pub fn squared_row_norms(a: MatRef<f64>) -> Vec<f64> {
    let mut norms = vec![0.0; a.nrows()];
    for column in a.col_iter() {
        for (norm, value) in norms.iter_mut().zip(column.iter()) {
            *norm += value * value;
        }
    }
    norms
}

pub fn column(values: &[f64]) -> MatRef<'_, f64> {
    MatRef::from_column_major_slice(values, values.len(), 1)
}

pub fn times_vector(a: MatRef<f64>, x: &[f64]) -> Vec<f64> {
    product(a, column(x)).col_as_slice(0).to_vec()
}

pub fn centre_columns(a: &mut Mat<f64>) {
    for j in 0..a.ncols() {
        let values = a.col_as_slice_mut(j);
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        values.iter_mut().for_each(|value| *value -= mean);
    }
}

pub fn side_by_side(a: MatRef<f64>, b: MatRef<f64>) -> Mat<f64> {
    let mut both = Mat::zeros(a.nrows(), a.ncols() + b.ncols());
    both.get_mut(.., ..a.ncols()).copy_from(a);
    both.get_mut(.., a.ncols()..).copy_from(b);
    both
}

pub fn select_rows(a: MatRef<f64>, rows: &[usize]) -> Mat<f64> {
    Mat::from_fn(rows.len(), a.ncols(), |i, j| a[(rows[i], j)])
}

pub fn select_columns(a: MatRef<f64>, columns: &[usize]) -> Mat<f64> {
    Mat::from_fn(a.nrows(), columns.len(), |i, j| a[(i, columns[j])])
}

/// `sums += scale * values`
#[inline(always)]
pub fn add_scaled(sums: &mut [f64], scale: f64, values: &[f64]) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += scale * value);
}

/// The columns that are no combination of those before them. It is Cholesky's method, which skips the others.
pub fn independent_columns(a: MatRef<f64>) -> Vec<usize> {
    let mut left = Mat::zeros(a.ncols(), a.ncols());
    add_outer_lower(left.as_mut(), a.transpose());
    let mut kept: Vec<usize> = Vec::new();
    for at in 0..a.ncols() {
        let whole = left[(at, at)];
        for &earlier in &kept {
            let (own, earlier_column) = left.two_cols_mut(at, earlier);
            let earlier_column = contiguous(earlier_column);
            let share = earlier_column[at] / earlier_column[earlier];
            if share != 0.0 {
                add_scaled(&mut contiguous(own)[at..], -share, &earlier_column[at..]);
            }
        }
        kept.extend((left[(at, at)] > 1e-11 * whole).then_some(at));
    }
    kept
}

/// Cuts a matrix into runs of `length` rows.
pub fn split_rows(mut rest: MatMut<f64>, length: usize) -> Vec<MatMut<f64>> {
    let mut runs = Vec::new();
    while rest.nrows() > 0 {
        let rows = length.min(rest.nrows());
        let (run, later) = rest.split_at_row_mut(rows);
        runs.push(run);
        rest = later;
    }
    runs
}

/// One column of a column-major matrix.
pub fn contiguous<T>(column: ColMut<'_, T>) -> &mut [T] {
    column.try_as_col_major_mut().expect("column-major").as_slice_mut()
}

/// The factor `L` of a positive definite `L * L'`.
pub struct Cholesky(Mat<f64>);

impl Cholesky {
    pub fn new(matrix: MatRef<f64>) -> Result<Self> {
        match matrix.llt(Side::Lower) {
            Ok(factor) => Ok(Self(factor.L().to_owned())),
            Err(_) => Err(Error::Degenerate("the model is numerically singular")),
        }
    }

    pub fn into_factor(self) -> Mat<f64> {
        self.0
    }

    /// `L⁻¹ * right`
    pub fn half_solve(&self, mut right: Mat<f64>) -> Mat<f64> {
        solve_lower_triangular_in_place(self.0.as_ref(), right.as_mut(), Par::Seq);
        right
    }

    pub fn solve(&self, right: Mat<f64>) -> Mat<f64> {
        self.finish_solve(self.half_solve(right))
    }

    /// `L⁻ᵀ * half`
    pub fn finish_solve(&self, mut half: Mat<f64>) -> Mat<f64> {
        solve_upper_triangular_in_place(self.0.transpose(), half.as_mut(), Par::Seq);
        half
    }

    pub fn log_determinant(&self) -> f64 {
        (0..self.0.nrows()).map(|i| self.0[(i, i)].powi(2).ln()).sum()
    }
}

/// A symmetric eigendecomposition, largest value first.
pub struct Eigen {
    pub values: Vec<f64>,
    pub vectors: Mat<f64>,
}

const NO_EIGENVALUES: Error = Error::Degenerate("an eigendecomposition did not converge");

impl Eigen {
    /// Reads the lower triangle only.
    pub fn new(matrix: MatRef<f64>) -> Result<Self> {
        if let Some(eigen) = Self::of_tiny(matrix) {
            return Ok(eigen);
        }
        let eigen = matrix.self_adjoint_eigen(Side::Lower).map_err(|_| NO_EIGENVALUES)?;
        Ok(Self {
            values: eigen.S().column_vector().iter().rev().copied().collect(),
            vectors: eigen.U().reverse_cols().to_owned(),
        })
    }

    /// Newton's steps and pairs of samples need these so often that faer's set-up would dominate.
    fn of_tiny(matrix: MatRef<f64>) -> Option<Self> {
        let eigen = match matrix.nrows() {
            1 => Self { values: vec![matrix[(0, 0)]], vectors: Mat::identity(1, 1) },
            2 => {
                let (a, b, c) = (matrix[(0, 0)], matrix[(1, 0)], matrix[(1, 1)]);
                let (middle, radius) = (0.5 * (a + c), (0.5 * (a - c)).hypot(b));
                let (sin, cos) = (0.5 * b.atan2(0.5 * (a - c))).sin_cos();
                Self {
                    values: vec![middle + radius, middle - radius],
                    vectors: faer::mat![[cos, -sin], [sin, cos]],
                }
            }
            _ => return None,
        };
        eigen.values.iter().all(|value| value.is_finite()).then_some(eigen)
    }

    /// The matrix with the same eigenvectors and `f` of each eigenvalue.
    pub fn map(&self, f: impl Fn(f64) -> f64) -> Mat<f64> {
        let mapped: Vec<f64> = self.values.iter().map(|&value| f(value)).collect();
        let scaled = scale_rows(self.vectors.transpose(), &mapped);
        product(self.vectors.as_ref(), scaled.as_ref())
    }
}

/// Largest first.
pub fn eigenvalues(matrix: MatRef<f64>) -> Result<Vec<f64>> {
    let mut values = matrix.self_adjoint_eigenvalues(Side::Lower).map_err(|_| NO_EIGENVALUES)?;
    values.reverse();
    Ok(values)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::uniform;

    #[test]
    fn outer_equals_the_plain_product_across_strips() {
        let a = uniform(601, 7, 1);
        assert!((outer(a.as_ref()) - &a * a.transpose()).norm_max() < 1e-13);
    }

    #[test]
    fn tiny_eigendecompositions_rebuild_their_matrix() {
        for matrix in
            [faer::mat![[-3.0]], faer::mat![[1.0, -2.0], [-2.0, 5.0]], faer::mat![[1.0, 0.0], [0.0, 2.0]]]
        {
            let eigen = Eigen::new(matrix.as_ref()).unwrap();
            assert!((eigen.map(|value| value) - &matrix).norm_max() < 1e-14);
            let exact = eigenvalues(matrix.as_ref()).unwrap();
            assert!(eigen.values.iter().zip(exact).all(|(found, exact)| (found - exact).abs() < 1e-14));
        }
    }

    #[test]
    fn an_indefinite_matrix_has_no_cholesky_factor() {
        assert!(Cholesky::new(faer::mat![[1.0, 2.0], [2.0, 1.0]].as_ref()).is_err());
    }
}
