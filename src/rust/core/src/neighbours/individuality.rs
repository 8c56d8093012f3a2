//! For each cell, the posterior probability of each sample, given the samples that its neighbours come from.

use faer::Mat;

use super::search::search;
use super::{Points, Reach};
use crate::numeric::{Tally, dense::contiguous, order};
use crate::parallel::Parallel;
use crate::{Error, Monitor, Result};

pub struct Samples {
    pub of_cell: Vec<u32>,
    /// For each sample, its prior divided by its number of cells.
    pub weights: Vec<f64>,
}

/// The posteriors of some cells, stored sparsely. Each cell has a run of the samples whose probability is not zero.
#[derive(Default)]
struct Rows {
    /// Each cell, and where its run ends.
    cells: Vec<(u32, usize)>,
    samples: Vec<u32>,
    values: Vec<f64>,
}

impl Rows {
    /// Adds a cell's posteriors, from its neighbours counted by sample. The cell was counted as its own neighbour
    /// with `own_weight`, which is taken out again.
    fn push(&mut self, neighbours: &Tally, samples: &Samples, cell: u32, own_weight: f64) {
        let (own, start) = (samples.of_cell[cell as usize], self.values.len());
        for (sample, count) in neighbours.sums() {
            let others = count - if sample == own { own_weight } else { 0.0 };
            let value = others * samples.weights[sample as usize];
            if value > 0.0 {
                self.samples.push(sample);
                self.values.push(value);
            }
        }
        let scale = 1.0 / self.values[start..].iter().sum::<f64>();
        self.values[start..].iter_mut().for_each(|value| *value *= scale);
        self.cells.push((cell, self.values.len()));
    }
}

/// A sparse cells × samples matrix of posteriors. A cell with no neighbours has an empty row.
pub struct Posteriors<'a> {
    samples: &'a Samples,
    parts: Vec<Rows>,
    /// For each cell, which of `parts` holds its row, and the position of the row there.
    places: Vec<(u32, u32)>,
}

impl<'a> Posteriors<'a> {
    pub fn from_points(
        mut points: Points,
        samples: &'a Samples,
        reach: Reach,
        monitor: &Monitor,
    ) -> Result<Self> {
        let new_state = || (Tally::new(samples.weights.len()), Rows::default());
        let states = search(&mut points, reach, monitor, new_state, |(tally, rows), points, neighbours| {
            tally.clear();
            for &(point, weight) in neighbours {
                points
                    .cells_at(point)
                    .iter()
                    .for_each(|&cell| tally.add(samples.of_cell[cell as usize], weight));
            }
            let (point, own_weight) = neighbours[0];
            points.cells_at(point).iter().for_each(|&cell| rows.push(tally, samples, cell, own_weight));
        })?;
        Self::new(samples, states.into_iter().map(|(_, rows)| rows).collect())
    }

    /// Uses a given graph, in which cell `i` has the neighbours `neighbours[starts[i]..starts[i + 1]]`. A
    /// cell is never counted as its own neighbour.
    pub fn from_graph(starts: &[i32], neighbours: &[i32], samples: &'a Samples) -> Result<Self> {
        let (mut tally, mut rows) = (Tally::new(samples.weights.len()), Rows::default());
        for (cell, ends) in starts.windows(2).enumerate() {
            let others = neighbours[ends[0] as usize..ends[1] as usize]
                .iter()
                .filter(|&&other| other as usize != cell);
            tally.clear();
            others.for_each(|&other| tally.add(samples.of_cell[other as usize], 1.0));
            rows.push(&tally, samples, cell as u32, 0.0);
        }
        Self::new(samples, vec![rows])
    }

    fn new(samples: &'a Samples, parts: Vec<Rows>) -> Result<Self> {
        let mut places = vec![(0, 0); samples.of_cell.len()];
        for (part, rows) in (0..).zip(&parts) {
            (0..).zip(&rows.cells).for_each(|(at, &(cell, _))| places[cell as usize] = (part, at));
        }
        let posteriors = Self { samples, parts, places };
        if posteriors.entries() > i32::MAX as usize {
            return Err(Error::Source("the posteriors would have over 2^31 entries: use fewer cells".into()));
        }
        Ok(posteriors)
    }

    pub fn entries(&self) -> usize {
        self.parts.iter().map(|rows| rows.values.len()).sum()
    }

    fn row(&self, cell: usize) -> impl ExactSizeIterator<Item = (usize, f64)> {
        let (rows, at) = (&self.parts[self.places[cell].0 as usize], self.places[cell].1 as usize);
        let run = at.checked_sub(1).map_or(0, |before| rows.cells[before].1)..rows.cells[at].1;
        rows.samples[run.clone()]
            .iter()
            .zip(&rows.values[run])
            .map(|(&sample, &value)| (sample as usize, value))
    }

    pub fn cells_without_neighbours(&self) -> usize {
        (0..self.places.len()).filter(|&cell| self.row(cell).len() == 0).count()
    }

    /// Writes the matrix in compressed sparse column form, and returns where each column starts. `cells` and
    /// `values` must each have room for `entries()` items.
    pub fn write_columns(&self, cells: &mut [i32], values: &mut [f64]) -> Vec<i32> {
        let mut starts = vec![0; self.samples.weights.len() + 1];
        self.parts.iter().flat_map(|rows| &rows.samples).for_each(|&sample| starts[sample as usize + 1] += 1);
        (1..starts.len()).for_each(|sample| starts[sample] += starts[sample - 1]);
        let mut next = starts.clone();
        for cell in 0..self.places.len() {
            for (sample, value) in self.row(cell) {
                let at = next[sample] as usize;
                (cells[at], values[at]) = (cell as i32, value);
                next[sample] += 1;
            }
        }
        starts
    }

    /// Samples × samples: each row is the mean or median over that sample's cells with neighbours.
    pub fn similarity(&self, median: bool) -> Mat<f64> {
        let count = self.samples.weights.len();
        let mut members = vec![Vec::new(); count];
        for (cell, &sample) in
            self.samples.of_cell.iter().enumerate().filter(|&(cell, _)| self.row(cell).len() > 0)
        {
            members[sample as usize].push(cell);
        }
        let mut transposed = Mat::zeros(count, count);
        let columns: Vec<_> = transposed.col_iter_mut().map(contiguous).collect();
        columns.into_iter().zip(members).par_for_each(|(out, cells)| {
            let entries = cells.iter().flat_map(|&cell| self.row(cell));
            if cells.is_empty() {
                out.fill(f64::NAN);
            } else if median {
                let mut values = vec![Vec::new(); count];
                entries.for_each(|(sample, value)| values[sample].push(value));
                for (out, mut values) in
                    out.iter_mut().zip(values).filter(|(_, values)| 2 * values.len() >= cells.len())
                {
                    values.resize(cells.len(), 0.0);
                    *out = order::median(&mut values);
                }
            } else {
                entries.for_each(|(sample, value)| out[sample] += value);
                out.iter_mut().for_each(|sum| *sum /= cells.len() as f64);
            }
        });
        transposed.transpose().to_owned()
    }
}
