//! The Gram or covariance matrix of the cells, formed a panel at a time.

use faer::linalg::matmul::matmul;
use faer::{Accum, Col, Mat, MatMut, MatRef, Par};

use super::lanczos::leading_eigenpairs;
use crate::cells::Expression;
use crate::numeric::dense::{Eigen, Real, add_outer_lower, contiguous, mirror_lower};
use crate::numeric::vectorised;
use crate::parallel::Parallel;
use crate::{Error, Monitor, Result};

/// Cells or genes made dense at a time.
const PANEL: usize = 512;
/// From this many flops, single precision is worth its rounding. That is about 1e-7 of the
/// largest eigenvalue, which is the iteration's own tolerance...
const SINGLE_FROM: usize = 10_000_000_000;
/// ...so it will not do when the smallest wanted one is below this share of the largest.
const SINGLE_RANGE: f64 = 1e-3;

/// Expression `Z` less its gene means, for `Z'Z` (among cells) or `ZZ'`.
pub struct Centred<'a> {
    expression: &'a Expression<'a>,
    /// The means, or for `ZZ'` something near them. The panels' own sums then make up the
    /// difference, which saves a pass over the cells.
    pub shift: Vec<f64>,
    among_cells: bool,
}

impl<'a> Centred<'a> {
    pub fn new(expression: &'a Expression<'a>, among_cells: bool) -> Self {
        let cells = expression.cells.count();
        let shift = match among_cells {
            true => expression.gene_means(),
            false => {
                let some = (0..cells).step_by(cells.div_ceil(PANEL)).collect();
                expression.group_means(&[some]).col_as_slice(0).to_vec()
            }
        };
        Self { expression, shift, among_cells }
    }

    pub fn leading_eigenpairs(&self, wanted: usize, monitor: &Monitor) -> Result<Eigen> {
        let (dimension, length) = self.shape();
        if dimension * dimension * length >= SINGLE_FROM {
            match self.solve::<f32>(wanted, monitor) {
                Ok(eigen) if eigen.values[wanted - 1] > SINGLE_RANGE * eigen.values[0] => return Ok(eigen),
                Err(Error::Interrupted) => return Err(Error::Interrupted),
                _ => {}
            }
        }
        self.solve::<f64>(wanted, monitor)
    }

    fn solve<T: Real>(&self, wanted: usize, monitor: &Monitor) -> Result<Eigen> {
        let mut matrix = self.cross_product::<T>(monitor)?;
        mirror_lower(&mut matrix);
        leading_eigenpairs(matrix.nrows(), wanted, |block| symmetric_product(matrix.as_ref(), block), monitor)
    }

    /// The size of the product, and the number of terms in each entry.
    fn shape(&self) -> (usize, usize) {
        let (genes, cells) = (self.expression.genes(), self.expression.cells.count());
        if self.among_cells { (cells, genes) } else { (genes, cells) }
    }

    /// The lower triangle only.
    pub fn cross_product<T: Real>(&self, monitor: &Monitor) -> Result<Mat<T>> {
        let (dimension, length) = self.shape();
        // A narrow matrix takes longer panels, so that the work per panel stays worth a task.
        let width = (PANEL * PANEL / dimension).max(PANEL).min(length);
        let mut matrix = Mat::<T>::zeros(dimension, dimension);
        let mut panel =
            if self.among_cells { Mat::zeros(width, dimension) } else { Mat::zeros(dimension, width) };
        let mut sums = Col::<f64>::zeros(dimension);
        for first in (0..length).step_by(width) {
            monitor.check()?;
            let count = width.min(length - first);
            if self.among_cells {
                self.fill((first, 0), panel.subrows_mut(0, count));
                add_outer_lower(matrix.as_mut(), panel.subrows(0, count).transpose());
            } else {
                sums += self.fill((0, first), panel.subcols_mut(0, count));
                add_outer_lower(matrix.as_mut(), panel.subcols(0, count));
            }
        }
        if !self.among_cells {
            for j in 0..dimension {
                let share = sums[j] / length as f64;
                for (entry, sum) in matrix.col_as_slice_mut(j)[j..].iter_mut().zip(sums.get(j..).iter()) {
                    *entry = T::rounded((*entry).into() - share * sum);
                }
            }
        }
        let trace: f64 = (0..dimension).map(|i| matrix[(i, i)].into()).sum();
        if T::SAFE_RANGE.contains(&trace) {
            Ok(matrix)
        } else {
            Err(Error::Degenerate("expression does not vary"))
        }
    }

    /// Fills `out` from the given first gene and first cell on, and returns the sums of its rows.
    fn fill<T: Real>(&self, (gene, cell): (usize, usize), out: MatMut<T>) -> Col<f64> {
        if out.ncols() > 1 && out.nrows() * out.ncols() > 1 << 15 {
            let half = out.ncols() / 2;
            let (left, right) = out.split_at_col_mut(half);
            let (left, right) =
                rayon::join(|| self.fill((gene, cell), left), || self.fill((gene, cell + half), right));
            return left + right;
        }
        let genes = gene..gene + out.nrows();
        let mut values = Mat::zeros(out.nrows(), out.ncols());
        self.expression.fill(genes.clone(), cell..cell + out.ncols(), values.as_mut());
        let (mut sums, shift) = (Col::zeros(genes.len()), &self.shift[genes]);
        vectorised(
            #[inline(always)]
            || {
                for (at, column) in out.col_iter_mut().enumerate() {
                    let targets = contiguous(column).iter_mut().zip(contiguous(sums.as_mut()));
                    for ((out, sum), (value, shift)) in targets.zip(values.col_as_slice(at).iter().zip(shift))
                    {
                        *out = T::rounded(value - shift);
                        *sum += value - shift;
                    }
                }
            },
        );
        sums
    }
}

fn symmetric_product<T: Real>(matrix: MatRef<T>, block: MatRef<f64>) -> Mat<f64> {
    const STRIP: usize = 256;
    let block = Mat::from_fn(block.nrows(), block.ncols(), |i, j| T::rounded(block[(i, j)]));
    let partial = (0..matrix.ncols()).step_by(STRIP).par_map(|first| {
        let width = STRIP.min(matrix.ncols() - first);
        let mut out = Mat::<T>::zeros(block.nrows(), block.ncols());
        for first in (first..first + width).step_by(16) {
            let width = 16.min(matrix.ncols() - first);
            let (columns, rows) = (matrix.subcols(first, width), block.subrows(first, width));
            matmul(out.as_mut(), Accum::Add, columns, rows, T::rounded(1.0), Par::Seq);
        }
        out
    });
    let mut sum = Mat::zeros(block.nrows(), block.ncols());
    for part in partial {
        faer::zip!(&mut sum, &part).for_each(|faer::unzip!(sum, part)| *sum += (*part).into());
    }
    sum
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, uniform};

    #[test]
    fn single_precision_finds_the_same_components() {
        let z = uniform(600, 5000, 1);
        let expression = Expression::of_matrix(&z);
        let centred = Centred::new(&expression, false);
        let single = centred.solve::<f32>(20, &Monitor::default()).unwrap();
        let double = centred.solve::<f64>(20, &Monitor::default()).unwrap();
        for k in 0..20 {
            assert_close(single.values[k], double.values[k], 1e-6);
            let cosine: f64 = single.vectors.col(k).transpose() * double.vectors.col(k);
            assert_close(cosine.abs(), 1.0, 1e-8);
        }
    }
}
