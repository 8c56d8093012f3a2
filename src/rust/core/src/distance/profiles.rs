//! The observations' weighted and centred values, reduced to no more columns than there are observations.

use faer::{Mat, MatMut};

use crate::numeric::dense::{Cholesky, Eigen, add_outer_lower, contiguous, mirror_lower, squared_norm};
use crate::{Error, Monitor, Result};

/// Genes weighted and centred at a time, so that the values are never copied whole.
const PANEL: usize = 256;

pub struct Profiles {
    /// Observations × columns, with the Gram matrix of the weighted genes.
    pub profiles: Mat<f64>,
    pub noise: Vec<f64>,
}

impl Profiles {
    /// `values` has each observation's values over all genes. The first `units` of them are centred.
    pub fn new(
        values: &[&[f64]],
        units: usize,
        genes: &[(usize, f64)],
        noise: Vec<f64>,
        monitor: &Monitor,
    ) -> Result<Self> {
        let count = values.len();
        let mut panel = Mat::zeros(genes.len().min(PANEL.max(count)), count);
        let profiles = if genes.len() <= count {
            fill(panel.as_mut(), values, units, genes);
            panel.transpose().to_owned()
        } else {
            let mut gram = Mat::zeros(count, count);
            for genes in genes.chunks(panel.nrows()) {
                monitor.check()?;
                fill(panel.subrows_mut(0, genes.len()), values, units, genes);
                add_outer_lower(gram.as_mut(), panel.subrows(0, genes.len()).transpose());
            }
            mirror_lower(&mut gram);
            square_root(gram)?
        };
        let between = squared_norm(profiles.as_ref()) / count as f64;
        let size: f64 = genes.iter().map(|&(gene, weight)| weight * values[0][gene].powi(2)).sum();
        if between <= 1e-22 * size {
            return Err(Error::Degenerate("expression does not vary"));
        }
        // With one cell in each unit nothing is known of the noise within them, and any small variance will do.
        Ok(Self { profiles, noise: noise.into_iter().map(|noise| noise.max(1e-10 * between)).collect() })
    }
}

/// A matrix whose product with its transpose is `gram`.
fn square_root(mut gram: Mat<f64>) -> Result<Mat<f64>> {
    // Centring took away one dimension. Cholesky's method is far quicker, once a trace of it is put back.
    let count = gram.nrows();
    let trace = 1e-14 * gram.diagonal().column_vector().sum();
    (0..count).for_each(|at| gram[(at, at)] += trace);
    if let Ok(factor) = Cholesky::new(gram.as_ref()) {
        return Ok(factor.into_factor());
    }
    let eigen = Eigen::new(gram.as_ref())?;
    Ok(Mat::from_fn(count, count, |i, k| eigen.vectors[(i, k)] * eigen.values[k].max(0.0).sqrt()))
}

/// Writes genes × observations.
fn fill(mut out: MatMut<f64>, values: &[&[f64]], units: usize, genes: &[(usize, f64)]) {
    let mut centres = vec![0.0; genes.len()];
    for (at, (column, values)) in out.as_mut().col_iter_mut().zip(values).enumerate() {
        let share = f64::from(at < units) / units as f64;
        for ((out, centre), &(gene, _)) in contiguous(column).iter_mut().zip(&mut centres).zip(genes) {
            *out = values[gene];
            *centre += share * *out;
        }
    }
    let roots: Vec<f64> = genes.iter().map(|(_, weight)| weight.sqrt()).collect();
    for (at, column) in out.col_iter_mut().enumerate() {
        let centred = f64::from(at < units);
        for ((out, centre), root) in contiguous(column).iter_mut().zip(&centres).zip(&roots) {
            *out = (*out - centred * centre) * root;
        }
    }
}
