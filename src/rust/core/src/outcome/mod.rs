//! Predicts an outcome from features of samples, and scores the prediction on replicates that the model never saw.
//!
//! All shuffles of the outcome are fitted together, as the columns of one matrix. docs/outcomes.md has the model.

mod dense;
mod sparse;

use std::ops::Range;

use faer::{Mat, MatRef};

use crate::numeric::dense::{add_scaled, centre_columns, select_rows};
use crate::numeric::order::ascending;
use crate::parallel::Parallel;
use crate::{Monitor, Result};

pub struct Study<'a> {
    /// Samples × features, each standardised.
    pub features: MatRef<'a, f64>,
    /// The runs of features that belong together, such as the genes of one type.
    pub blocks: Vec<Range<usize>>,
    pub replicate: Vec<usize>,
    /// Samples × outcomes. The first is the true one. For survival, a higher value is an earlier time.
    pub outcomes: MatRef<'a, f64>,
    /// For survival, one where the event was seen.
    pub events: Option<MatRef<'a, f64>>,
}

pub struct Fold {
    /// By outcome, the pairs of held-out samples that it orders, and how many of them the scores order alike.
    pub pairs: Vec<f64>,
    pub agreeing: Vec<f64>,
    /// For the true outcome: the held-out samples' scores, and the model.
    pub scores: Vec<f64>,
    pub weights: Vec<f64>,
    pub intercept: f64,
}

/// The samples that a model learns from come first, and their features have a mean of zero.
struct Split<'a> {
    features: Mat<f64>,
    blocks: &'a [Range<usize>],
    /// The positions of each replicate's samples, among those that it learns from.
    replicates: Vec<Vec<usize>>,
}

/// Fits a model without each of the sets of samples `held_out`. An empty set gives the model of all samples.
pub fn cross_validate(study: &Study, held_out: &[Vec<usize>], monitor: &Monitor) -> Result<Vec<Fold>> {
    monitor.expect(held_out.len());
    held_out.iter().par_try_map(|test| study.fold(test, monitor).inspect(|_| monitor.advance(1)))
}

impl Study<'_> {
    fn fold(&self, test: &[usize], monitor: &Monitor) -> Result<Fold> {
        let train: Vec<usize> = (0..self.replicate.len()).filter(|row| !test.contains(row)).collect();
        let mean = |values: &[f64]| values[..train.len()].iter().sum::<f64>() / train.len() as f64;
        let mut features = select_rows(self.features, &[&train[..], test].concat());
        let centres: Vec<f64> = (0..features.ncols()).map(|at| mean(features.col_as_slice(at))).collect();
        for (at, centre) in centres.iter().enumerate() {
            features.col_as_slice_mut(at).iter_mut().for_each(|value| *value -= centre);
        }
        let mut replicates = vec![Vec::new(); self.replicate.len()];
        train.iter().enumerate().for_each(|(at, &row)| replicates[self.replicate[row]].push(at));
        replicates.retain(|own| !own.is_empty());
        let split = Split { features, blocks: &self.blocks, replicates };

        let mut left = self.targets(&train, if test.is_empty() { 1 } else { self.outcomes.ncols() });
        let base = mean(left.col_as_slice(0));
        centre_columns(&mut left);
        let mut scores = Mat::zeros(test.len(), left.ncols());
        let mut weights = sparse::fit(&split, &mut left, &mut scores, monitor)?;
        add_scaled(&mut weights, 1.0, &dense::fit(&split, &left, &mut scores, monitor)?);
        let (pairs, agreeing) =
            (0..scores.ncols()).map(|at| self.agreement(test, at, scores.col_as_slice(at))).unzip();
        let intercept =
            base - weights.iter().zip(centres).map(|(weight, centre)| weight * centre).sum::<f64>();
        let scores = scores.col_as_slice(0).iter().map(|score| score + base).collect();
        Ok(Fold { pairs, agreeing, scores, weights, intercept })
    }

    /// What is fitted. For survival that is the event less the hazard up to its time, among these samples alone.
    fn targets(&self, train: &[usize], count: usize) -> Mat<f64> {
        let mut targets = select_rows(self.outcomes.subcols(0, count), train);
        let Some(events) = self.events else { return targets };
        for at in 0..count {
            let earliness = |&place: &usize| self.outcomes[(train[place], at)];
            let by_time = ascending(targets.col_as_slice(at).iter().map(|value| -value));
            let (mut hazard, mut at_risk) = (0.0, train.len());
            for tied in by_time.chunk_by(|a, b| earliness(a) == earliness(b)) {
                hazard += tied.iter().map(|&place| events[(train[place], at)]).sum::<f64>() / at_risk as f64;
                tied.iter().for_each(|&place| targets[(place, at)] = events[(train[place], at)] - hazard);
                at_risk -= tied.len();
            }
        }
        targets
    }

    /// Samples are compared only within a fold. One that is rich in cases has a model that saw few, so pooling the
    /// folds' scores would push a null AUC below a half.
    fn agreement(&self, test: &[usize], at: usize, scores: &[f64]) -> (f64, f64) {
        let values: Vec<f64> = test.iter().map(|&row| self.outcomes[(row, at)]).collect();
        let (mut pairs, mut halves) = (0, 0);
        for ((&row, value), score) in test.iter().zip(&values).zip(scores) {
            if self.events.is_none_or(|events| events[(row, at)] > 0.0) {
                for (other, its_score) in values.iter().zip(scores) {
                    let is_pair = u64::from(value > other);
                    pairs += is_pair;
                    halves += is_pair * (u64::from(score > its_score) + u64::from(score >= its_score));
                }
            }
        }
        (pairs as f64, halves as f64 / 2.0)
    }
}
