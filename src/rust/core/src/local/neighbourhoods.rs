//! Divides cells into regions, and scores each unit's share of cells in their neighbourhoods.

use faer::{Mat, MatRef};
use rayon::prelude::*;

use crate::neighbours::Centres;
use crate::numeric::dense::{add_scaled, contiguous};
use crate::numeric::tails::normal_quantile_above;
use crate::{Error, Monitor, Result};

pub struct Division {
    /// By cell, its region. Every region has a cell.
    pub region: Vec<u32>,
    /// For each region, all regions from the nearest to the farthest, starting with itself.
    pub nearest: Vec<Vec<usize>>,
}

impl Division {
    /// Divides the rows `cells` of `points`, which must be finite, into at most `count` regions.
    pub fn new(
        points: MatRef<f64>,
        cells: &[usize],
        count: usize,
        seed: u64,
        monitor: &Monitor,
    ) -> Result<Self> {
        let rows = standardised_rows(points, cells)?;
        let centres = Centres::fit(&rows, points.ncols(), count, seed, monitor)?;
        let mut region = centres.assign(&rows, monitor)?;

        let mut is_used = vec![false; centres.count()];
        region.iter().for_each(|&centre| is_used[centre as usize] = true);
        let used: Vec<usize> = (0..centres.count()).filter(|&centre| is_used[centre]).collect();
        region.par_iter_mut().for_each(|own| *own = used.partition_point(|&at| at < *own as usize) as u32);

        let by_distance = |own: usize| {
            let offsets: Vec<f32> =
                used.iter().map(|&other| centres.squared_offset(used[own], other)).collect();
            let mut order: Vec<usize> = (0..used.len()).collect();
            order.sort_by(|&a, &b| offsets[a].total_cmp(&offsets[b]).then((a != own).cmp(&(b != own))));
            order
        };
        Ok(Self { region, nearest: (0..used.len()).into_par_iter().map(by_distance).collect() })
    }
}

/// One cell after another. They are centred and share one scale, so that single precision is enough.
fn standardised_rows(points: MatRef<f64>, cells: &[usize]) -> Result<Vec<f32>> {
    let mean = |j: usize| cells.iter().map(|&cell| points[(cell, j)] / cells.len() as f64).sum::<f64>();
    let means: Vec<f64> = (0..points.ncols()).into_par_iter().map(mean).collect();
    let reach = |j: usize| cells.iter().map(|&cell| (points[(cell, j)] - means[j]).abs()).fold(0.0, f64::max);
    let scale = (0..points.ncols()).into_par_iter().map(reach).reduce(|| f64::MIN_POSITIVE, f64::max);
    if !scale.is_finite() {
        return Err(Error::Degenerate("the coordinates are too large"));
    }
    let mut rows = vec![0.0; cells.len() * points.ncols()];
    rows.par_chunks_mut(points.ncols()).zip(cells).for_each(|(row, &cell)| {
        (0..row.len()).for_each(|j| row[j] = ((points[(cell, j)] - means[j]) / scale) as f32);
    });
    Ok(rows)
}

/// From units × regions to units × neighbourhoods, with all those of the first size first. `sizes` rise.
pub fn pool_regions(counts: &Mat<f64>, nearest: &[Vec<usize>], sizes: &[usize]) -> Mat<f64> {
    let mut pooled = Mat::zeros(counts.nrows(), nearest.len() * sizes.len());
    for (region, others) in nearest.iter().enumerate() {
        let (mut sums, mut taken) = (vec![0.0; counts.nrows()], 0);
        for (at, &size) in sizes.iter().enumerate() {
            others[taken..size]
                .iter()
                .for_each(|&other| add_scaled(&mut sums, 1.0, counts.col_as_slice(other)));
            pooled.col_as_slice_mut(at * nearest.len() + region).copy_from_slice(&sums);
            taken = size;
        }
    }
    pooled
}

/// In each column, the normal quantile of the rank of each count over its unit's total. Ties share their mean rank.
pub fn normal_scores(counts: &Mat<f64>, totals: &[f64]) -> Mat<f64> {
    let units = totals.len();
    let of_doubled_rank: Vec<f64> =
        (0..2 * units).map(|at| -normal_quantile_above((at + 1) as f64 / (2 * units + 2) as f64)).collect();
    let mut scores = counts.clone();
    scores.col_iter_mut().collect::<Vec<_>>().into_par_iter().for_each(|column| {
        let column = contiguous(column);
        let mut shares: Vec<(f64, usize)> =
            (0..units).map(|unit| (column[unit] / totals[unit], unit)).collect();
        shares.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let mut below = 0;
        for tied in shares.chunk_by(|a, b| a.0 == b.0) {
            tied.iter().for_each(|&(_, unit)| column[unit] = of_doubled_rank[2 * below + tied.len()]);
            below += tied.len();
        }
    });
    scores
}
