//! One comparison, as a regression on independent rows.

use faer::{Mat, MatRef};

use super::Design;
use crate::linear::Factor;
use crate::numeric::dense::add_scaled;
use crate::numeric::vectorised;

/// Each row is a weighted sum of one replicate's observations: its mean, or its own estimate of the
/// contrast. The rule that makes them is in R's design room.
#[derive(Clone)]
pub struct Rows {
    pub weights: Vec<Vec<(usize, f64)>>,
    pub design: Design,
    /// How many times the variance between samples each row holds.
    pub between: Vec<f64>,
    /// Rows of one kind are alike in what varies between replicates, such as all differences within donors.
    pub kind: Factor,
    /// The replicate that each row comes from. A slope that all replicates share has none.
    pub replicate: Vec<Option<usize>>,
}

pub struct Contrast {
    pub rows: Rows,
    /// Rows of one class may have a variance of their own, such as the donors of one arm.
    pub class: Factor,
    /// Classes of one family may share what they say of a gene's variance.
    pub family: Factor,
    /// Shuffles swap rows within their stratum, or else change their signs.
    pub stratum: Factor,
    pub is_flipped: Vec<bool>,
    /// The units of each arm that is compared, with weights that add up to one.
    pub arms: Vec<Vec<(usize, f64)>>,
    /// Whether it compares more than two arms, as a difference between differences does.
    pub has_many_arms: bool,
    pub is_testable: bool,
}

/// Weighted sums of the columns of `values`, which must lie in memory by column.
pub fn weighted_sums(values: MatRef<f64>, sums: &[Vec<(usize, f64)>]) -> Mat<f64> {
    let values = values.try_as_col_major().expect("column-major");
    let mut out = Mat::zeros(values.nrows(), sums.len());
    vectorised(
        #[inline(always)]
        || {
            for (sum, weights) in sums.iter().enumerate() {
                for &(at, weight) in weights {
                    add_scaled(out.col_as_slice_mut(sum), weight, values.col(at).as_slice());
                }
            }
        },
    );
    out
}

impl Rows {
    pub fn count(&self) -> usize {
        self.weights.len()
    }

    /// Columns × rows, from columns × observations.
    pub fn combine(&self, observations: MatRef<f64>) -> Mat<f64> {
        weighted_sums(observations, &self.weights)
    }

    /// The weights of `count` observations in a weighted sum of the rows.
    pub fn observation_weights(&self, of_rows: &[f64], count: usize) -> Vec<f64> {
        let mut weights = vec![0.0; count];
        for (own, of_row) in self.weights.iter().zip(of_rows) {
            own.iter().for_each(|&(at, share)| weights[at] += share * of_row);
        }
        weights
    }

    /// Some of the rows, or `None` if they do not determine the effect.
    pub fn select(&self, kept: &[usize]) -> Option<Self> {
        self.design.select(kept).map(|design| Self {
            weights: kept.iter().map(|&row| self.weights[row].clone()).collect(),
            design,
            between: kept.iter().map(|&row| self.between[row]).collect(),
            kind: self.kind.select(kept),
            replicate: kept.iter().map(|&row| self.replicate[row]).collect(),
        })
    }

    /// The variance of each row, from that of each observation.
    pub fn variances(&self, of_observation: &[f64]) -> Vec<f64> {
        let of_row = |row: &Vec<(usize, f64)>| {
            row.iter().map(|&(at, weight)| weight * weight * of_observation[at]).sum()
        };
        self.weights.iter().map(of_row).collect()
    }
}
