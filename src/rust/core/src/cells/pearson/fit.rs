//! The regression of single genes on depth, from two passes over the counts.
//!
//! Cells are pooled into narrow bins of log depth. The likelihood then needs only each bin's
//! total and the gene's histogram of counts, so fitting costs nothing per cell.

use std::sync::Mutex;

use statrs::function::gamma::digamma;

use super::regularise::{representative_genes, smooth};
use super::{GeneModel, PearsonModel};
use crate::cells::{CellSource, map_groups};
use crate::numeric::find_root;
use crate::parallel::Parallel;
use crate::{Error, Monitor, Result};

const DEPTH_BINS: usize = 64;
const FEWEST_CELLS: usize = 5;
/// Counts below this are tallied; the few above it are listed.
const TALLIED: usize = 64;

/// `depth` is positive, and indexed by column of the source.
pub fn fit(
    source: &dyn CellSource,
    cells: &[usize],
    depth: &[f64],
    monitor: &Monitor,
) -> Result<PearsonModel> {
    let members = bin_by_depth(cells, depth);
    let groups: Vec<&[usize]> = members.iter().map(Vec::as_slice).collect();
    let bins: Vec<Bin> = groups.iter().map(|group| Bin::new(group, depth)).collect();

    let abundance = log_geometric_means(source, &groups, monitor)?;
    let chosen = representative_genes(&abundance);
    if chosen.is_empty() {
        let cause = format!("no gene is seen in {FEWEST_CELLS} cells or more");
        return Err(Error::Source(cause));
    }
    let (totals, histograms) = tally(source, &groups, &chosen, monitor)?;
    let fitted: Vec<GeneModel> = histograms.into_iter().enumerate().par_map(|(at, histogram)| {
        let totals: Vec<f64> = totals.iter().map(|bin| bin[at]).collect();
        fit_gene(&bins, &totals, histogram)
    });
    Ok(PearsonModel { genes: smooth(&abundance, &chosen, &fitted), clip: (cells.len() as f64).sqrt() })
}

struct Bin {
    cells: f64,
    log_depth: f64,
}

impl Bin {
    fn new(members: &[usize], depth: &[f64]) -> Self {
        let cells = members.len() as f64;
        let total: f64 = members.iter().map(|&cell| depth[cell]).sum();
        Self { cells, log_depth: (total / cells).ln() }
    }
}

fn bin_by_depth(cells: &[usize], depth: &[f64]) -> Vec<Vec<usize>> {
    let logs: Vec<f64> = cells.iter().map(|&cell| depth[cell].ln()).collect();
    let low = logs.iter().copied().fold(f64::INFINITY, f64::min);
    let high = logs.iter().copied().fold(low, f64::max);
    let mut bins = vec![Vec::new(); DEPTH_BINS];
    for (&cell, log) in cells.iter().zip(logs) {
        let bin = (log - low) / (high - low).max(0.1) * DEPTH_BINS as f64;
        bins[(bin as usize).min(DEPTH_BINS - 1)].push(cell);
    }
    bins.retain(|bin| !bin.is_empty());
    bins
}

/// `log10(expm1(mean(log1p(count))))` of each gene that is seen in enough cells.
fn log_geometric_means(
    source: &dyn CellSource,
    groups: &[&[usize]],
    monitor: &Monitor,
) -> Result<Vec<Option<f64>>> {
    let table: [[f64; 2]; TALLIED] =
        std::array::from_fn(|count| [(count as f64).ln_1p(), f64::from(count > 0)]);
    let partial = map_groups(source, groups, monitor, |_, cells| {
        let mut sums = vec![[0.0; 2]; source.genes()];
        cells.for_each(|cell| {
            cell.for_each(|gene, count| {
                let known = table.get(count as usize).copied();
                let [log, seen] = known.unwrap_or_else(|| [count.ln_1p(), 1.0]);
                sums[gene] = [sums[gene][0] + log, sums[gene][1] + seen];
            });
        });
        Ok(sums)
    })?;
    let cells: usize = groups.iter().map(|group| group.len()).sum();
    let abundance = |gene: usize| {
        let [logs, seen] = [0, 1].map(|k| partial.iter().map(|sums| sums[gene][k]).sum::<f64>());
        (seen >= FEWEST_CELLS as f64).then(|| (logs / cells as f64).exp_m1().log10())
    };
    Ok((0..source.genes()).map(abundance).collect())
}

#[derive(Clone)]
struct Histogram {
    small: [u32; TALLIED],
    large: Vec<u32>,
}

impl Histogram {
    const EMPTY: Self = Self { small: [0; TALLIED], large: Vec::new() };

    /// Each positive count, with the number of cells that have it.
    fn into_runs(mut self) -> Vec<(f64, f64)> {
        self.large.sort_unstable();
        let small = (0u32..).zip(self.small).skip(1).filter(|&(_, cells)| cells > 0);
        let large = self.large.chunk_by(|a, b| a == b);
        small
            .chain(large.map(|run| (run[0], run.len() as u32)))
            .map(|(count, cells)| (count.into(), cells.into()))
            .collect()
    }
}

/// For the chosen genes: totals by bin then gene, and histograms.
fn tally(
    source: &dyn CellSource,
    groups: &[&[usize]],
    chosen: &[usize],
    monitor: &Monitor,
) -> Result<(Vec<Vec<f64>>, Vec<Histogram>)> {
    // All other genes share one spare slot, which is cheaper than a branch.
    let mut slot = vec![chosen.len(); source.genes()];
    for (at, &gene) in chosen.iter().enumerate() {
        slot[gene] = at;
    }
    let merged = Mutex::new(vec![Histogram::EMPTY; chosen.len()]);
    let totals = map_groups(source, groups, monitor, |_, cells| {
        let mut histograms = vec![Histogram::EMPTY; chosen.len() + 1];
        cells.for_each(|cell| {
            cell.for_each(|gene, count| {
                let histogram = &mut histograms[slot[gene]];
                match histogram.small.get_mut(count as usize) {
                    Some(cells) => *cells += 1,
                    None => histogram.large.push(count as u32),
                }
            });
        });
        let mut merged = merged.lock().expect("merging does not panic");
        let totals = merged.iter_mut().zip(histograms).map(|(all, own)| {
            let mut total: u64 = own.large.iter().map(|&count| u64::from(count)).sum();
            for (count, (all, own)) in (0..).zip(all.small.iter_mut().zip(own.small)) {
                *all += own;
                total += count * u64::from(own);
            }
            all.large.extend(own.large);
            total as f64
        });
        Ok(totals.collect())
    })?;
    Ok((totals, merged.into_inner().expect("merging does not panic")))
}

/// A Poisson regression for the mean, then maximum likelihood for theta given that mean.
fn fit_gene(bins: &[Bin], totals: &[f64], histogram: Histogram) -> GeneModel {
    let (intercept, slope) = poisson_regression(bins, totals);
    let mut model = GeneModel { intercept, slope, theta: f64::INFINITY };
    let means: Vec<f64> = bins.iter().map(|bin| model.mean(bin.log_depth)).collect();
    let runs = histogram.into_runs();
    let score = |theta: f64| {
        let base = digamma(theta);
        let by_count = runs.iter().map(|(count, cells)| cells * (digamma(count + theta) - base));
        let by_bin = bins.iter().zip(&means).zip(totals).map(|((bin, mean), total)| {
            (bin.cells * mean - total) / (mean + theta) - bin.cells * (mean / theta).ln_1p()
        });
        by_count.chain(by_bin).sum::<f64>()
    };
    model.theta = find_root(-12.0, 12.0, 1e-5, |log_theta| -score(log_theta.exp()) * log_theta.exp()).exp();
    model
}

/// The slope is the one at which expected and observed counts have the same mean log depth.
fn poisson_regression(bins: &[Bin], totals: &[f64]) -> (f64, f64) {
    let total: f64 = totals.iter().sum();
    let weighted = bins.iter().zip(totals).map(|(bin, count)| bin.log_depth * count);
    let centre = weighted.sum::<f64>() / total;
    let moments = |slope: f64| {
        bins.iter().fold([0.0; 3], |[mass, first, second], bin| {
            let x = bin.log_depth - centre;
            let weight = bin.cells * (slope * x).exp();
            [mass + weight, first + weight * x, second + weight * x * x]
        })
    };
    let mut slope = 1.0;
    for _ in 0..25 {
        let [mass, first, second] = moments(slope);
        let variance = second / mass - (first / mass).powi(2);
        let step = (first / mass / variance.max(1e-8)).clamp(-0.5, 0.5);
        slope -= step;
        if step.abs() < 1e-5 {
            break;
        }
    }
    ((total / moments(slope)[0]).ln() - slope * centre, slope)
}
