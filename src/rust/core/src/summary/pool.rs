//! Several cell types as one. Each is taken relative to its own mean, so that a change in the types' numbers
//! cannot pass for one in expression.

use faer::Mat;

use super::Rates;
use super::ambient::Ambient;
use crate::numeric::dense::add_scaled;

/// The variance between samples that the weights suppose, so that no type outweighs the rest by its cells alone.
const BETWEEN_SAMPLES: f64 = 0.03;

/// Sums over types, from which one type can be taken away again.
#[derive(Clone)]
pub struct Pool {
    are_counts: bool,
    /// Genes × the study's units: the precision of the values, and their sum under those weights, with that of the
    /// ambient RNA that was removed from them.
    weights: Mat<f64>,
    sums: Mat<f64>,
    removed: Mat<f64>,
    /// Units × (cells, one over `counting`, one over `sampling`).
    by_unit: Mat<f64>,
    /// Genes × (counts, cells with any, weight, the variance between cells under the squared weight).
    by_gene: Mat<f64>,
}

impl Pool {
    pub fn new(are_counts: bool, genes: usize, units: usize) -> Self {
        let [weights, sums, by_unit, by_gene] = [(genes, units), (genes, units), (units, 3), (genes, 4)]
            .map(|shape| Mat::zeros(shape.0, shape.1));
        Self { are_counts, removed: sums.clone(), weights, sums, by_unit, by_gene }
    }

    /// Adds the `genes` of a type whose units are these of the study, or with a `sign` of -1 takes them away.
    pub fn add(&mut self, sign: f64, rates: &Rates, units: &[usize], centre: &[f64], genes: &[usize]) {
        let (mut totals, mut shares) = ([0.0; 3], vec![0.0; genes.len()]);
        let inverses: Vec<f64> = genes.iter().map(|&gene| 1.0 / centre[gene]).collect();
        for (own, &unit) in units.iter().enumerate() {
            let (counting, sampling) = (rates.counting[own], rates.sampling[own]);
            let sizes =
                [rates.cells[own], if self.are_counts { 1.0 / counting } else { 1.0 }, 1.0 / sampling];
            (0..3).for_each(|at| self.by_unit[(unit, at)] += sign * sizes[at]);
            add_scaled(&mut totals, 1.0, &sizes);
            let values = rates.values.col_as_slice(own);
            let (weights, sums) = (self.weights.col_as_slice_mut(unit), self.sums.col_as_slice_mut(unit));
            let ambient = rates.ambient.as_ref().map(|ambient| ambient.removed.col_as_slice(own));
            let removed = self.removed.col_as_slice_mut(unit);
            for ((&gene, inverse), share) in genes.iter().zip(&inverses).zip(&mut shares) {
                let (change, noise) = match self.are_counts {
                    true => {
                        (values[gene] * inverse - 1.0, counting * inverse + rates.within[gene] * sampling)
                    }
                    false => (values[gene] - centre[gene], sampling),
                };
                let weight = 1.0 / (noise + BETWEEN_SAMPLES);
                weights[gene] += sign * weight;
                sums[gene] += sign * weight * change;
                removed[gene] += sign * weight * ambient.map_or(0.0, |own| own[gene] * inverse);
                *share += weight;
            }
        }
        for (&gene, share) in genes.iter().zip(shares) {
            let spread = share * share * rates.within[gene] / totals[2];
            let parts = [centre[gene] * totals[1], rates.detected[gene] * totals[0], share, spread];
            (0..4).for_each(|at| self.by_gene[(gene, at)] += sign * parts[at]);
        }
    }

    /// The pool in some of its units, and the genes that it holds.
    pub fn rates(&self, units: &[usize]) -> (Rates, Vec<usize>) {
        // Taking a type away leaves rounding error where no other had a weight.
        const NO_WEIGHT: f64 = 1e-9;
        let count = self.sums.nrows();
        let totals = [0, 1, 2].map(|at| self.by_unit.col_as_slice(at).iter().sum::<f64>());
        let [counts, detected, shares, spreads] = [0, 1, 2, 3].map(|at| self.by_gene.col_as_slice(at));
        let genes: Vec<usize> = (0..count).filter(|&gene| shares[gene] > NO_WEIGHT).collect();
        let means = |sums: &Mat<f64>, base: f64| {
            let mut means = Mat::zeros(count, units.len());
            for (at, &unit) in units.iter().enumerate() {
                let (sums, weights) = (sums.col_as_slice(unit), self.weights.col_as_slice(unit));
                let out = means.col_as_slice_mut(at);
                for &gene in &genes {
                    let mean = if weights[gene] > NO_WEIGHT { sums[gene] / weights[gene] } else { 0.0 };
                    out[gene] = if self.are_counts { (base + mean) * counts[gene] / totals[1] } else { mean };
                }
            }
            means
        };
        let of_units = |at: usize| units.iter().map(move |&unit| self.by_unit[(unit, at)]);
        let within = |gene: usize| totals[2] * spreads[gene].max(0.0) / shares[gene].max(NO_WEIGHT).powi(2);
        let rates = Rates {
            are_counts: self.are_counts,
            counting: of_units(1).map(|depth| f64::from(self.are_counts) / depth).collect(),
            detected: detected.iter().map(|cells| cells / totals[0]).collect(),
            ambient: self
                .are_counts
                .then(|| Ambient { excess: Vec::new(), removed: means(&self.removed, 0.0) }),
            ..Rates::of_values(
                means(&self.sums, 1.0),
                of_units(0).collect(),
                of_units(2).map(f64::recip).collect(),
                (0..count).map(within).collect(),
            )
        };
        (rates, genes)
    }
}

impl Rates {
    /// Values that are not counts, and are seen in every cell.
    pub fn of_values(values: Mat<f64>, cells: Vec<f64>, sampling: Vec<f64>, within: Vec<f64>) -> Self {
        let (counting, detected) = (vec![0.0; cells.len()], vec![1.0; within.len()]);
        Self {
            are_counts: false,
            values,
            cells,
            counting,
            sampling,
            within,
            detected,
            ordinary: Vec::new(),
            ambient: None,
        }
    }
}
