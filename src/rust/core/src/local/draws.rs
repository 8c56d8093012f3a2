//! Draws the other assignments of the conditions, with which the real one is compared.

use std::collections::HashSet;

use faer::{Mat, MatRef};
use rand::{RngExt, rngs::Xoshiro256PlusPlus, seq::SliceRandom};

use crate::Result;
use crate::numeric::dense::{Cholesky, add_product, dot, outer, product, scale_rows};
use crate::numeric::tails::normal_quantile_above;

/// How the regression rows may be rearranged.
pub struct Scheme<'a> {
    /// The tested column, with the covariates regressed out.
    pub column: &'a [f64],
    /// The rows of each stratum swap places.
    pub strata: Vec<Vec<usize>>,
    /// These change their signs.
    pub flipped: Vec<usize>,
    /// If there are any, the draws are random directions among these rows.
    pub rotated: Vec<usize>,
    /// An orthonormal basis of the design's other columns.
    pub covariates: MatRef<'a, f64>,
}

/// The covariates under the rows' weights.
pub(super) struct Covariates<'a> {
    roots: &'a [f64],
    /// An orthonormal basis, as covariates × rows.
    basis: Mat<f64>,
}

impl<'a> Covariates<'a> {
    /// `roots` are those of the rows' weights.
    pub fn new(columns: MatRef<f64>, roots: &'a [f64]) -> Result<Self> {
        let weighted = scale_rows(columns, roots).transpose().to_owned();
        Ok(Self { roots, basis: Cholesky::new(outer(weighted.as_ref()).as_ref())?.half_solve(weighted) })
    }

    pub fn residuals(&self, mut weighted: Mat<f64>) -> Mat<f64> {
        let explained = product(self.basis.as_ref(), weighted.as_ref());
        add_product(weighted.as_mut(), -1.0, self.basis.transpose(), explained.as_ref());
        weighted
    }

    /// The residuals at a length of one. A column that the covariates explain stays near zero.
    fn directions(&self, weighted: Mat<f64>) -> Mat<f64> {
        let mut columns = self.residuals(weighted);
        let least = 1e-8 * dot(columns.col_as_slice(0), columns.col_as_slice(0)).sqrt();
        for at in 0..columns.ncols() {
            let own = columns.col_as_slice_mut(at);
            let length = dot(own, own).sqrt().max(least);
            own.iter_mut().for_each(|value| *value /= length);
        }
        columns
    }
}

impl Scheme<'_> {
    /// The real column and `count` others, as `Shuffles` takes them. If those are rotations, the second matrix has
    /// the distinct shuffles, and otherwise it is empty.
    pub(super) fn draw(
        &self,
        count: usize,
        covariates: &Covariates,
        rng: &mut Xoshiro256PlusPlus,
    ) -> Result<[Mat<f64>; 2]> {
        let rows = self.column.len();
        crate::memory::require(3 * rows * count * size_of::<f64>())?;
        let mut shuffles = vec![self.column.to_vec()];
        shuffles.extend((0..count).map(|_| self.shuffled(rng)));
        let weighted = |columns: &[Vec<f64>]| {
            Mat::from_fn(rows, columns.len(), |i, j| columns[j][i] * covariates.roots[i])
        };
        if self.rotated.is_empty() {
            return Ok([covariates.directions(weighted(&shuffles)), Mat::zeros(rows, 0)]);
        }
        let (largest, mut seen) =
            (self.column.iter().fold(0.0, |most: f64, own| most.max(own.abs())), HashSet::new());
        shuffles.retain(|own| {
            seen.insert(own.iter().map(|x| (1e6 * x / largest).round() as i32).collect::<Vec<_>>())
        });
        let mut rotations = weighted(&shuffles[..1]);
        rotations.resize_with(rows, count + 1, |_, _| 0.0);
        for draw in 1..=count {
            for &row in &self.rotated {
                rotations[(row, draw)] = normal_quantile_above(rng.random_range(f64::EPSILON..1.0));
            }
        }
        Ok([rotations, weighted(&shuffles)].map(|columns| covariates.directions(columns)))
    }

    fn shuffled(&self, rng: &mut Xoshiro256PlusPlus) -> Vec<f64> {
        let mut column = self.column.to_vec();
        for rows in &self.strata {
            let mut others = rows.clone();
            others.shuffle(rng);
            rows.iter().zip(others).for_each(|(&row, other)| column[row] = self.column[other]);
        }
        self.flipped.iter().filter(|_| rng.random()).for_each(|&row| column[row] = -column[row]);
        column
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn every_arrangement_comes_equally_often_and_rotations_list_each_once() {
        let (column, none) = ([1.0, -1.0, 2.0, 3.0, 4.0, 5.0], Mat::zeros(6, 0));
        let (strata, covariates) = (vec![vec![0, 1], vec![2, 3, 4]], none.as_ref());
        let mut scheme = Scheme { column: &column, strata, flipped: vec![5], rotated: vec![], covariates };
        let draw = |scheme: &Scheme, count: usize, roots: &[f64]| {
            let covariates = Covariates::new(scheme.covariates, roots).unwrap();
            scheme.draw(count, &covariates, &mut SeedableRng::seed_from_u64(1)).unwrap()
        };
        let [tested, _] = draw(&scheme, 24_000, &[1.0; 6]);
        let key =
            |at: usize| tested.col_as_slice(at).iter().map(|x| (x * 56f64.sqrt()).round() as i64).collect();
        let mut keys: Vec<Vec<i64>> = (0..=24_000).map(key).collect();
        assert_eq!(keys[0], [1, -1, 2, 3, 4, 5]);
        keys.sort();
        assert!(keys.chunk_by(|a, b| a == b).map(|own| own.len().abs_diff(1000) < 130).eq([true; 24]));

        let (constant, roots) = (Mat::ones(6, 1), [1.0, 2.0, 3.0, 1.0, 2.0, 0.5]);
        (scheme.rotated, scheme.covariates) = ((0..6).collect(), constant.as_ref());
        let [rotations, arrangements] = draw(&scheme, 999, &roots);
        assert_eq!((rotations.ncols(), arrangements.ncols()), (1000, 24));
        for own in (0..1000).map(|at| rotations.col_as_slice(at)) {
            assert!(dot(own, &roots).abs() < 1e-12 && (dot(own, own) - 1.0).abs() < 1e-12);
        }
    }
}
