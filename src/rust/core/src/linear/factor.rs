use std::collections::HashMap;

use faer::{Mat, MatRef};

use crate::numeric::dense::scale_rows;

/// Gives each observation a level, like a factor in R. Levels are numbered from zero, and none is unused.
#[derive(Clone, Debug)]
pub struct Factor {
    pub codes: Vec<usize>,
    pub levels: usize,
}

impl Factor {
    /// Numbers the distinct `labels` in order of appearance.
    pub fn new(labels: impl IntoIterator<Item = usize>) -> Self {
        let mut codes: Vec<usize> = labels.into_iter().collect();
        // Labels are nearly always small enough to index a lookup table, which is far quicker than hashing.
        let tabled = codes.iter().max().map_or(0, |&most| most.min(4 * codes.len()) + 1);
        let (mut table, mut others) = (vec![None; tabled], HashMap::new());
        let mut levels = 0;
        for code in &mut codes {
            let known = table.get_mut(*code).unwrap_or_else(|| others.entry(*code).or_default());
            *code = *known.get_or_insert_with(|| {
                levels += 1;
                levels - 1
            });
        }
        Self { codes, levels }
    }

    /// The combinations of two factors that occur.
    pub fn by(self, other: Self) -> Self {
        Self::new(self.codes.iter().zip(&other.codes).map(|(a, b)| a * other.levels + b))
    }

    pub fn members(&self) -> Vec<Vec<usize>> {
        let mut members = vec![Vec::new(); self.levels];
        for (at, &code) in self.codes.iter().enumerate() {
            members[code].push(at);
        }
        members
    }

    pub fn sizes(&self) -> Vec<f64> {
        let mut sizes = vec![0.0; self.levels];
        self.codes.iter().for_each(|&code| sizes[code] += 1.0);
        sizes
    }

    /// The sum of `values` at each level.
    pub fn totals(&self, values: &[f64]) -> Vec<f64> {
        let mut totals = vec![0.0; self.levels];
        self.codes.iter().zip(values).for_each(|(&code, value)| totals[code] += value);
        totals
    }

    /// The factor over the given observations only.
    pub fn select(&self, observations: &[usize]) -> Self {
        Self::new(observations.iter().map(|&at| self.codes[at]))
    }

    #[cfg(test)]
    pub fn indicators(&self) -> Mat<f64> {
        Mat::from_fn(self.codes.len(), self.levels, |at, level| f64::from(self.codes[at] == level))
    }

    /// Returns the mean of each column in each level, and each observation's deviations from those means.
    pub fn split(&self, columns: MatRef<f64>) -> (Mat<f64>, Mat<f64>) {
        let shares: Vec<f64> = self.sizes().iter().map(|size| 1.0 / size).collect();
        let means = scale_rows(self.sums(columns).as_ref(), &shares);
        let deviations = Mat::from_fn(columns.nrows(), columns.ncols(), |at, j| {
            columns[(at, j)] - means[(self.codes[at], j)]
        });
        (means, deviations)
    }

    pub(super) fn sums(&self, columns: MatRef<f64>) -> Mat<f64> {
        let mut sums = Mat::zeros(self.levels, columns.ncols());
        for (j, column) in columns.col_iter().enumerate() {
            let sums = sums.col_as_slice_mut(j);
            column.iter().zip(&self.codes).for_each(|(value, &code)| sums[code] += value);
        }
        sums
    }
}
