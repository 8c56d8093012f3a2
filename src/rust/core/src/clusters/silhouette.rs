//! Rousseeuw's silhouette, in double precision.

use std::array::from_fn;

use super::Labels;
use crate::numeric::vectorised;
use crate::parallel::Parallel;
use crate::{Monitor, Result};

const LANES: usize = 32;
/// One number for each cell of a block.
type Lanes = [f64; LANES];

/// The mean silhouette of the cells, for each of `labellings`. `rows` holds the values of one cell after another.
///
/// A cell that is alone in its cluster has a silhouette of zero. The mean is NaN if there is only one
/// cluster, or one for each cell.
pub fn silhouette(
    dimensions: usize,
    rows: &[f64],
    labellings: &[Labels],
    monitor: &Monitor,
) -> Result<Vec<f64>> {
    let count = rows.len() / dimensions;
    let sizes: Vec<_> = labellings.iter().map(Labels::sizes).collect();
    monitor.expect(count);
    let of_block = |distances: &mut Vec<Lanes>, (first, block): (usize, &[f64])| {
        distances_from(block, dimensions, rows, distances);
        let total = |(labels, sizes): (&Labels, &Vec<usize>)| {
            let (sums, cells) = (sums_by_group(distances, labels), block.len() / dimensions);
            let widths = (0..cells).map(|lane| width(labels.of[first + lane] as usize, &sums, lane, sizes));
            monitor.check().map(|()| widths.sum::<f64>())
        };
        monitor.advance(block.len() / dimensions);
        labellings.iter().zip(&sizes).map(total).collect()
    };
    let blocks = (0..count).step_by(LANES).zip(rows.chunks(LANES * dimensions));
    let totals: Vec<Vec<f64>> = blocks.par_try_map_with(Vec::new, of_block)?;
    let mean = |(at, labels): (usize, &Labels)| match (2..count).contains(&labels.count) {
        true => totals.iter().map(|own| own[at]).sum::<f64>() / count as f64,
        false => f64::NAN,
    };
    Ok(labellings.iter().enumerate().map(mean).collect())
}

/// For each of `rows`, its distances from the cells of the `block`.
fn distances_from(block: &[f64], dimensions: usize, rows: &[f64], distances: &mut Vec<Lanes>) {
    let coordinate = |lane: usize, axis: usize| block.get(lane * dimensions + axis).copied().unwrap_or(0.0);
    let axes: Vec<Lanes> = (0..dimensions).map(|axis| from_fn(|lane| coordinate(lane, axis))).collect();
    distances.resize(rows.len() / dimensions, [0.0; LANES]);
    vectorised(
        #[inline(always)]
        || {
            for (row, out) in rows.chunks(dimensions).zip(distances) {
                let mut sums = [0.0; LANES];
                for (lanes, own) in axes.iter().zip(row) {
                    (0..LANES).for_each(|lane| sums[lane] += (lanes[lane] - own) * (lanes[lane] - own));
                }
                (0..LANES).for_each(|lane| out[lane] = sums[lane].sqrt());
            }
        },
    );
}

fn sums_by_group(distances: &[Lanes], labels: &Labels) -> Vec<Lanes> {
    let mut sums = vec![[0.0; LANES]; labels.count];
    vectorised(
        #[inline(always)]
        || {
            for (&label, &own) in labels.of.iter().zip(distances) {
                let sums = &mut sums[label as usize];
                (0..LANES).for_each(|lane| sums[lane] += own[lane]);
            }
        },
    );
    sums
}

/// The silhouette of the cell in one lane, whose group is `own`.
fn width(own: usize, sums: &[Lanes], lane: usize, sizes: &[usize]) -> f64 {
    let within = sums[own][lane] / (sizes[own] - 1) as f64;
    let others = (0..sizes.len()).filter(|&other| other != own);
    let nearest = others.map(|other| sums[other][lane] / sizes[other] as f64).fold(f64::INFINITY, f64::min);
    let width = (nearest - within) / nearest.max(within);
    if width.is_nan() { 0.0 } else { width }
}
