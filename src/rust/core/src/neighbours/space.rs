use faer::MatRef;

use crate::parallel::Parallel;
use crate::{Error, Result};

/// The most cells in a sample.
const MOST_SAMPLED: usize = 30_000;

/// The cells' coordinates. They are centred and divided by one common scale, so single precision is enough.
pub struct Space {
    pub dimensions: usize,
    /// The coordinates of one cell after another.
    pub rows: Vec<f32>,
}

impl Space {
    /// Takes the rows `cells` of `points`, which must be finite.
    pub fn new(points: MatRef<f64>, cells: &[usize]) -> Result<Self> {
        let dimensions = points.ncols();
        let mean = |j: usize| cells.iter().map(|&cell| points[(cell, j)] / cells.len() as f64).sum::<f64>();
        let means: Vec<f64> = (0..dimensions).par_map(mean);
        let reach =
            |j: usize| cells.iter().map(|&cell| (points[(cell, j)] - means[j]).abs()).fold(0.0, f64::max);
        let scale = (0..dimensions).par_map(reach).into_iter().fold(f64::MIN_POSITIVE, f64::max);
        if !scale.is_finite() {
            return Err(Error::Degenerate("the coordinates are too large"));
        }
        let mut rows = vec![0.0; cells.len() * dimensions];
        rows.chunks_mut(dimensions).zip(cells).par_for_each(|(row, &cell)| {
            (0..dimensions).for_each(|j| row[j] = ((points[(cell, j)] - means[j]) / scale) as f32);
        });
        Ok(Self { dimensions, rows })
    }

    pub fn cells(&self) -> usize {
        self.rows.len() / self.dimensions
    }

    /// Picks one cell from each of many equal stretches of the data. Its place in the stretch comes from
    /// multiples of the golden ratio, so that the sample does not follow a repeating pattern in the cells'
    /// order.
    pub fn sample(&self) -> Vec<usize> {
        let (cells, count) = (self.cells(), self.cells().min(MOST_SAMPLED));
        let place = |at: usize| {
            let (first, end) = (at * cells / count, (at + 1) * cells / count);
            first + ((at as f64 * 0.618_034).fract() * (end - first) as f64) as usize
        };
        (0..count).map(place).collect()
    }
}
