//! Calibrates t statistics by shuffles of the study's own replicates.
//!
//! Skewed values and extreme designs give a t statistic a heavier tail than its degrees of freedom say. Shuffles show
//! by how much. The result is a larger error and fewer degrees of freedom, so that intervals and p-values agree.

use std::collections::HashSet;

use faer::{Mat, MatRef};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus, seq::SliceRandom};

use super::{Contrast, Fit};
use crate::numeric::dense::{add_product, column, dot, product, times_vector};
use crate::numeric::order::{ascending, select};
use crate::numeric::tails::normal_quantile_above;
use crate::numeric::{find_root, sum_to};

/// Results must repeat exactly, so the shuffles do not come from R's generator.
const SEED: u64 = 1;

/// Distinct rearrangements of what the covariates leave of the tested column.
pub struct Shuffles {
    /// Draws × rows.
    tested: Mat<f64>,
    /// By draw, the row whose part each row takes.
    sources: Vec<Vec<usize>>,
}

/// Columns × draws: each column's effect in units of the fit's error, and its variance under each set of weights.
pub struct Refits {
    pub effects: Mat<f64>,
    pub variances: Vec<Mat<f64>>,
}

/// The unit direction of the effect among the whitened rows, and the residuals of the covariates alone.
fn without_covariates(fit: &Fit, values: &Mat<f64>) -> (Vec<f64>, Mat<f64>) {
    let direction = fit.regression.direction();
    let weights: Vec<f64> = direction.iter().zip(&fit.roots).map(|(along, root)| along * root).collect();
    let mut residuals = fit.residuals.clone();
    let along = times_vector(values.as_ref(), &weights);
    add_product(residuals.as_mut(), 1.0, column(&along), column(&direction).transpose());
    (direction, residuals)
}

impl Shuffles {
    /// Rows swap places within their stratum, and own estimates change sign. If the columns will be pooled, a real
    /// effect in some must not pass for the null of others, so shuffles that are mostly the real column are dropped.
    pub fn new(contrast: &Contrast, (fit, values): (&Fit, &Mat<f64>), draws: usize, is_pooled: bool) -> Self {
        let (direction, residuals) = without_covariates(fit, values);
        let count = direction.len();
        let tested: Vec<f64> = direction.iter().zip(&fit.roots).map(|(along, root)| along / root).collect();
        // Rows are sorted by their data, so that their names and positions cannot matter. Rounding keeps ties tied.
        let sizes = |row: usize| dot(residuals.col_as_slice(row), residuals.col_as_slice(row));
        let toward = |row: usize| direction[row] * residuals.col_as_slice(row).iter().sum::<f64>();
        let lean = sum_to(count, toward).signum();
        let by_lean = ascending((0..count).map(|row| lean * toward(row)));
        let order = ascending(by_lean.iter().map(|&row| f64::from(sizes(row) as f32)));
        let (mut strata, mut places) = (Vec::<Vec<usize>>::new(), vec![None; contrast.stratum.levels]);
        for row in order.into_iter().map(|at| by_lean[at]) {
            let place = *places[contrast.stratum.codes[row]].get_or_insert(strata.len());
            strata.resize(strata.len().max(place + 1), Vec::new());
            strata[place].push(row);
        }

        let mut rng = Xoshiro256PlusPlus::seed_from_u64(SEED);
        let probe: Vec<f64> = (0..count).map(|_| rng.random::<f64>() - 0.5).collect();
        let (mut seen, mut columns, mut sources) = (HashSet::new(), Vec::new(), Vec::new());
        let (length, mut failures) = (dot(&tested, &tested), 0);
        // A small study has few arrangements, and the draws stop once they only repeat.
        while sources.len() < draws && failures < 20 + 4 * seen.len().min(50) {
            let (mut column, mut source, mut rank) = (vec![0.0; count], vec![0; count], 0);
            let mut key = 0.0;
            for rows in &strata {
                let mut from = rows.clone();
                let is_flipped = contrast.is_flipped[rows[0]];
                if !is_flipped {
                    from.shuffle(&mut rng);
                }
                for (&row, &from) in rows.iter().zip(&from) {
                    column[row] = if is_flipped && rng.random() { -tested[from] } else { tested[from] };
                    source[row] = from;
                    key += probe[rank] * column[row];
                    rank += 1;
                }
            }
            let is_new = seen.insert(((key * key / length).sqrt() * 1e7).round() as u64);
            failures = if is_new { 0 } else { failures + 1 };
            if is_new && !(is_pooled && (dot(&column, &tested) / length).powi(2) > 0.5 - 1e-9) {
                columns.extend(column);
                sources.push(source);
            }
        }
        Self { tested: MatRef::from_row_major_slice(&columns, sources.len(), count).to_owned(), sources }
    }

    pub fn count(&self) -> usize {
        self.sources.len()
    }

    /// Fits every column along every shuffle. Each of `weightings` gives a variance from the squared residuals, and its
    /// weights move with the tested column, as an arm's own variance would.
    pub fn refit(&self, (fit, values): (&Fit, &Mat<f64>), weightings: &[&[f64]]) -> Refits {
        let (direction, mut residuals) = without_covariates(fit, values);
        // What the covariates leave of a shuffle is its residual, and its part along the real column.
        let mut turned = self.tested.clone();
        let weights: Vec<f64> = direction.iter().zip(&fit.roots).map(|(along, root)| along * root).collect();
        let along = times_vector(turned.as_ref(), &weights);
        fit.regression.keep_residuals(&mut turned, &fit.roots);
        add_product(turned.as_mut(), 1.0, column(&along), column(&direction).transpose());
        let mut turned = turned.transpose().to_owned();
        for draw in 0..self.count() {
            let own = turned.col_as_slice_mut(draw);
            let scale = 1.0 / dot(own, own).sqrt().max(1e-300);
            own.iter_mut().for_each(|value| *value *= scale);
        }
        let effects = product(residuals.as_ref(), turned.as_ref());
        let shape = turned.shape();
        let moved =
            |weights: &[f64]| Mat::from_fn(shape.0, shape.1, |row, draw| weights[self.sources[draw][row]]);
        let crossing = |weights: &&[f64]| {
            let moved = moved(weights);
            let along = Mat::from_fn(shape.0, shape.1, |row, draw| moved[(row, draw)] * turned[(row, draw)]);
            (product(residuals.as_ref(), along.as_ref()), along, moved)
        };
        let crossings: Vec<_> = weightings.iter().map(crossing).collect();
        faer::zip!(&mut residuals).for_each(|faer::unzip!(value)| *value *= *value);
        let variance = |(crossed, along, moved): (Mat<f64>, Mat<f64>, Mat<f64>)| {
            let mut sums = product(residuals.as_ref(), moved.as_ref());
            for draw in 0..self.count() {
                let own = dot(along.col_as_slice(draw), turned.col_as_slice(draw));
                let parts = effects.col_as_slice(draw).iter().zip(crossed.col_as_slice(draw));
                for (sum, (effect, crossed)) in sums.col_as_slice_mut(draw).iter_mut().zip(parts) {
                    *sum = (*sum - effect * (2.0 * crossed - effect * own)).max(0.0);
                }
            }
            sums
        };
        Refits { variances: crossings.into_iter().map(variance).collect(), effects }
    }
}

/// The squared normal score of a squared t statistic, by Wallace's approximation.
pub fn squared_score(squared: f64, df: f64) -> f64 {
    (df - 0.5) * (squared / df).ln_1p()
}

fn squared_statistic(score: f64, df: f64) -> f64 {
    df * (score / (df - 0.5)).exp_m1()
}

/// How much heavier the shuffles' tail is than the t distribution's. It is never lighter.
#[derive(Clone, Copy)]
pub struct Tail {
    /// What multiplies a variance, and what is added to one over its degrees of freedom.
    inflation: f64,
    heaviness: f64,
}

impl Tail {
    /// `scores` has the larger squared scores of `count` shuffled tests, which have about `df` degrees of freedom. The
    /// tail is matched at the level 0.05, and again as far out as `far` tests lie. Its `df` stays above `least_df`.
    pub fn new(scores: &mut [f64], count: usize, far: f64, (df, least_df): (f64, f64)) -> Self {
        // The squared score that the theory expects at a level, and the squared statistic that the shuffles reach.
        // They may pass the level by two standard errors of counting, so that normal values keep the plain t test.
        let mut point = |level: f64| {
            let rank = (level * count as f64 + 2.0 * (level * count as f64).sqrt()) as usize;
            let reached = scores.len().checked_sub(rank + 1).map_or(0.0, |place| select(scores, place).0);
            (normal_quantile_above(level / 2.0).powi(2), squared_statistic(reached, df))
        };
        let [near, far] = [point(0.05), point((far / count as f64).min(0.05))];
        let inflation = |(expected, reached): (f64, f64), heaviness: f64| {
            (reached / squared_statistic(expected, 1.0 / (1.0 / df + heaviness))).max(1.0)
        };
        let most = (1.0 / least_df - 1.0 / df).max(0.0);
        let heaviness =
            find_root(0.0, most, 1e-9, |own| (inflation(near, own) / inflation(far, own)).ln() + 1e-9);
        let heaviness = if inflation(near, 0.0) >= inflation(far, 0.0) { 0.0 } else { heaviness };
        Self { inflation: inflation(near, heaviness).max(inflation(far, heaviness)), heaviness }
    }

    /// A variance and its degrees of freedom, after the calibration.
    pub fn widen(&self, variance: f64, df: f64) -> (f64, f64) {
        (variance * self.inflation, if self.heaviness > 0.0 { 1.0 / (1.0 / df + self.heaviness) } else { df })
    }
}
