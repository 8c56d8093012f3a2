//! Quantiles of each marker, and the share of cells above a threshold, in each population of each sample.

use std::ops::Range;

use super::Panel;
use crate::numeric::order::{quantile, sort};
use crate::numeric::starts;
use crate::parallel::Parallel;
use crate::{Monitor, Result, memory};

/// How the panel's cells are divided, and what is wanted of each part.
pub struct QuantileRequest<'a> {
    /// The panel lists the cells of one sample after another, and these are their numbers.
    pub sample_sizes: &'a [usize],
    /// Each cell's population, counting from zero.
    pub populations: &'a [u32],
    pub population_count: usize,
    pub probabilities: &'a [f64],
    /// By marker, or by population and then by marker, on the transformed scale.
    pub thresholds: &'a [f64],
}

/// For each sample, population and marker in turn: the quantiles of the transformed values, and then
/// the share of them above the threshold. Values that are not finite are left out, and the figures
/// of no values are NaN.
pub fn marker_quantiles(panel: &Panel, request: &QuantileRequest, monitor: &Monitor) -> Result<Vec<f64>> {
    monitor.expect(panel.count());
    let bounds = starts(request.sample_sizes.iter().copied());
    let each = bounds.windows(2).par_try_map(|own| of_sample(panel, request, own[0]..own[1], monitor));
    Ok(each?.concat())
}

fn of_sample(
    panel: &Panel,
    request: &QuantileRequest,
    cells: Range<usize>,
    monitor: &Monitor,
) -> Result<Vec<f64>> {
    let width = panel.width();
    memory::require(size_of::<f64>() * cells.len() * width)?;
    let mut sizes = vec![0; request.population_count];
    request.populations[cells.clone()].iter().for_each(|&population| sizes[population as usize] += 1);
    let mut values: Vec<Vec<f64>> =
        (0..sizes.len() * width).map(|at| Vec::with_capacity(sizes[at / width])).collect();
    for first in cells.clone().step_by(panel.block_length()) {
        monitor.check()?;
        let block = first..cells.end.min(first + panel.block_length());
        panel.visit(block.clone(), |marker, stored| {
            for (&value, &population) in stored.iter().zip(&request.populations[block.clone()]) {
                if value.is_finite() {
                    values[population as usize * width + marker].push(value);
                }
            }
        })?;
        monitor.advance(block.len());
    }

    // The transformation keeps the order of values, so only the few that are picked need it.
    let mut figures = Vec::new();
    for (at, own) in values.iter_mut().enumerate() {
        monitor.check()?;
        let cofactor =
            panel.cofactors.as_ref().map(|cofactors| cofactors[at % width]).filter(|c| !c.is_nan());
        let transform = |value: f64| cofactor.map_or(value, |cofactor| (value / cofactor).asinh());
        let is_sorted = request.probabilities.len() > 4;
        if is_sorted {
            sort(own);
        }
        for &share in request.probabilities {
            figures.push(if is_sorted {
                sorted_quantile(own, share, transform)
            } else {
                quantile(own, share, transform)
            });
        }
        let threshold = request.thresholds[at % request.thresholds.len()];
        let stored = cofactor.map_or(threshold, |cofactor| cofactor * threshold.sinh());
        figures.push(own.iter().filter(|&&value| value > stored).count() as f64 / own.len() as f64);
    }
    Ok(figures)
}

/// Many quantiles are quicker from one sort. Each then needs only the two values on either side of it.
fn sorted_quantile(sorted: &mut [f64], share: f64, transform: impl Fn(f64) -> f64) -> f64 {
    let place = share * sorted.len().saturating_sub(1) as f64;
    let pair = place as usize..sorted.len().min(place as usize + 2);
    quantile(&mut sorted[pair], place.fract(), transform)
}
