//! Tests one contrast, from the cells of each unit to the result of each cell.

use faer::{Mat, MatRef};
use rand::{SeedableRng, rngs::Xoshiro256PlusPlus, seq::SliceRandom};

use super::Neighbourhoods;
use super::calls::{LocalTest, test_cells};
use super::draws::{Covariates, Scheme};
use super::scores::unit_scores;
use super::shuffles::Shuffles;
use crate::neighbours::Space;
use crate::numeric::dense::{scale_rows, select_rows};
use crate::numeric::order::median;
use crate::numeric::{evenly_spaced, sum_to};
use crate::rows::{ColumnFits, Contrast, Noise, fit_columns};
use crate::{Monitor, Result};

/// If the arms' numbers of cells differ by more than this factor, cells are dropped until they match.
const UNEQUAL_CELLS: f64 = 1.25;
/// The rows' weights are estimated from so many of the scores.
const WEIGHING_SCORES: usize = 200;

pub struct LocalContrast {
    pub contrast: Contrast,
    /// Whether it is the difference between two levels.
    pub are_levels: bool,
}

impl LocalContrast {
    /// `units` has each unit's cells in the space.
    pub fn test(
        &self,
        (space, neighbourhoods): (&Space, &Neighbourhoods),
        units: &[Vec<usize>],
        scheme: &Scheme,
        (draws, seed): (usize, u64),
        monitor: &Monitor,
    ) -> Result<LocalTest> {
        let (rows, mut rng) = (&self.contrast.rows, Xoshiro256PlusPlus::seed_from_u64(seed));
        let (counts, totals) = (neighbourhoods.count(space, units, monitor)?, sizes(units));
        let score = |counts: &Mat<f64>, totals: Vec<f64>| {
            (unit_scores(counts.as_ref(), &totals, neighbourhoods.centres), totals)
        };
        let (scores, scored) = match self.with_equal_arms(units, &mut rng) {
            Some(matched) => score(&neighbourhoods.count(space, &matched, monitor)?, sizes(&matched)),
            None => score(&counts, totals.clone()),
        };
        // Counting is assumed to cause half of a typical unit's variance, so that units with few cells get less weight.
        let some = select_rows(
            scores.transpose(),
            &evenly_spaced(scores.ncols(), WEIGHING_SCORES).collect::<Vec<_>>(),
        );
        let roots = self.fit(some.transpose(), 0.5 * median(&mut scored.clone()), &scored, monitor)?.roots;
        let covariates = Covariates::new(scheme.covariates, &roots)?;
        let [tested, arrangements] = scheme.draw(draws, &covariates, &mut rng)?;
        let combined = rows.combine(scores.transpose().to_owned().as_ref());
        let residuals = covariates.residuals(scale_rows(combined.transpose(), &roots));

        let of_rows: Vec<f64> =
            tested.col_as_slice(0).iter().zip(&roots).map(|(own, root)| own * root).collect();
        let mut weights = vec![0.0; space.cells()];
        for (cells, weight) in units.iter().zip(rows.observation_weights(&of_rows, units.len())) {
            cells.iter().for_each(|&cell| weights[cell] = weight / cells.len() as f64);
        }
        let estimates = self.estimates(counts.subcols(0, neighbourhoods.tested()), &totals, monitor)?;
        let df = (rows.count() - scheme.covariates.ncols() - 1) as f64;
        let shuffles = Shuffles { residuals: residuals.as_ref(), tested: tested.as_ref(), df };
        test_cells((space, neighbourhoods), (&shuffles, arrangements.as_ref()), &weights, &estimates, monitor)
    }

    /// For each column of `counts`, which has a row for each unit, the log2 fold change in its share of the cells. If
    /// the contrast is not between two levels, this is approximated by the slope of the share divided by its mean.
    pub fn estimates(&self, counts: MatRef<f64>, totals: &[f64], monitor: &Monitor) -> Result<Vec<f64>> {
        let arms = &self.contrast.arms;
        let shares =
            Mat::from_fn(counts.nrows(), counts.ncols(), |unit, at| counts[(unit, at)] / totals[unit]);
        let middle = |at: usize| {
            arms.iter().flatten().map(|&(unit, weight)| weight * shares[(unit, at)]).sum::<f64>()
                / arms.len() as f64
        };
        let middles: Vec<f64> = (0..counts.ncols()).map(middle).collect();
        let effects = self.fit(shares.as_ref(), median(&mut middles.clone()), totals, monitor)?.effects;
        // Adding half a cell to each arm keeps the ratio finite when one arm has none.
        let least =
            arms.iter().map(|arm| 0.5 / sum_to(arm.len(), |at| totals[arm[at].0])).fold(0.0, f64::max);
        let estimate = |(effect, middle): (f64, f64)| match self.are_levels {
            true => (((middle + effect / 2.0).max(0.0) + least) / ((middle - effect / 2.0).max(0.0) + least))
                .log2(),
            false => effect / (middle + least) / std::f64::consts::LN_2,
        };
        Ok(effects.into_iter().zip(middles).map(estimate).collect())
    }

    /// Counting gives a unit the variance `noise` over its number of cells.
    fn fit(&self, values: MatRef<f64>, noise: f64, totals: &[f64], monitor: &Monitor) -> Result<ColumnFits> {
        let by_unit: Vec<f64> = totals.iter().map(|total| noise / total).collect();
        let noise = Noise { by_observation: &by_unit, by_column: &vec![1.0; values.ncols()] };
        fit_columns(&self.contrast, values, noise, (0.0, false), monitor)
    }

    /// An arm with fewer cells has more empty neighbourhoods, which the scores would mistake for a loss. So cells are
    /// dropped at random from the other arms' units, until their geometric mean size is the same.
    fn with_equal_arms(&self, units: &[Vec<usize>], rng: &mut Xoshiro256PlusPlus) -> Option<Vec<Vec<usize>>> {
        let (arms, sizes) = (&self.contrast.arms, sizes(units));
        let typical = |arm: &Vec<(usize, f64)>| {
            (sum_to(arm.len(), |at| sizes[arm[at].0].ln()) / arm.len() as f64).exp()
        };
        let least = arms.iter().map(typical).fold(f64::INFINITY, f64::min);
        arms.iter().any(|arm| typical(arm) > UNEQUAL_CELLS * least).then(|| {
            let mut kept = sizes.clone();
            for (arm, share) in arms.iter().map(|arm| (arm, least / typical(arm))) {
                arm.iter().for_each(|&(unit, _)| kept[unit] = (share * sizes[unit]).round().max(1.0));
            }
            // The units draw in their own order, since that of the arms follows their names.
            let thin = |(cells, kept): (&Vec<usize>, f64)| {
                cells.clone().partial_shuffle(rng, kept as usize).0.to_vec()
            };
            units.iter().zip(kept).map(thin).collect()
        })
    }
}

fn sizes(units: &[Vec<usize>]) -> Vec<f64> {
    units.iter().map(|cells| cells.len().max(1) as f64).collect()
}
