use faer::MatMut;

use super::density::{Densities, floors};
use super::layers::Workspace;
use super::loss::softmax;
use super::predictor::{Outputs, Predictor, with_outputs};
use super::ranges::{Ranges, write_column};
use crate::cells::{Panel, Scaling};
use crate::numeric::dense::split_rows;
use crate::numeric::tile::{TILE, Tile, with_simd};
use crate::numeric::{fast, vectorised};
use crate::{Monitor, Result};

/// The kind of prediction that is wanted, and where to write it. A cell with a missing value gets `unassigned` or
/// `missing`. So does a cell that belongs to none of the classes, unless its novelty is what is wanted.
pub enum Decision<'a> {
    /// Each cell's class, counting from one. A cell whose highest probability is under `threshold` is unassigned.
    Classes { out: &'a mut [i32], threshold: f32, unassigned: i32 },
    /// A cells × classes matrix of probabilities.
    Probabilities { out: MatMut<'a, f64>, missing: f64 },
    /// One column of novelties. This needs the classes' densities.
    Novelty { out: MatMut<'a, f64>, missing: f64 },
}

/// What the training cells of each class looked like.
pub struct Known<'a> {
    pub densities: Densities<'a>,
    /// A cell belongs to none of the classes if its novelty in its most probable class is above this.
    pub limit: f32,
}

pub struct Classified {
    pub ranges: Ranges,
    /// The number of cells that belong to none of the classes.
    pub unknown: usize,
}

pub fn classify(
    panel: &Panel,
    scaling: &Scaling,
    (network, known): (&dyn Predictor, Option<&Known>),
    decision: Decision,
    monitor: &Monitor,
) -> Result<Classified> {
    let empty = || Classified { ranges: Ranges::new(panel.width()), unknown: 0 };
    let (decisions, floors) = (decision.split(panel.span_length()), floors(panel, scaling));
    let mut spans: Vec<_> = decisions.into_iter().map(|decision| (decision, empty())).collect();
    panel.scan(&mut spans, monitor, |(decision, found), own, cells| {
        with_outputs(panel, cells.clone(), scaling, &[network], monitor, |tiles, outputs| {
            let (mut work, mut all_gaps, mut classes) = (Workspace::default(), Vec::new(), Vec::new());
            let mut chances = Vec::new();
            for (at, block) in tiles.chunks_exact(panel.width()).enumerate() {
                let first = own.start + at * TILE;
                let count = TILE.min(own.end - first);
                let (gaps, winners) =
                    probabilities(&outputs[0], (at, block, count), &mut work, &mut found.ranges);
                decision.record(first, &gaps.0[..count], work.output(), winners);
                all_gaps.extend_from_slice(&gaps.0[..count]);
                classes.extend(winners[0].0[..count].iter().map(|&class| class as u32));
                chances.extend_from_slice(&winners[1].0[..count]);
            }
            if let Some(known) = known {
                let mut novelty = known.densities.novelty(tiles, &floors, cells.start, &classes);
                add_doubt(&mut novelty, &chances);
                found.unknown += decision.record_novelty(own.start, &novelty, &all_gaps, known.limit);
            }
        })
    })?;
    let merge = |all: Classified, (_, own): (_, Classified)| Classified {
        ranges: all.ranges.merge(own.ranges),
        unknown: all.unknown + own.unknown,
    };
    Ok(spans.into_iter().fold(empty(), merge))
}

/// Raises the novelty of cells whose best class has a low probability. Such cells lie between the classes,
/// which is where new types tend to be.
fn add_doubt(novelty: &mut [f32], chances: &[f32]) {
    vectorised(
        #[inline(always)]
        || {
            for (novelty, &chance) in novelty.iter_mut().zip(chances) {
                *novelty -= 2.0 * std::f32::consts::LOG10_E * fast::ln(chance);
            }
        },
    );
}

with_simd! {
    /// Leaves a block's class probabilities in the workspace. Returns its gaps, as `Ranges::observe` does,
    /// and each cell's best class with that class's probability.
    fn probabilities<'a>(
        simd, outputs: &'a Outputs<'a>, cells: (usize, &'a [Tile], usize), work: &'a mut Workspace,
        ranges: &'a mut Ranges,
    ) -> (Tile, [Tile; 2]) {
        let (at, block, count) = cells;
        let gaps = ranges.observe(block, count);
        outputs.load(simd, at, block, work);
        softmax(work.output());
        let [mut best, mut highest] = [Tile::ZERO; 2];
        for (class, tile) in work.output().iter().enumerate() {
            for lane in 0..TILE {
                // Classes come in rising order, so `max` keeps the latest class that beat all the earlier ones.
                let winner = class as f32 * f32::from(tile.0[lane] > highest.0[lane]);
                best.0[lane] = best.0[lane].max(winner);
                highest.0[lane] = highest.0[lane].max(tile.0[lane]);
            }
        }
        (gaps, [best, highest])
    }
}

impl Decision<'_> {
    fn split(self, span: usize) -> Vec<Self> {
        match self {
            Self::Classes { out, threshold, unassigned } => {
                out.chunks_mut(span).map(|out| Self::Classes { out, threshold, unassigned }).collect()
            }
            Self::Probabilities { out, missing } => {
                split_rows(out, span).into_iter().map(|out| Self::Probabilities { out, missing }).collect()
            }
            Self::Novelty { out, missing } => {
                split_rows(out, span).into_iter().map(|out| Self::Novelty { out, missing }).collect()
            }
        }
    }

    /// Writes the novelties if they are wanted. Otherwise it erases the predictions of the cells whose
    /// novelty is above `limit`. Returns the number of such cells.
    fn record_novelty(&mut self, first: usize, novelty: &[f32], gaps: &[f32], limit: f32) -> usize {
        if let Self::Novelty { out, missing } = self {
            write_column(out.as_mut(), (first, 0), novelty, gaps, *missing);
        }
        let mut unknown = 0;
        for cell in (0..novelty.len()).filter(|&cell| novelty[cell] + gaps[cell] > limit) {
            unknown += 1;
            match self {
                Self::Classes { out, unassigned, .. } => out[first + cell] = *unassigned,
                Self::Probabilities { out, missing } => out.as_mut().row_mut(first + cell).fill(*missing),
                Self::Novelty { .. } => {}
            }
        }
        unknown
    }

    fn record(&mut self, first: usize, gaps: &[f32], probabilities: &[Tile], [best, highest]: [Tile; 2]) {
        match self {
            Self::Classes { out, threshold, unassigned } => {
                for (((out, gap), best), highest) in
                    out[first..].iter_mut().zip(gaps).zip(best.0).zip(highest.0)
                {
                    *out = if highest + gap >= *threshold { best as i32 + 1 } else { *unassigned };
                }
            }
            Self::Probabilities { out, missing } => {
                for (class, tile) in probabilities.iter().enumerate() {
                    write_column(out.as_mut(), (first, class), &tile.0, gaps, *missing);
                }
            }
            Self::Novelty { .. } => {}
        }
    }
}
