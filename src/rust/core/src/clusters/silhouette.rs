//! Rousseeuw's silhouette, in double precision.

use super::Labels;
use crate::numeric::vectorised;
use crate::parallel::Parallel;
use crate::{Monitor, Result};

const LANES: usize = 32;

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
    let mut blocks = vec![[0.0; LANES]; count.div_ceil(LANES) * dimensions];
    for (cell, row) in rows.chunks(dimensions).enumerate() {
        let block = &mut blocks[cell / LANES * dimensions..];
        block.iter_mut().zip(row).for_each(|(lanes, &value)| lanes[cell % LANES] = value);
    }
    let sizes: Vec<_> = labellings.iter().map(Labels::sizes).collect();

    monitor.expect(count);
    let of_cell = |distances: &mut Vec<f64>, (cell, row): (usize, &[f64])| {
        monitor.check()?;
        monitor.advance(1);
        distances_from(row, &blocks, distances);
        Ok(labellings
            .iter()
            .zip(&sizes)
            .map(|(labels, sizes)| width(cell, distances, labels, sizes))
            .collect())
    };
    let widths: Vec<Vec<f64>> = rows.chunks(dimensions).enumerate().par_try_map_with(Vec::new, of_cell)?;
    let mean = |(at, labels): (usize, &Labels)| match (2..count).contains(&labels.count) {
        true => widths.iter().map(|own| own[at]).sum::<f64>() / count as f64,
        false => f64::NAN,
    };
    Ok(labellings.iter().enumerate().map(mean).collect())
}

fn distances_from(row: &[f64], blocks: &[[f64; LANES]], distances: &mut Vec<f64>) {
    distances.clear();
    vectorised(
        #[inline(always)]
        || {
            for block in blocks.chunks(row.len()) {
                let mut sums = [0.0; LANES];
                for (lanes, own) in block.iter().zip(row) {
                    (0..LANES).for_each(|lane| sums[lane] += (lanes[lane] - own) * (lanes[lane] - own));
                }
                distances.extend(sums.map(f64::sqrt));
            }
        },
    );
}

fn width(cell: usize, distances: &[f64], labels: &Labels, sizes: &[usize]) -> f64 {
    let mut sums = vec![0.0; labels.count];
    labels.of.iter().zip(distances).for_each(|(&label, distance)| sums[label as usize] += distance);
    let own = labels.of[cell] as usize;
    let within = sums[own] / (sizes[own] - 1) as f64;
    let others = (0..labels.count).filter(|&other| other != own);
    let nearest = others.map(|other| sums[other] / sizes[other] as f64).fold(f64::INFINITY, f64::min);
    let width = (nearest - within) / nearest.max(within);
    if width.is_nan() { 0.0 } else { width }
}
