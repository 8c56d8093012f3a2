//! How far two labellings of the same cells agree, beyond chance.

use statrs::function::factorial::ln_factorial;

use super::Labels;
use crate::numeric::{Tally, order::sort_in_parallel};
use crate::parallel::Parallel;
use crate::{Monitor, Result};

pub struct Contingency {
    cells: usize,
    /// The sizes of each labelling's groups.
    margins: [Vec<usize>; 2],
    /// The sizes of the intersections that are not empty.
    joint: Vec<usize>,
}

/// Each distinct value, and how often it occurs.
fn counted(mut values: Vec<u64>) -> Vec<(u64, usize)> {
    sort_in_parallel(&mut values);
    values.chunk_by(|a, b| a == b).map(|run| (run[0], run.len())).collect()
}

impl Contingency {
    pub fn new(a: &Labels, b: &Labels) -> Self {
        // Within each group of `a`, a tally of the groups of `b`.
        let (members, mut tally, mut joint) = (a.members(), Tally::new(b.count), Vec::new());
        for group in 0..a.count {
            members.of(group).iter().for_each(|&cell| tally.add(b.of[cell as usize], 1.0));
            joint.extend(tally.sums().map(|(_, count)| count as usize));
            tally.clear();
        }
        Self { cells: a.of.len(), margins: [a.sizes(), b.sizes()], joint }
    }

    /// Whether the two labellings have the same groups. Both indices are then one, even where
    /// their formulas give zero over zero.
    fn is_perfect(&self) -> bool {
        self.margins.iter().all(|sizes| sizes.len() == self.joint.len())
    }

    /// The adjusted Rand index of Hubert and Arabie.
    pub fn adjusted_rand_index(&self) -> f64 {
        if self.is_perfect() {
            return 1.0;
        }
        let pairs =
            |sizes: &[usize]| sizes.iter().map(|&size| size as i128 * (size as i128 - 1) / 2).sum::<i128>();
        let [both, a, b, all] =
            [&self.joint[..], &self.margins[0], &self.margins[1], &[self.cells]].map(pairs);
        (2 * (both * all - a * b)) as f64 / ((a + b) * all - 2 * a * b) as f64
    }

    /// The adjusted mutual information of Vinh, Epps and Bailey, normalised by the arithmetic mean of the entropies.
    pub fn adjusted_mutual_information(&self, monitor: &Monitor) -> Result<f64> {
        if self.is_perfect() {
            return Ok(1.0);
        }
        // With one group, or a group for each cell, every shuffle of the cells agrees equally well.
        if self.margins.iter().any(|sizes| sizes.len() == 1 || sizes.len() == self.cells) {
            return Ok(0.0);
        }
        let entropy = |sizes: &Vec<usize>| {
            sizes
                .iter()
                .map(|&size| size as f64 / self.cells as f64)
                .map(|share| -share * share.ln())
                .sum::<f64>()
        };
        let [joint, a, b] = [&self.joint, &self.margins[0], &self.margins[1]].map(entropy);
        let chance = self.expected_information(monitor)?;
        Ok((a + b - joint - chance) / ((a + b) / 2.0 - chance))
    }

    /// The mutual information that is expected by chance. Groups of equal size add equal terms, so each pair
    /// of sizes is computed only once.
    fn expected_information(&self, monitor: &Monitor) -> Result<f64> {
        let [rows, columns] =
            self.margins.each_ref().map(|sizes| counted(sizes.iter().map(|&size| size as u64).collect()));
        let of_row = |&(a, times): &(u64, usize)| {
            let terms = columns
                .iter()
                .map(|&(b, also)| (times * also) as f64 * self.expected_term(a as usize, b as usize));
            monitor.check().map(|()| terms.sum::<f64>())
        };
        Ok(rows.iter().par_try_map(of_row)?.iter().sum())
    }

    /// The expected information from one group of `a` cells and one of `b`, whose overlap is hypergeometric.
    fn expected_term(&self, a: usize, b: usize) -> f64 {
        let cells = self.cells;
        let ln_choose = |n: usize, r: usize| {
            ln_factorial(n as u64) - ln_factorial(r as u64) - ln_factorial((n - r) as u64)
        };
        // By Bernstein's inequality, the chance that the overlap is further than `reach` from its mean is under 1e-20.
        let mean = a as f64 * b as f64 / cells as f64;
        let reach = 32.0 + 10.0 * mean.sqrt();
        let least = (a + b).saturating_sub(cells).max((mean - reach) as usize).max(1);
        let most = a.min(b).min((mean + reach) as usize + 1);
        // Each chance follows from the one before it. The first may be too small for anything but its logarithm.
        let mut ln_chance = ln_choose(a, least) + ln_choose(cells - a, b - least) - ln_choose(cells, b);
        let term = |shared: usize| {
            let own = ln_chance.exp() * shared as f64 / cells as f64 * (shared as f64 / mean).ln();
            let (gained, lost) = ((a - shared) * (b - shared), (shared + 1) * (cells + shared + 1 - a - b));
            ln_chance += (gained as f64 / lost as f64).ln();
            own
        };
        (least..=most).map(term).sum()
    }
}
