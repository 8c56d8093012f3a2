use crate::parallel::Parallel;
use rayon::slice::ParallelSliceMut;

/// Cells as points in space. Cells with identical values are one point, so many duplicates cost no more to
/// search than a single cell.
pub struct Points {
    pub dimensions: usize,
    rows: Vec<f64>,
    /// The cells, sorted so that those of one point are together. `starts` says where each point's cells begin.
    cells: Vec<u32>,
    starts: Vec<u32>,
}

impl Points {
    /// `rows` holds finite values, cell after cell.
    pub fn new(dimensions: usize, mut rows: Vec<f64>) -> Self {
        // Adding zero turns -0.0 into 0.0, so that equal values have equal bits.
        rows.chunks_mut(1 << 16).par_for_each(|values| values.iter_mut().for_each(|value| *value += 0.0));
        let bits =
            |cell: u32| bytemuck::cast_slice::<f64, u64>(&rows[cell as usize * dimensions..][..dimensions]);
        let mix = |hash: u64, &word: &u64| (hash.rotate_left(29) ^ word).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let count = (rows.len() / dimensions) as u32;
        let mut keyed: Vec<(u64, u32)> = (0..count).par_map(|cell| (bits(cell).iter().fold(0, mix), cell));
        let by_value = |a: &(u64, u32), b: &(u64, u32)| a.0.cmp(&b.0).then_with(|| bits(a.1).cmp(bits(b.1)));
        keyed.par_sort_unstable_by(|a, b| by_value(a, b).then(a.1.cmp(&b.1)));

        let mut starts = vec![0];
        for run in keyed.chunk_by(|a, b| by_value(a, b).is_eq()) {
            starts.push(starts[starts.len() - 1] + run.len() as u32);
        }
        Self { dimensions, cells: keyed.into_iter().map(|(_, cell)| cell).collect(), rows, starts }
    }

    /// Scales each cell to length one first, so that Euclidean distance ranks neighbours as cosine distance
    /// does. If a cell has length zero, the error is the position of the first such cell.
    pub fn on_sphere(dimensions: usize, mut rows: Vec<f64>) -> Result<Self, usize> {
        for (cell, row) in rows.chunks_exact_mut(dimensions).enumerate() {
            let length = row.iter().map(|value| value * value).sum::<f64>().sqrt();
            if length == 0.0 {
                return Err(cell);
            }
            row.iter_mut().for_each(|value| *value /= length);
        }
        Ok(Self::new(dimensions, rows))
    }

    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn cells(&self) -> usize {
        self.cells.len()
    }

    pub fn cells_at(&self, point: usize) -> &[u32] {
        &self.cells[self.starts[point] as usize..self.starts[point + 1] as usize]
    }

    pub fn row(&self, point: usize) -> &[f64] {
        &self.rows[self.cells_at(point)[0] as usize * self.dimensions..][..self.dimensions]
    }

    pub fn squared_distance(&self, a: usize, b: usize) -> f64 {
        self.row(a).iter().zip(self.row(b)).map(|(a, b)| (a - b) * (a - b)).sum()
    }

    /// Renumbers the points, so that point `i` is the one that was `order[i]`.
    pub(super) fn reorder(&mut self, order: &[u32]) {
        let (mut cells, mut starts) = (Vec::with_capacity(self.cells.len()), vec![0]);
        for &point in order {
            cells.extend(self.cells_at(point as usize));
            starts.push(cells.len() as u32);
        }
        (self.cells, self.starts) = (cells, starts);
    }
}
