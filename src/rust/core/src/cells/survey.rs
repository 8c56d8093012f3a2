//! A first look at stored values: whether they are counts, and how deep each cell is.

use super::{Cell, CellSource, Group, map_groups};
use crate::numeric::{dense::add_scaled, vectorised};
use crate::parallel::Parallel;

use crate::{Monitor, Result};

/// What one group of cells holds.
pub struct Survey {
    pub whole_numbers: bool,
    pub smallest: f64,
    pub largest: f64,
    /// Each cell's total.
    pub depth: Vec<f64>,
    /// Each cell's total over the genes that do not dominate the group.
    pub ordinary_depth: Vec<f64>,
}

/// A gene with more than this share of a type's counts is left out of its depths. The share is 2%, or on a small
/// panel 20 times the mean share.
pub fn dominant_share(genes: usize) -> f64 {
    (20.0 / genes as f64).max(0.02)
}

pub fn survey(source: &dyn CellSource, groups: &[&[usize]], monitor: &Monitor) -> Result<Vec<Survey>> {
    let genes = source.genes();
    map_groups(source, groups, monitor, |group, cells| {
        let totals = gene_totals(&cells, genes, |_| 1.0);
        let total: f64 = totals.iter().sum();
        if !total.is_finite() {
            cells.require_finite(groups[group])?;
        }
        let limit = total * dominant_share(genes);
        let ordinary: Vec<f64> = totals.iter().map(|&sum| f64::from(sum <= limit)).collect();
        let summaries: Vec<Summary> = cells.each(|_, cell| summarise(cell, &ordinary));
        Ok(Survey {
            whole_numbers: summaries.iter().all(|cell| cell.whole_numbers),
            smallest: summaries.iter().map(|cell| cell.smallest).fold(0.0, f64::min),
            largest: summaries.iter().map(|cell| cell.largest).fold(0.0, f64::max),
            depth: summaries.iter().map(|cell| cell.depth).collect(),
            ordinary_depth: summaries.iter().map(|cell| cell.ordinary_depth).collect(),
        })
    })
}

/// Each gene's sum over the cells, with cell `i` multiplied by `scale(i)`.
pub(super) fn gene_totals(cells: &Group, genes: usize, scale: impl Fn(usize) -> f64 + Sync) -> Vec<f64> {
    let chunk = cells.count().div_ceil(16).max(1024);
    let partial = (0..cells.count()).step_by(chunk).par_map(|first| {
        let mut totals = vec![0.0; genes];
        cells.visit(first..cells.count().min(first + chunk), |first, cells| {
            (first..).zip(cells).for_each(|(at, cell)| cell.add_to(&mut totals, scale(at)));
        });
        totals
    });
    let mut totals = vec![0.0; genes];
    for part in partial {
        add_scaled(&mut totals, 1.0, &part);
    }
    totals
}

#[derive(Default)]
struct Summary {
    whole_numbers: bool,
    smallest: f64,
    largest: f64,
    depth: f64,
    ordinary_depth: f64,
}

fn summarise(cell: &Cell, ordinary: &[f64]) -> Summary {
    vectorised(
        #[inline(always)]
        || {
            let mut summary = Summary { whole_numbers: true, ..Summary::default() };
            cell.for_each(
                #[inline(always)]
                |gene, value| {
                    summary.whole_numbers &= value == value.trunc();
                    if value < summary.smallest {
                        summary.smallest = value;
                    }
                    if value > summary.largest {
                        summary.largest = value;
                    }
                    summary.depth += value;
                    summary.ordinary_depth += value * ordinary[gene];
                },
            );
            summary
        },
    )
}
