//! Training cells in memory, and their shuffling into batches.

use rand::{rngs::Xoshiro256PlusPlus, seq::SliceRandom};

use crate::cells::{Panel, Scaling};
use crate::numeric::tile::{TILE, Tile};
use crate::parallel::Parallel;
use crate::{Monitor, Result};

/// The preprocessed training cells. Each cell's values are contiguous, so fetching one touches few cache lines.
pub struct Examples {
    pub width: usize,
    pub rows: Vec<f32>,
    /// Each cell's class, and each class's weight in the loss. Both are empty for an autoencoder.
    pub labels: Vec<u32>,
    pub class_weights: Vec<f32>,
}

impl Examples {
    /// Reads the panel's cells, scales each marker by its range in them, and returns that scaling too.
    pub fn read(
        panel: &Panel,
        labels: Vec<u32>,
        class_weights: Vec<f32>,
        monitor: &Monitor,
    ) -> Result<(Self, Scaling)> {
        let width = panel.width();
        let mut rows = panel.scaled_rows(&Scaling::identity(width), monitor)?;
        let empty = || Scaling { low: vec![f32::INFINITY; width], high: vec![f32::NEG_INFINITY; width] };
        let range_of = |rows: &[f32]| {
            let Scaling { mut low, mut high } = empty();
            for row in rows.chunks_exact(width) {
                low.iter_mut().zip(row).for_each(|(low, value)| *low = value.min(*low));
                high.iter_mut().zip(row).for_each(|(high, value)| *high = value.max(*high));
            }
            Scaling { low, high }
        };
        let ranges: Vec<Scaling> = rows.chunks(4096 * width).par_map(range_of);
        let scaling =
            range_of(&ranges.into_iter().flat_map(|own| [own.low, own.high]).flatten().collect::<Vec<_>>());
        let (lows, scales): (Vec<f32>, Vec<f32>) = (0..width).map(|marker| scaling.of(marker)).unzip();
        rows.chunks_mut(4096 * width).par_for_each(|rows| {
            for row in rows.chunks_mut(width) {
                row.iter_mut()
                    .zip(&lows)
                    .zip(&scales)
                    .for_each(|((value, low), scale)| *value = (*value - low) * scale);
            }
        });
        Ok((Self { width, rows, labels, class_weights }, scaling))
    }

    pub fn row(&self, cell: u32) -> &[f32] {
        &self.rows[cell as usize * self.width..][..self.width]
    }

    pub fn mean(&self, cells: &[u32]) -> Vec<f32> {
        let mut mean = vec![0.0; self.width];
        for &cell in cells {
            mean.iter_mut().zip(self.row(cell)).for_each(|(mean, value)| *mean += value / cells.len() as f32);
        }
        mean
    }
}

/// The cells of one training step, in blocks of `TILE`. `inputs` has a tile per marker for each block.
#[derive(Default)]
pub struct Batch {
    pub cells: usize,
    pub inputs: Vec<Tile>,
    /// Each cell's weight in the loss, with a tile for each block. Lanes past the last cell have weight zero.
    pub weights: Vec<Tile>,
    pub labels: Vec<Tile>,
    pub total_weight: f32,
}

impl Batch {
    /// Pulls the inputs into the cache that the cores share.
    fn warm(&self) {
        if rayon::current_num_threads() > 1 {
            let lines = self.inputs.iter().flat_map(|tile| tile.0.as_chunks::<16>().0);
            std::hint::black_box(lines.fold(0, |all, line| all ^ line[0].to_bits()));
        }
    }

    pub fn load(&mut self, examples: &Examples, cells: &[u32]) {
        let (width, blocks) = (examples.width, cells.len().div_ceil(TILE));
        self.cells = cells.len();
        self.inputs.resize(blocks * width, Tile::ZERO);
        self.labels.resize(blocks, Tile::ZERO);
        self.weights.clear();
        self.weights.resize(blocks, Tile::ZERO);

        // Touching every row first lets the cache misses overlap.
        let mut touched = 0;
        for &cell in cells {
            let row = examples.row(cell);
            touched ^= row[0].to_bits() ^ row[width / 2].to_bits() ^ row[width - 1].to_bits();
            touched ^= examples.labels.get(cell as usize).unwrap_or(&0);
        }
        std::hint::black_box(touched);

        for (block, cells) in cells.chunks(TILE).enumerate() {
            let tiles = &mut self.inputs[block * width..][..width];
            let (groups, rest) = cells.as_chunks::<4>();
            for (group, cells) in groups.iter().enumerate() {
                let [a, b, c, d] = cells.map(|cell| examples.row(cell));
                for ((((tile, &a), &b), &c), &d) in tiles.iter_mut().zip(a).zip(b).zip(c).zip(d) {
                    tile.0.as_chunks_mut::<4>().0[group] = [a, b, c, d];
                }
            }
            for (lane, &cell) in (4 * groups.len()..).zip(rest) {
                tiles.iter_mut().zip(examples.row(cell)).for_each(|(tile, &value)| tile.0[lane] = value);
            }
            for (lane, &cell) in cells.iter().enumerate() {
                let label = examples.labels.get(cell as usize);
                self.labels[block].0[lane] = label.map_or(0.0, |&label| label as f32);
                self.weights[block].0[lane] =
                    label.map_or(1.0, |&label| examples.class_weights[label as usize]);
            }
        }
        self.total_weight = self.weights.iter().map(Tile::sum).sum();
    }
}

pub fn load_all(examples: &Examples, cells: &[u32], batch_size: usize) -> Vec<Batch> {
    let load = |cells: &[u32]| {
        let mut batch = Batch::default();
        batch.load(examples, cells);
        batch
    };
    cells.chunks(batch_size).par_map(load)
}

/// Supplies the training cells in batches, for one epoch after another.
pub struct Feed<'a> {
    examples: &'a Examples,
    order: Vec<u32>,
    batch_size: usize,
    /// `None` keeps the cells in the given order.
    rng: Option<Xoshiro256PlusPlus>,
    /// All the batches, if they are made once and reused in every epoch. Otherwise empty.
    kept: Vec<Batch>,
}

/// Gathering a batch from all over memory costs more than learning from it. So a set of at least this many
/// batches is divided into batches once, and only their order changes between epochs. That converges as well.
const KEPT_FROM: usize = 256;
/// Batches are not kept if they would hold more values than this, because they are a second copy of the cells.
const KEPT_VALUES: usize = 1 << 26;

impl<'a> Feed<'a> {
    pub fn new(
        examples: &'a Examples,
        cells: &[u32],
        batch_size: usize,
        rng: Option<Xoshiro256PlusPlus>,
    ) -> Self {
        Self { examples, order: cells.to_vec(), batch_size, rng, kept: Vec::new() }
    }

    pub fn epoch(&mut self, mut learn: impl FnMut(&Batch) -> Result<()> + Send) -> Result<()> {
        let (examples, size) = (self.examples, self.batch_size);
        let (batches, values) =
            (self.order.len().div_ceil(size), size.next_multiple_of(TILE) * examples.width);
        if let Some(rng) = &mut self.rng {
            if self.kept.is_empty() { self.order.shuffle(rng) } else { self.kept.shuffle(rng) }
        }
        if self.kept.is_empty() && batches >= KEPT_FROM && batches * values <= KEPT_VALUES {
            self.kept = load_all(examples, &self.order, size);
        }

        // Each step depends on the one before, so a second thread can only prepare the next batches. It
        // prepares as many together as fit in a core's own cache.
        let together = ((1 << 17) / values).max(1);
        if !self.kept.is_empty() {
            for first in (0..self.kept.len()).step_by(together) {
                let upcoming = self.kept[first..].iter();
                let warm = || upcoming.clone().skip(together).take(together).for_each(Batch::warm);
                rayon::join(|| upcoming.clone().take(together).try_for_each(&mut learn), warm).0?;
            }
            return Ok(());
        }
        let (mut ready, mut next) = (Vec::new(), Vec::new());
        let deal = |into: &mut Vec<Batch>, cells: &[u32]| {
            into.resize_with(cells.len().div_ceil(size), Batch::default);
            into.iter_mut().zip(cells.chunks(size)).for_each(|(batch, cells)| batch.load(examples, cells));
        };
        let mut hands = self.order.chunks(together * size);
        deal(&mut ready, hands.next().unwrap_or_default());
        for cells in hands {
            rayon::join(|| ready.iter().try_for_each(&mut learn), || deal(&mut next, cells)).0?;
            std::mem::swap(&mut ready, &mut next);
        }
        ready.iter().try_for_each(learn)
    }
}
