//! Sums of values that are normalised cell by cell, or taken as they are.

use faer::Mat;

use super::SampledCells;
use crate::cells::{CellSource, Moments, Recipe, map_groups};
use crate::numeric::dense::contiguous;
use crate::parallel::Parallel;
use crate::{Monitor, Result};

pub struct ValueSums {
    /// Genes × samples.
    pub sums: Mat<f64>,
    /// As in `Summary`.
    pub squares: Vec<f64>,
    pub detected: Vec<f64>,
}

pub fn sum_values(
    source: &dyn CellSource,
    types: &[SampledCells],
    recipe: &Recipe,
    monitor: &Monitor,
) -> Result<Vec<ValueSums>> {
    let groups: Vec<&[usize]> = types.iter().map(|own| &own.cells[..]).collect();
    map_groups(source, &groups, monitor, |at, cells| {
        let expression = recipe.apply(source.genes(), cells, groups[at]);
        let Moments { means: mut sums, squares, detected } =
            expression.group_moments(&types[at].samples.members());
        if !squares.iter().sum::<f64>().is_finite() {
            expression.cells.require_finite(groups[at])?;
        }
        for (column, size) in sums.col_iter_mut().zip(types[at].samples.sizes()) {
            contiguous(column).iter_mut().for_each(|mean| *mean *= size);
        }
        Ok(ValueSums { sums, squares, detected })
    })
}

/// The cells of one type, and several weighted sums of them.
pub struct WeightedCells {
    pub cells: Vec<usize>,
    /// Each has places in `cells`, and their weights.
    pub sums: Vec<(Vec<usize>, Vec<f64>)>,
}

/// Genes × sums, for each type.
pub fn sum_weighted(
    source: &dyn CellSource,
    types: &[WeightedCells],
    recipe: &Recipe,
    monitor: &Monitor,
) -> Result<Vec<Mat<f64>>> {
    let groups: Vec<&[usize]> = types.iter().map(|own| &own.cells[..]).collect();
    map_groups(source, &groups, monitor, |at, cells| {
        let expression = recipe.apply(source.genes(), cells, groups[at]);
        let sums: Vec<Vec<f64>> =
            types[at].sums.iter().par_map(|(members, weights)| expression.weighted_sum(members, weights));
        Ok(Mat::from_fn(expression.genes(), sums.len(), |gene, sum| sums[sum][gene]))
    })
}
