//! The distance between conditions within one cell type: calibrated from summaries, or as published from cells.

mod calibrated;
mod debias;
mod inference;
mod influence;
mod mixed_genes;
mod posterior;
mod profiles;
mod published;
mod replicates;
mod row_variances;
mod shrinkage;
mod wald;
mod weighted_genes;

pub use calibrated::{Calibrated, Metric, calibrated_distance, profiles_for};
pub use influence::jackknife;
pub use mixed_genes::{MixedGenes, mixed_genes};
pub use posterior::posterior_distance;
pub use profiles::Profiles;
pub use published::{Published, PublishedContrast};
pub use replicates::Replicates;
pub use wald::sum_of_wald_tail;
pub use weighted_genes::WeightedGenes;

use faer::Mat;

use crate::cells::{CellSource, Group, Recipe, map_groups};
use crate::linear::Factor;
use crate::{Monitor, Result};

/// The mixed model of one cell type, with a row per cell.
pub struct Design {
    /// Of full rank, with the intercept first.
    pub fixed: Mat<f64>,
    pub random: Vec<Factor>,
    /// The columns of `fixed` whose distances are wanted.
    pub tested: Vec<usize>,
}

pub struct CellType {
    pub cells: Vec<usize>,
    /// Without a design, the cells are only checked for missing values.
    pub design: Option<Design>,
}

/// Calls `work` on each type that has a design, with its stored cells and their columns.
fn map_types<'a, T: Send>(
    source: &'a dyn CellSource,
    types: &'a [CellType],
    monitor: &'a Monitor,
    work: impl Fn(&'a Design, Group<'a>, &[usize]) -> Result<T> + Sync,
) -> Result<Vec<Option<T>>> {
    let groups: Vec<&[usize]> = types.iter().map(|cell_type| &cell_type.cells[..]).collect();
    map_groups(source, &groups, monitor, |at, cells| match &types[at].design {
        Some(design) => work(design, cells, groups[at]).map(Some),
        None => cells.require_finite(groups[at]).map(|()| None),
    })
}

/// The published method on so many components, with a weight for each gene. An inner error is its type's own.
pub fn published_distances(
    source: &dyn CellSource,
    types: &[CellType],
    recipe: &Recipe,
    (components, weights): (usize, Option<&[f64]>),
    monitor: &Monitor,
) -> Result<Vec<Option<Result<Published>>>> {
    map_types(source, types, monitor, |design, cells, positions| {
        let expression = recipe.apply(source.genes(), cells, positions);
        let published = published::estimate(&expression, design, components, weights, monitor);
        // The method's sums would have shown a missing value, so success saves a pass to look.
        if published.is_err() {
            expression.cells.require_finite(positions)?;
        }
        Ok(published)
    })
}
