use std::borrow::Cow;
use std::ops::Range;

use super::group::read_groups;
use crate::numeric::{dense::add_scaled, vectorised};
use crate::{Monitor, Result};

/// One cell's values, borrowed from the source wherever it stores them in this form.
#[derive(Debug, Clone)]
pub struct Cell<'a> {
    /// The genes that have a value, ascending. `None` means all of them.
    pub genes: Option<Cow<'a, [i32]>>,
    pub values: Cow<'a, [f64]>,
}

impl<'a> Cell<'a> {
    pub fn dense(values: impl Into<Cow<'a, [f64]>>) -> Self {
        Self { genes: None, values: values.into() }
    }

    /// From `(gene, value)` pairs in ascending order of gene. Zeros are left out.
    pub fn from_entries(entries: impl Iterator<Item = (usize, f64)>) -> Self {
        let (mut genes, mut values): (Vec<i32>, Vec<f64>) =
            entries.filter(|&(_, value)| value != 0.0).map(|(gene, value)| (gene as i32, value)).unzip();
        genes.shrink_to_fit();
        values.shrink_to_fit();
        Self { genes: Some(genes.into()), values: values.into() }
    }

    /// Leaves out the zeros of a value for every gene.
    pub fn from_dense<T: Copy + Default + PartialEq>(stored: &[T], widen: impl Fn(T) -> f64) -> Self {
        let (mut genes, mut values) = (Vec::new(), Vec::new());
        vectorised(
            #[inline(always)]
            || {
                let count = stored.iter().filter(|&&value| value != T::default()).count();
                (genes, values) = (Vec::with_capacity(count), Vec::with_capacity(count));
                // A bit for each value, since a branch on each could not be predicted.
                for (first, run) in (0..).step_by(64).zip(stored.chunks(64)) {
                    let bits =
                        run.iter().enumerate().map(|(at, &value)| u64::from(value != T::default()) << at);
                    let mut left = bits.fold(0, |all, bit| all | bit);
                    while left != 0 {
                        genes.push(first + left.trailing_zeros() as i32);
                        values.push(widen(run[left.trailing_zeros() as usize]));
                        left &= left - 1;
                    }
                }
            },
        );
        Self { genes: Some(genes.into()), values: values.into() }
    }

    /// From pairs in any order. A gene that comes more than once gets the sum of its values.
    pub fn from_unordered(mut entries: Vec<(usize, f64)>) -> Self {
        entries.sort_by_key(|&(gene, _)| gene);
        let runs = entries.chunk_by(|a, b| a.0 == b.0);
        Self::from_entries(runs.map(|run| (run[0].0, run.iter().map(|&(_, value)| value).sum())))
    }

    /// Visits the stored values in order of gene.
    #[inline(always)]
    pub fn for_each(&self, mut visit: impl FnMut(usize, f64)) {
        match &self.genes {
            Some(genes) => {
                for (&gene, &value) in genes.iter().zip(self.values.iter()) {
                    visit(gene as usize, value);
                }
            }
            None => {
                for (gene, &value) in self.values.iter().enumerate() {
                    visit(gene, value);
                }
            }
        }
    }

    #[inline]
    pub fn get(&self, gene: usize) -> f64 {
        match &self.genes {
            None => self.values[gene],
            Some(genes) => genes.binary_search(&(gene as i32)).map_or(0.0, |at| self.values[at]),
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = (usize, f64)> {
        let gene = |at: usize| self.genes.as_ref().map_or(at, |genes| genes[at] as usize);
        let values = self.values.iter().enumerate();
        values.map(move |(at, &value)| (gene(at), value))
    }

    /// Adds `scale` times this cell to a dense vector.
    #[inline(always)]
    pub fn add_to(&self, sums: &mut [f64], scale: f64) {
        if self.genes.is_some() {
            self.for_each(|gene, value| sums[gene] += scale * value);
        } else {
            add_scaled(sums, scale, &self.values);
        }
    }

    /// Writes the values of a range of genes, zeros included.
    pub fn fill(&self, genes: Range<usize>, out: &mut [f64]) {
        let Some(stored) = &self.genes else {
            return out.copy_from_slice(&self.values[genes]);
        };
        out.fill(0.0);
        let [from, to] = [genes.start, genes.end].map(|end| stored.partition_point(|&g| (g as usize) < end));
        for (&gene, &value) in stored[from..to].iter().zip(&self.values[from..to]) {
            out[gene as usize - genes.start] = value;
        }
    }

    pub fn into_sparse(self) -> Self {
        match self.genes {
            Some(_) => self,
            None => Self::from_dense(&self.values, |value| value),
        }
    }

    /// Sparse if that takes less room.
    pub fn compacted(self) -> Self {
        let zeros = self.values.iter().filter(|&&value| value == 0.0).count();
        if 2 * zeros > self.values.len() { self.into_sparse() } else { self }
    }

    pub fn into_owned(self) -> Cell<'static> {
        Cell {
            genes: self.genes.map(|genes| genes.into_owned().into()),
            values: self.values.into_owned().into(),
        }
    }

    /// Replaces each stored value by `f(gene, value)`.
    #[inline(always)]
    pub fn map(mut self, mut f: impl FnMut(usize, f64) -> f64) -> Self {
        let values = self.values.to_mut().iter_mut();
        match &self.genes {
            Some(genes) => {
                values.zip(genes.iter()).for_each(|(value, &gene)| *value = f(gene as usize, *value))
            }
            None => values.enumerate().for_each(|(gene, value)| *value = f(gene, *value)),
        }
        self
    }

    /// Moves gene `g` to `destination[g]`, or drops it, among `genes` genes in all.
    pub fn renumber(&self, destination: &[Option<usize>], genes: usize) -> Cell<'static> {
        let moved = self.entries().filter_map(|(gene, value)| Some((destination[gene]?, value)));
        if self.genes.is_none() {
            let mut values = vec![0.0; genes];
            moved.for_each(|(gene, value)| values[gene] = value);
            return Cell::dense(values);
        }
        Cell::from_unordered(moved.collect())
    }
}

/// Cells that have been read, in whatever form takes the least work to keep.
pub trait Block: Send + Sync {
    fn cell(&self, at: usize) -> Result<Cell<'_>>;
}

impl Block for Vec<Cell<'_>> {
    fn cell(&self, at: usize) -> Result<Cell<'_>> {
        let Cell { genes, values } = &self[at];
        Ok(Cell { genes: genes.as_deref().map(Cow::from), values: Cow::from(&values[..]) })
    }
}

/// A genes × cells matrix that hands out blocks of cells.
pub trait CellSource: Sync {
    fn genes(&self) -> usize;

    fn cells(&self) -> usize;

    /// Roughly the bytes that reading one cell allocates: zero when it is borrowed.
    fn bytes_per_cell(&self) -> usize;

    /// Reads the given cells, whose positions ascend.
    fn read(&self, cells: &[usize]) -> Result<Vec<Cell<'_>>>;

    /// As `read`, but a file may leave its bytes in `buffer`, and decode each cell only when it is wanted.
    fn hold<'a>(&'a self, cells: &[usize], _buffer: &'a mut Vec<u8>) -> Result<Box<dyn Block + 'a>> {
        Ok(Box::new(self.read(cells)?))
    }

    /// Whether each read has a high fixed cost, so that few large ones are best.
    fn is_remote(&self) -> bool {
        false
    }

    /// Enough for a read to be worth its cost, and few enough to stay in cache.
    fn cells_per_read(&self) -> usize {
        let bytes = if self.is_remote() { 1 << 25 } else { 1 << 21 };
        (bytes / self.bytes_per_cell().max(1)).max(1)
    }

    /// The bytes of cells that may be read ahead of the work on them.
    fn budget(&self) -> usize {
        1 << 30
    }

    /// Visits each of `markers` in turn, with its values in `cells`, which may be in any order.
    fn visit_markers(
        &self,
        cells: &[usize],
        markers: &[usize],
        visit: &mut dyn FnMut(usize, &[f64]),
    ) -> Result<()> {
        let block = read_groups(self, &[cells], &Monitor::default())?.remove(0);
        let mut values = vec![0.0; cells.len()];
        for (at, &marker) in markers.iter().enumerate() {
            values.iter_mut().zip(&block).for_each(|(value, cell)| *value = cell.get(marker));
            visit(at, &values);
        }
        Ok(())
    }
}

/// Whether the cells follow one another without a gap.
pub fn is_run(cells: &[usize]) -> bool {
    cells.iter().enumerate().fold(true, |is_run, (at, &cell)| is_run & (cell == cells[0] + at))
}
