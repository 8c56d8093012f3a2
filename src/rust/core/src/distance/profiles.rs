//! A few coordinates for each observation, which stand for its thousands of genes.
//!
//! With few observations or few genes, they keep every distance exactly. Otherwise they keep exactly each observation's
//! length, and its place along the directions that matter most. The rest is a sketch, in which a distance has an
//! error of about a tenth. Nothing depends on the order of the genes or the observations, but the columns' signs.

use faer::{Mat, MatRef};

use super::WeightedGenes;
use crate::numeric::dense::{
    Cholesky, Eigen, add_outer_lower, add_product, dot, mirror_lower, outer, product, scale_rows,
    side_by_side, squared_norm,
};
use crate::numeric::order::{ascending, scrambled};
use crate::numeric::vectorised;
use crate::{Error, Monitor, Result};

/// Up to so many observations or genes, the profiles are exact.
const MOST_EXACT: usize = 128;
const SKETCHED_COLUMNS: usize = 64;
/// So many of the directions in which the observations differ most are kept exactly.
const LEADING: usize = 4;

pub struct Profiles {
    /// Observations × columns.
    pub profiles: Mat<f64>,
    /// How many of the columns, from the first, are true coordinates. Any others are the sketch.
    pub exact: usize,
    pub noise: Vec<f64>,
}

impl Profiles {
    /// Each column of `kept` weighs the observations, and the direction of that sum is kept exactly.
    pub fn new(
        data: WeightedGenes,
        kept: &dyn Fn() -> Result<Mat<f64>>,
        noise: Vec<f64>,
        monitor: &Monitor,
    ) -> Result<Self> {
        let (count, genes) = (data.values.len(), data.genes.len());
        let (profiles, exact) = if genes <= count.min(MOST_EXACT) {
            let mut all = Mat::zeros(genes, count);
            data.fill(&mut all);
            (all.transpose().to_owned(), genes)
        } else if count <= MOST_EXACT {
            let mut gram = Mat::zeros(count, count);
            data.panels(monitor, &mut |panel| add_outer_lower(gram.as_mut(), panel.transpose()))?;
            mirror_lower(&mut gram);
            (square_root(gram)?, count)
        } else {
            narrowed(data, kept()?.as_ref(), monitor)?
        };
        let between = squared_norm(profiles.as_ref()) / count as f64;
        let size: f64 = data.genes.iter().map(|&(gene, weight)| weight * data.values[0][gene].powi(2)).sum();
        if between <= 1e-22 * size {
            return Err(Error::Degenerate("expression does not vary"));
        }
        // With one cell in each unit nothing is known of the noise within them, and any small variance will do.
        Ok(Self {
            profiles,
            exact,
            noise: noise.into_iter().map(|noise| noise.max(1e-10 * between)).collect(),
        })
    }

    pub fn is_exact(&self) -> bool {
        self.exact == self.profiles.ncols()
    }
}

/// A matrix whose product with its transpose is `gram`.
fn square_root(gram: Mat<f64>) -> Result<Mat<f64>> {
    // Centring took away one dimension. Cholesky's method is far quicker, once a trace of it is put back. It takes the
    // observations from the longest down.
    let count = gram.nrows();
    let trace = 1e-14 * gram.diagonal().column_vector().sum();
    let order = ascending((0..count).map(|at| -gram[(at, at)]));
    let sorted = Mat::from_fn(count, count, |i, j| gram[(order[i], order[j])] + f64::from(i == j) * trace);
    if let Ok(factor) = Cholesky::new(sorted.as_ref()) {
        let (factor, places) = (factor.into_factor(), ascending(order.iter().map(|&at| at as f64)));
        return Ok(Mat::from_fn(count, count, |i, k| factor[(places[i], k)]));
    }
    let eigen = Eigen::new(gram.as_ref())?;
    Ok(Mat::from_fn(count, count, |i, k| eigen.vectors[(i, k)] * eigen.values[k].max(0.0).sqrt()))
}

/// The profiles, and how many of their columns are true coordinates.
fn narrowed(data: WeightedGenes, kept: MatRef<f64>, monitor: &Monitor) -> Result<(Mat<f64>, usize)> {
    let count = data.values.len();
    let (mut sketch, lengths) = sketched(data, monitor)?;
    let leading = Eigen::new(outer(sketch.as_ref()).as_ref())?.vectors;
    let sums = side_by_side(kept, product(sketch.transpose(), leading.subcols(0, LEADING)).as_ref());
    let scales: Vec<f64> = sums.col_iter().map(|sum| 1.0 / sum.norm_l2().max(1e-150)).collect();
    let sums = scale_rows(sums.transpose(), &scales).transpose().to_owned();

    // The observations' products with the sums' directions, which are then made orthonormal.
    let mut products = Mat::zeros(count, sums.ncols());
    data.panels(monitor, &mut |panel| {
        add_product(
            products.as_mut(),
            1.0,
            panel.transpose(),
            product(panel.as_ref(), sums.as_ref()).as_ref(),
        );
    })?;
    let Eigen { values, vectors } = Eigen::new(product(sums.transpose(), products.as_ref()).as_ref())?;
    let scales: Vec<f64> =
        values.iter().take_while(|&&value| value > 1e-9 * values[0]).map(|value| value.powf(-0.5)).collect();
    let turn = scale_rows(vectors.subcols(0, scales.len()).transpose(), &scales);
    let exact = product(turn.as_ref(), products.transpose());

    // The sketch is linear, so that of the directions can be taken out of it.
    let directions = product(product(sketch.as_ref(), sums.as_ref()).as_ref(), turn.transpose());
    add_product(sketch.as_mut(), -1.0, directions.as_ref(), exact.as_ref());
    for (at, length) in lengths.into_iter().enumerate() {
        let (known, own) = (exact.col_as_slice(at), sketch.col_as_slice_mut(at));
        let scale = ((length - dot(known, known)).max(0.0) / dot(own, own).max(1e-300)).sqrt();
        own.iter_mut().for_each(|value| *value *= scale);
    }
    Ok((side_by_side(exact.transpose(), sketch.transpose()), exact.nrows()))
}

/// Adds or subtracts each gene in one of a few sums. Returns sums × observations, and each observation's squared length.
fn sketched(data: WeightedGenes, monitor: &Monitor) -> Result<(Mat<f64>, Vec<f64>)> {
    let count = data.values.len();
    let (mut sketch, mut lengths) = (Mat::zeros(SKETCHED_COLUMNS, count), vec![0.0; count]);
    data.panels(monitor, &mut |panel| {
        let (places, signs): (Vec<u8>, Vec<f64>) = places_in_sketch(panel).into_iter().unzip();
        for (at, length) in lengths.iter_mut().enumerate() {
            let (values, sums) =
                (panel.col_as_slice(at), &mut sketch.col_as_slice_mut(at)[..SKETCHED_COLUMNS]);
            *length += dot(values, values);
            for ((value, &place), sign) in values.iter().zip(&places).zip(&signs) {
                sums[usize::from(place) % SKETCHED_COLUMNS] += sign * value;
            }
        }
    })?;
    Ok((sketch, lengths))
}

/// Each gene's sum and sign. They are drawn from the digits of its kurtosis, which no name, unit or order changes.
fn places_in_sketch(panel: &Mat<f64>) -> Vec<(u8, f64)> {
    let [mut squares, mut cubes, mut fourths] = [(); 3].map(|()| vec![0.0; panel.nrows()]);
    vectorised(
        #[inline(always)]
        || {
            for at in 0..panel.ncols() {
                let sums = squares.iter_mut().zip(&mut cubes).zip(&mut fourths);
                for (((square, cube), fourth), value) in sums.zip(panel.col_as_slice(at)) {
                    let own = value * value;
                    (*square, *cube, *fourth) = (*square + own, *cube + own * value, *fourth + own * own);
                }
            }
        },
    );
    let place = |gene: usize| {
        // The last digits are dropped, since rounding decides them.
        let drawn = scrambled((fourths[gene] / squares[gene].powi(2)).to_bits() >> 34);
        ((drawn >> 56) as u8, if drawn >> 63 == 0 { cubes[gene].signum() } else { -cubes[gene].signum() })
    };
    (0..panel.nrows()).map(place).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, uniform};

    #[test]
    fn a_sketch_keeps_lengths_and_chosen_directions_and_ignores_the_order_of_genes() {
        let values = uniform(500, 200, 1);
        let columns: Vec<&[f64]> = (0..200).map(|at| values.col_as_slice(at)).collect();
        let kept = uniform(200, 1, 2);
        let gram_of = |genes: Vec<(usize, f64)>| {
            let data = WeightedGenes { values: &columns, units: 0, genes: &genes };
            let found = Profiles::new(data, &|| Ok(kept.clone()), Vec::new(), &Monitor::default()).unwrap();
            assert!(!found.is_exact());
            outer(found.profiles.as_ref())
        };
        let (found, exact) = (gram_of((0..500).map(|gene| (gene, 1.0)).collect()), outer(values.transpose()));
        (0..200).for_each(|at| assert_close(found[(at, at)], exact[(at, at)], 1e-10));
        assert!((&found - &exact).norm_l2() / 200.0 < 0.15 * exact[(0, 0)]);
        let length = |gram: &Mat<f64>| (kept.transpose() * gram * &kept)[(0, 0)];
        assert_close(length(&found), length(&exact), 0.02);
        assert!((gram_of((0..500).rev().map(|gene| (gene, 1.0)).collect()) - &found).norm_max() < 1e-8);
    }
}
