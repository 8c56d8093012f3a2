//! One comparison, as a regression on independent rows.

use faer::Mat;

use crate::linear::Factor;

/// Each row is a weighted sum of one replicate's observations: its mean, or its own estimate of the
/// contrast. The rule that makes them is in R's design room.
#[derive(Clone)]
pub struct Rows {
    pub weights: Vec<Vec<(usize, f64)>>,
    /// Of full rank, with the tested column last.
    pub design: Mat<f64>,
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
    /// The units of each arm that is compared, with weights that add up to one.
    pub arms: Vec<Vec<(usize, f64)>>,
    /// Whether the contrast is a difference between differences.
    pub is_interaction: bool,
    pub is_testable: bool,
}

impl Rows {
    pub fn count(&self) -> usize {
        self.weights.len()
    }

    /// The variance of each row, from that of each observation.
    pub fn variances(&self, of_observation: &[f64]) -> Vec<f64> {
        let of_row = |row: &Vec<(usize, f64)>| {
            row.iter().map(|&(at, weight)| weight * weight * of_observation[at]).sum()
        };
        self.weights.iter().map(of_row).collect()
    }
}
