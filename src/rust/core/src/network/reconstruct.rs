//! Scores cells by how badly an ensemble of autoencoders reconstructs them.

use faer::MatMut;

use super::census::{Census, GroupSums, Reference};
use super::density::floors;
use super::layers::Workspace;
use super::predictor::{Outputs, Predictor, with_outputs};
use super::ranges::{Ranges, write_column};
use crate::cells::{Panel, Scaling};
use crate::numeric::dense::split_rows;
use crate::numeric::tile::{TILE, Tile, with_simd};
use crate::numeric::vectorised;
use crate::{Monitor, Result};

pub struct Ensemble<'a> {
    pub networks: &'a [&'a dyn Predictor],
    /// By cell, a bit for each network that may score it. `None` lets all of them score every cell.
    pub allowed: Option<&'a [i32]>,
    /// This is `None` for models of format versions 1 and 2.
    pub reference: Option<Reference<'a>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    /// One column: the mean over networks of the mean squared residual.
    Score,
    /// One column of novelties. This needs a reference.
    Novelty,
    /// A column for each marker, averaged over networks.
    Residual,
    Reconstruction,
}

pub struct Reconstruction<'a> {
    pub wanted: Wanted,
    pub out: MatMut<'a, f64>,
    /// Written for a cell that has a missing value.
    pub missing: f64,
    /// Each cell's group, counting from one, and the number of groups. A cell whose group is not positive is in none.
    pub groups: Option<(&'a [i32], usize)>,
}

#[derive(Clone)]
pub struct Sums {
    /// For each group and marker, the sum of the residuals. `squares` has the sum of their squares.
    pub residuals: GroupSums,
    pub squares: GroupSums,
    pub census: Census,
}

/// One block's residuals and squared residuals by marker, averaged over networks.
struct Errors {
    residuals: Vec<Tile>,
    squares: Vec<Tile>,
    scores: Tile,
    work: Workspace,
}

pub fn reconstruct(
    panel: &Panel,
    scaling: &Scaling,
    ensemble: &Ensemble,
    Reconstruction { wanted, out, missing, groups }: Reconstruction,
    monitor: &Monitor,
) -> Result<(Ranges, Sums)> {
    let (width, floors) = (panel.width(), floors(panel, scaling));
    let (labels, group_count) = groups.unwrap_or((&[], 0));
    let reference = ensemble.reference.as_ref().filter(|_| groups.is_some() || wanted == Wanted::Novelty);
    let by_marker = GroupSums::new(group_count, width);
    let census = Census::new(group_count, width, reference);
    let mut all_sums = Sums { residuals: by_marker.clone(), squares: by_marker, census };
    let outs = split_rows(out, panel.span_length()).into_iter();
    let mut spans: Vec<_> = outs.map(|out| (out, Ranges::new(width), all_sums.clone())).collect();
    panel.scan(&mut spans, monitor, |(out, ranges, sums), own, cells| {
        with_outputs(panel, cells.clone(), scaling, ensemble.networks, monitor, |tiles, outputs| {
            let (regions, novelty) = reference
                .map(|known| known.place(tiles, &floors, cells.start, cells.len()))
                .unwrap_or_default();
            let blank = vec![Tile::ZERO; width];
            let mut errors = Errors {
                residuals: blank.clone(),
                squares: blank,
                scores: Tile::ZERO,
                work: Workspace::default(),
            };
            for (at, block) in tiles.chunks_exact(width).enumerate() {
                let (row, first) = (own.start + at * TILE, cells.start + at * TILE);
                let cells = first..cells.end.min(first + TILE);
                let allowed = ensemble.allowed.map(|allowed| &allowed[cells.clone()]);
                let gaps = measure(outputs, allowed, (at, block, cells.len()), &mut errors, ranges);
                let gaps = &gaps.0[..cells.len()];
                if let Some(labels) = labels.get(cells) {
                    let placed =
                        reference.map(|known| ((&regions[at * TILE..], &novelty[at * TILE..]), known.levels));
                    sums.add(block, &errors, (labels, gaps), placed);
                }
                if matches!(wanted, Wanted::Score | Wanted::Novelty) {
                    let values =
                        if wanted == Wanted::Score { &errors.scores.0 } else { &novelty[at * TILE..] };
                    write_column(out.as_mut(), (row, 0), values, gaps, missing);
                    continue;
                }
                for (marker, (residual, input)) in errors.residuals.iter_mut().zip(block).enumerate() {
                    if wanted == Wanted::Reconstruction {
                        residual.update_with(input, |residual, input| input - residual);
                    }
                    write_column(out.as_mut(), (row, marker), &residual.0, gaps, missing);
                }
            }
        })
    })?;
    let mut all_ranges = Ranges::new(width);
    for (_, ranges, sums) in spans {
        all_ranges = all_ranges.merge(ranges);
        all_sums.residuals.merge(&sums.residuals);
        all_sums.squares.merge(&sums.squares);
        all_sums.census.merge(&sums.census);
    }
    Ok((all_ranges, all_sums))
}

with_simd! {
    /// Runs the networks on one block and fills in `errors`. Returns the block's gaps, as `Ranges::observe` does.
    fn measure<'a>(
        simd, networks: &'a [Outputs<'a>], allowed: Option<&'a [i32]>, cells: (usize, &'a [Tile], usize),
        errors: &'a mut Errors, ranges: &'a mut Ranges,
    ) -> Tile {
        let (number, block, count) = cells;
        errors.residuals.fill(Tile::ZERO);
        errors.squares.fill(Tile::ZERO);
        for (at, network) in networks.iter().enumerate() {
            let mut shares = Tile([1.0 / networks.len() as f32; TILE]);
            if let Some(allowed) = allowed {
                if allowed.iter().all(|bits| bits >> at & 1 == 0) {
                    continue;
                }
                for (share, bits) in shares.0.iter_mut().zip(allowed) {
                    *share = (bits >> at & 1) as f32 * (1.0 / bits.count_ones() as f32);
                }
            }
            network.load(simd, number, block, &mut errors.work);
            let sums = errors.residuals.iter_mut().zip(&mut errors.squares);
            for ((residuals, squares), (input, output)) in sums.zip(block.iter().zip(&*errors.work.output())) {
                for lane in 0..TILE {
                    let residual = input.0[lane] - output.0[lane];
                    residuals.0[lane] += shares.0[lane] * residual;
                    squares.0[lane] += shares.0[lane] * residual * residual;
                }
            }
        }
        errors.scores = Tile::ZERO;
        for squares in &errors.squares {
            errors.scores.update_with(squares, |a, b| a + b);
        }
        errors.scores.update(|sum| sum / block.len() as f32);
        ranges.observe(block, count)
    }
}

/// The regions and novelties of a block's cells, and the levels of novelty to count above.
type Placed<'a> = ((&'a [u32], &'a [f32]), &'a [f32]);

impl Sums {
    fn add(
        &mut self,
        block: &[Tile],
        errors: &Errors,
        (labels, gaps): (&[i32], &[f32]),
        placed: Option<Placed>,
    ) {
        vectorised(
            #[inline(always)]
            || {
                // A cell with a missing value is in no group.
                let mut groups = [0; TILE];
                for ((group, &label), &gap) in groups.iter_mut().zip(labels).zip(gaps) {
                    *group = if gap == 0.0 { label } else { 0 };
                }
                self.residuals.add_block(&errors.residuals, &groups);
                self.squares.add_block(&errors.squares, &groups);
                if let Some((cells, levels)) = placed {
                    self.census.add_block(block, &groups, cells, levels);
                }
            },
        );
    }
}
