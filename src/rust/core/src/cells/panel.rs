//! Chosen markers of chosen cells, read a block at a time for the cytometry methods.

use std::ops::Range;

use super::CellSource;
use crate::numeric::tile::{TILE, Tile};
use crate::numeric::{fast, vectorised};
use crate::parallel::Parallel;
use crate::{Monitor, Result, memory};

pub struct Panel<'a> {
    pub source: &'a dyn CellSource,
    /// Columns of the source. `None` means all of them, in order.
    pub cells: Option<Vec<usize>>,
    pub markers: Vec<usize>,
    /// For `asinh(x / cofactor)`, by marker. A marker whose cofactor is NaN stays as it is.
    pub cofactors: Option<Vec<f64>>,
}

/// Takes each marker's transformed values from `[low, high]` to `[0, 1]`, without clipping.
#[derive(Clone, Debug)]
pub struct Scaling {
    pub low: Vec<f32>,
    pub high: Vec<f32>,
}

impl Scaling {
    pub fn identity(markers: usize) -> Self {
        Self { low: vec![0.0; markers], high: vec![1.0; markers] }
    }

    /// What to subtract, and then multiply by. A constant marker is only shifted.
    pub fn of(&self, marker: usize) -> (f32, f32) {
        let range = self.high[marker] - self.low[marker];
        (self.low[marker], if range > 1e-20 { 1.0 / range } else { 1.0 })
    }
}

impl Panel<'_> {
    pub fn count(&self) -> usize {
        self.cells.as_ref().map_or(self.source.cells(), Vec::len)
    }

    pub fn width(&self) -> usize {
        self.markers.len()
    }

    /// Cells read at a time: few enough to stay in cache, unless each read is costly.
    pub fn block_length(&self) -> usize {
        let values = if self.source.is_remote() { 1 << 22 } else { 1 << 16 };
        (values / self.width()).next_multiple_of(TILE).max(TILE)
    }

    /// Cells in each parallel task.
    pub fn span_length(&self) -> usize {
        self.count().div_ceil(64).max(1).next_multiple_of(self.block_length())
    }

    /// Calls `work` on each block in turn within spans that run in parallel, each with a state.
    /// `work` gets the block's cells within the span, and within the panel.
    pub fn scan<S: Send>(
        &self,
        states: &mut [S],
        monitor: &Monitor,
        work: impl Fn(&mut S, Range<usize>, Range<usize>) -> Result<()> + Sync,
    ) -> Result<()> {
        let (span, block) = (self.span_length(), self.block_length());
        assert_eq!(states.len(), self.count().div_ceil(span));
        monitor.expect(self.count());
        states.iter_mut().enumerate().par_try_for_each(|(at, state)| {
            let (first, length) = (at * span, span.min(self.count() - at * span));
            for start in (0..length).step_by(block) {
                monitor.check()?;
                let end = length.min(start + block);
                work(state, start..end, first + start..first + end)?;
                monitor.advance(end - start);
            }
            Ok(())
        })
    }

    /// Visits each marker's stored values in a range of the panel's cells.
    pub fn visit(&self, cells: Range<usize>, mut visit: impl FnMut(usize, &[f64])) -> Result<()> {
        match &self.cells {
            Some(columns) => self.source.visit_markers(&columns[cells], &self.markers, &mut visit),
            None => self.source.visit_markers(&cells.collect::<Vec<_>>(), &self.markers, &mut visit),
        }
    }

    /// Lends `work` the transformed and scaled cells, a tile per marker for each block of `TILE`.
    /// Lanes past the last cell hold arbitrary values.
    pub fn with_tiles(
        &self,
        cells: Range<usize>,
        scaling: &Scaling,
        work: impl FnOnce(&[Tile]),
    ) -> Result<()> {
        thread_local!(static BUFFER: std::cell::Cell<Vec<Tile>> = const { std::cell::Cell::new(Vec::new()) });
        let mut tiles = BUFFER.take();
        self.read_tiles(cells, scaling, &mut tiles)?;
        work(&tiles);
        BUFFER.set(tiles);
        Ok(())
    }

    fn read_tiles(&self, cells: Range<usize>, scaling: &Scaling, tiles: &mut Vec<Tile>) -> Result<()> {
        let width = self.width();
        tiles.resize(cells.len().div_ceil(TILE) * width, Tile::ZERO);
        self.visit(cells, |marker, values| {
            let (low, scale) = scaling.of(marker);
            let inverse = self.cofactors.as_ref().map(|cofactors| (1.0 / cofactors[marker]) as f32);
            vectorised(
                #[inline(always)]
                || {
                    for (tile, values) in tiles[marker..].iter_mut().step_by(width).zip(values.chunks(TILE)) {
                        match <&[f64; TILE]>::try_from(values) {
                            Ok(whole) => (0..TILE).for_each(|lane| tile.0[lane] = whole[lane] as f32),
                            Err(_) => {
                                tile.0.iter_mut().zip(values).for_each(|(out, &value)| *out = value as f32)
                            }
                        }
                        match inverse.filter(|inverse| !inverse.is_nan()) {
                            Some(inverse) => tile.update(
                                #[inline(always)]
                                |value| (fast::asinh(value * inverse) - low) * scale,
                            ),
                            None => tile.update(|value| (value - low) * scale),
                        }
                    }
                },
            );
        })
    }

    /// Transformed and scaled values, cell after cell.
    pub fn scaled_rows(&self, scaling: &Scaling, monitor: &Monitor) -> Result<Vec<f32>> {
        let width = self.width();
        memory::require(size_of::<f32>() * self.count() * width)?;
        let mut rows = vec![0.0; self.count() * width];
        let mut spans: Vec<_> = rows.chunks_mut(self.span_length() * width).collect();
        self.scan(&mut spans, monitor, |rows, own, cells| {
            self.with_tiles(cells, scaling, |tiles| {
                for (at, row) in rows[own.start * width..own.end * width].chunks_exact_mut(width).enumerate()
                {
                    let block = &tiles[at / TILE * width..];
                    row.iter_mut().zip(block).for_each(|(value, tile)| *value = tile.0[at % TILE]);
                }
            })
        })?;
        Ok(rows)
    }

    /// Transformed values in double precision, cell after cell.
    pub fn exact_rows(&self, monitor: &Monitor) -> Result<Vec<f64>> {
        let width = self.width();
        // A search keeps two more copies, in single precision.
        memory::require(2 * size_of::<f64>() * self.count() * width)?;
        let mut rows = vec![0.0; self.count() * width];
        let mut spans: Vec<_> = rows.chunks_mut(self.span_length() * width).collect();
        self.scan(&mut spans, monitor, |rows, own, cells| {
            self.visit(cells, |marker, values| {
                let cofactor = self.cofactors.as_ref().map(|cofactors| cofactors[marker]);
                for (out, &value) in rows[own.start * width + marker..].iter_mut().step_by(width).zip(values)
                {
                    *out = cofactor.map_or(value, |cofactor| transformed(value, cofactor));
                }
            })
        })?;
        Ok(rows)
    }

    /// A number that depends on a cell's values alone, or `None` if one of them is not finite.
    pub fn fingerprints(&self, monitor: &Monitor) -> Result<Vec<Option<u16>>> {
        let mut prints = vec![None; self.count()];
        let mut spans: Vec<_> = prints.chunks_mut(self.span_length()).collect();
        self.scan(&mut spans, monitor, |prints, own, cells| {
            let (mut sums, mut zeros) = (vec![0u32; own.len()], vec![0f32; own.len()]);
            self.visit(cells, |_, values| {
                vectorised(
                    #[inline(always)]
                    || {
                        for ((sum, zero), &value) in sums.iter_mut().zip(&mut zeros).zip(values) {
                            let value = value as f32;
                            *sum = (sum.rotate_left(13) ^ value.to_bits()).wrapping_mul(0x9E37_79B1);
                            // NaN unless the square is finite, which asinh needs.
                            *zero += value * value * 0.0;
                        }
                    },
                );
            })?;
            for ((print, sum), zero) in prints[own].iter_mut().zip(sums).zip(zeros) {
                *print = (zero == 0.0).then_some((sum >> 16) as u16);
            }
            Ok(())
        })?;
        Ok(prints)
    }
}

pub(super) fn transformed(value: f64, cofactor: f64) -> f64 {
    if cofactor.is_nan() { value } else { exact_asinh(value / cofactor) }
}

/// Within 1e-16 in absolute terms, which is what distances need, at a third of `asinh`'s cost.
pub(super) fn exact_asinh(x: f64) -> f64 {
    (x.abs() + (x * x + 1.0).sqrt()).ln().copysign(x)
}
