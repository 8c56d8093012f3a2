//! From stored values to expression, without ever filling in the zeros.

use std::sync::Mutex;

use faer::MatMut;

use super::panel::exact_asinh;
use super::pearson::PearsonModel;
use super::survey::gene_totals;
use super::{Cell, CellSource, Expression, Group, map_groups};
use crate::numeric::dense::split_rows;
use crate::{Monitor, Result};

pub const COUNTS_PER: f64 = 1e4;
/// Added to a gene's mean counts per 10,000, so that rare genes do not dominate.
pub const DAMPING: f64 = 5.0;

pub enum Normalisation {
    None,
    /// `(c - m) / (m + 5)` for counts per 10,000 `c` with mean `m`, which unless given is taken
    /// over the cells at hand.
    Relative(Option<Vec<f64>>),
    /// `log1p` of counts per 10,000.
    Log,
    Pearson(PearsonModel),
    /// `asinh(x / cofactor)`, with one cofactor per marker.
    Asinh(Vec<f64>),
}

pub struct Recipe<'a> {
    pub normalisation: Normalisation,
    /// Positive, by column of the source. Only the normalisations of counts read it.
    pub depth: &'a [f64],
    /// Genes to keep after normalising on all of them.
    pub features: Option<Vec<usize>>,
}

impl Recipe<'_> {
    /// `positions` are the cells' columns in the source.
    pub fn apply<'a>(&'a self, genes: usize, cells: Group<'a>, positions: &[usize]) -> Expression<'a> {
        let depth = || -> Vec<f64> { positions.iter().map(|&at| self.depth[at]).collect() };
        let select = |expression: Expression<'a>| match &self.features {
            Some(features) => expression.select_genes(features),
            None => expression,
        };
        match &self.normalisation {
            Normalisation::None => select(Expression::new(genes, cells)),
            Normalisation::Relative(Some(means)) => select(relative(cells, depth(), means)),
            Normalisation::Relative(None) => {
                let means = count_shares(genes, &cells, &depth(), cells.count());
                select(relative(cells, depth(), &means))
            }
            Normalisation::Log => {
                let depth = depth();
                select(Expression::new(genes, cells.map(move |at, cell| log_counts(cell, depth[at]))))
            }
            Normalisation::Pearson(model) => select(model.residuals(cells, &depth())),
            Normalisation::Asinh(cofactors) => {
                let Expression { cells, background } = select(Expression::new(genes, cells));
                let cofactor =
                    |gene: usize| cofactors[self.features.as_ref().map_or(gene, |features| features[gene])];
                let cells =
                    cells.map(move |_, cell| cell.map(|gene, value| exact_asinh(value / cofactor(gene))));
                Expression { cells, background }
            }
        }
    }
}

/// What these cells add to each gene's mean counts per 10,000 over `total` cells.
fn count_shares(genes: usize, cells: &Group, depth: &[f64], total: usize) -> Vec<f64> {
    gene_totals(cells, genes, |at| COUNTS_PER / depth[at] / total as f64)
}

/// Each gene's mean counts per 10,000 over all the groups. `depth` is by column of the source.
pub fn relative_means(
    source: &dyn CellSource,
    groups: &[&[usize]],
    depth: &[f64],
    monitor: &Monitor,
) -> Result<Vec<f64>> {
    let total = groups.iter().map(|group| group.len()).sum();
    let shares = map_groups(source, groups, monitor, |at, cells| {
        let depth: Vec<f64> = groups[at].iter().map(|&cell| depth[cell]).collect();
        Ok(Cell::dense(count_shares(source.genes(), &cells, &depth, total)))
    })?;
    Ok(gene_totals(&Group::Held(shares), source.genes(), |_| 1.0))
}

/// Leaves out the constant `-m / (m + 5)`, which no comparison between cells can see.
fn relative<'a>(cells: Group<'a>, depth: Vec<f64>, means: &[f64]) -> Expression<'a> {
    let gene_scale: Vec<f64> = means.iter().map(|mean| 1.0 / (mean + DAMPING)).collect();
    let scaled = cells.map(move |at, cell| {
        let cell_scale = COUNTS_PER / depth[at];
        cell.into_sparse().map(|gene, count| count * cell_scale * gene_scale[gene])
    });
    Expression::new(means.len(), scaled)
}

fn log_counts(cell: Cell, depth: f64) -> Cell {
    let exact = |count: f64| (count * COUNTS_PER / depth).ln_1p();
    // Nearly all counts are small, so a table saves most of the logarithms.
    let table: [f64; 12] = std::array::from_fn(|count| exact(count as f64));
    cell.into_sparse().map(|_, count| match table.get(count as usize) {
        Some(&known) if (count as usize) as f64 == count => known,
        _ => exact(count),
    })
}

/// Writes the expression of `cells` into `out`, genes × cells, a block at a time.
///
/// Each block is normalised by itself, so `Normalisation::Relative` needs its means given.
pub fn form_matrix(
    source: &dyn CellSource,
    cells: &[usize],
    recipe: &Recipe,
    out: MatMut<f64>,
    monitor: &Monitor,
) -> Result<()> {
    const BLOCK: usize = 256;
    let blocks: Vec<&[usize]> = cells.chunks(BLOCK).collect();
    let targets: Vec<_> = split_rows(out.transpose_mut(), BLOCK)
        .into_iter()
        .map(|rows| Mutex::new(rows.transpose_mut()))
        .collect();
    map_groups(source, &blocks, monitor, |block, cells| {
        let expression = recipe.apply(source.genes(), cells, blocks[block]);
        let mut target = targets[block].lock().expect("one task per block");
        expression.fill(0..expression.genes(), 0..target.ncols(), target.as_mut());
        Ok(())
    })?;
    Ok(())
}
