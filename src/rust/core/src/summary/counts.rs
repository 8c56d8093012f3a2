//! Sums the counts of every type in every sample, in one sweep through the source.

use super::SampledCells;
use crate::cells::{Cell, CellSource, for_each_stretch, in_source_order};
use crate::numeric::vectorised;
use crate::parallel::Parallel;
use crate::{Error, Monitor, Result};

/// Genes × samples, by column. Whole counts take half the memory.
pub enum Sums {
    Whole(Vec<i32>),
    Fractional(Vec<f64>),
}

pub struct CountSums {
    pub sums: Sums,
    /// As in `Summary`.
    pub squares: Vec<f64>,
    pub detected: Vec<f64>,
    /// Each gene's counts in all samples.
    pub totals: Vec<f64>,
    /// Each cell's counts of all genes.
    pub depth: Vec<f64>,
    /// The smallest value, or zero. Counts are never negative.
    pub smallest: f64,
}

pub fn sum_counts(
    source: &dyn CellSource,
    types: &[SampledCells],
    monitor: &Monitor,
) -> Result<Vec<CountSums>> {
    monitor.expect(types.iter().map(|own| own.cells.len()).sum());
    match sweep::<i32>(source, types, monitor) {
        Err(NOT_WHOLE) => sweep::<f64>(source, types, monitor),
        found => found,
    }
}

const NOT_WHOLE: Error = Error::Degenerate("the sums are not small whole numbers");

trait Sum: Copy + Default + Send + Sync + Into<f64> + std::ops::AddAssign {
    /// The largest total that a sample may have.
    const MOST: f64;
    const IS_WHOLE: bool;

    fn of(value: f64) -> Self;

    fn wrap(sums: Vec<Self>) -> Sums;
}

impl Sum for i32 {
    const MOST: f64 = i32::MAX as f64;
    const IS_WHOLE: bool = true;

    #[inline(always)]
    fn of(value: f64) -> Self {
        value as i32
    }

    fn wrap(sums: Vec<Self>) -> Sums {
        Sums::Whole(sums)
    }
}

impl Sum for f64 {
    const MOST: f64 = f64::INFINITY;
    const IS_WHOLE: bool = false;

    #[inline(always)]
    fn of(value: f64) -> Self {
        value
    }

    fn wrap(sums: Vec<Self>) -> Sums {
        Sums::Fractional(sums)
    }
}

/// A few samples of one type. One thread at a time adds to them, always in the order of the source.
struct Task<'a, T> {
    cell_type: usize,
    sums: &'a mut [T],
    sample_depth: Vec<f64>,
    /// Each cell's column in the source, its sample in this task, and its place in the type.
    cells: Vec<(usize, usize, usize)>,
    /// By gene, its squares and its cells, side by side so that they share a cache line.
    moments: Vec<[f64; 2]>,
    /// Of the cells that have been added so far.
    depth: Vec<f64>,
    smallest: f64,
}

fn sweep<T: Sum>(
    source: &dyn CellSource,
    types: &[SampledCells],
    monitor: &Monitor,
) -> Result<Vec<CountSums>> {
    let genes = source.genes();
    let entries: usize = types.iter().map(|own| own.samples.levels * genes).sum();
    crate::memory::require(entries * size_of::<T>())?;
    let mut sums: Vec<Vec<T>> =
        types.iter().map(|own| vec![T::default(); own.samples.levels * genes]).collect();
    let of_types =
        sums.iter_mut().zip(types).enumerate().par_map(|(at, (sums, own))| tasks_of(at, own, sums, genes));
    let mut tasks: Vec<Task<T>> = of_types.into_iter().flatten().collect();

    let (columns, _) = in_source_order(types.iter().flat_map(|own| own.cells.iter().copied()));
    for_each_stretch(source, &columns, monitor, |stretch| {
        tasks.iter_mut().par_try_for_each(|task| {
            let end = task.cells.partition_point(|cell| cell.0 <= stretch.last_column());
            for first in (task.depth.len()..end).step_by(256) {
                monitor.check()?;
                monitor.advance(256.min(end - first));
                (first..end.min(first + 256))
                    .try_for_each(|at| task.add(&stretch.cell(task.cells[at].0)?))?;
            }
            Ok(())
        })
    })?;

    let finish = |(at, own): (usize, &SampledCells)| {
        let blank = vec![0.0; genes];
        let mut found = CountSums {
            sums: Sums::Whole(Vec::new()),
            squares: blank.clone(),
            detected: blank.clone(),
            totals: blank,
            depth: vec![0.0; own.cells.len()],
            smallest: 0.0,
        };
        let first = tasks.partition_point(|task| task.cell_type < at);
        tasks[first..]
            .iter()
            .take_while(|task| task.cell_type == at)
            .for_each(|task| task.hand_in(&mut found));
        found
    };
    let found: Vec<CountSums> = types.iter().enumerate().par_map(finish);
    Ok(found.into_iter().zip(sums).map(|(found, sums)| CountSums { sums: T::wrap(sums), ..found }).collect())
}

fn tasks_of<'a, T: Sum>(
    cell_type: usize,
    own: &SampledCells,
    sums: &'a mut [T],
    genes: usize,
) -> Vec<Task<'a, T>> {
    const CELLS_PER_TASK: usize = 500;
    const MOST_TASKS: usize = 8;
    let run = own.samples.levels.div_ceil((own.cells.len() / CELLS_PER_TASK).clamp(1, MOST_TASKS)).max(1);
    let new_task = |sums: &'a mut [T]| Task {
        cell_type,
        sample_depth: vec![0.0; sums.len() / genes],
        sums,
        cells: Vec::new(),
        moments: vec![[0.0; 2]; genes],
        depth: Vec::new(),
        smallest: 0.0,
    };
    let mut tasks: Vec<Task<T>> = sums.chunks_mut(run * genes).map(new_task).collect();
    let (columns, places) = in_source_order(own.cells.iter().copied());
    for (column, place) in columns.into_iter().zip(places) {
        let sample = own.samples.codes[place];
        tasks[sample / run].cells.push((column, sample % run, place));
    }

    tasks
}

impl<T: Sum> Task<'_, T> {
    fn add(&mut self, cell: &Cell) -> Result<()> {
        let (column, sample, _) = self.cells[self.depth.len()];
        let (depth, smallest, is_whole) = inspect(&cell.values);
        if let Some((gene, value)) =
            (!depth.is_finite()).then(|| cell.entries().find(|own| !own.1.is_finite())).flatten()
        {
            return Err(Error::NotFinite { gene, cell: column, value });
        }
        self.sample_depth[sample] += depth;
        if T::IS_WHOLE && (!is_whole || smallest < 0.0) || self.sample_depth[sample] > T::MOST {
            return Err(NOT_WHOLE);
        }
        self.depth.push(depth);
        self.smallest = self.smallest.min(smallest);
        if depth > 0.0 {
            let genes = self.moments.len();
            let (sums, moments, scale) =
                (&mut self.sums[sample * genes..][..genes], &mut self.moments[..], 1.0 / depth);
            cell.for_each(|gene, count| {
                sums[gene] += T::of(count);
                moments[gene][0] += count * count * scale;
                moments[gene][1] += f64::from(count != 0.0);
            });
        }
        Ok(())
    }

    fn hand_in(&self, found: &mut CountSums) {
        for ((squares, detected), own) in found.squares.iter_mut().zip(&mut found.detected).zip(&self.moments)
        {
            *squares += own[0];
            *detected += own[1];
        }
        for sums in self.sums.chunks(self.moments.len()) {
            found.totals.iter_mut().zip(sums).for_each(|(total, &sum)| *total += sum.into());
        }
        self.cells.iter().zip(&self.depth).for_each(|(cell, &depth)| found.depth[cell.2] = depth);
        found.smallest = found.smallest.min(self.smallest);
    }
}

/// The sum of the values, the smallest of them and zero, and whether all are whole.
fn inspect(values: &[f64]) -> (f64, f64, bool) {
    const WIDTH: usize = 8;
    vectorised(
        #[inline(always)]
        || {
            let (mut sums, mut lows, mut fractions) = ([0.0; WIDTH], [0.0; WIDTH], [0.0; WIDTH]);
            let (runs, rest) = values.as_chunks::<WIDTH>();
            let last: [f64; WIDTH] = std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0.0));
            for run in runs.iter().chain([&last]) {
                for at in 0..WIDTH {
                    sums[at] += run[at];
                    lows[at] = if run[at] < lows[at] { run[at] } else { lows[at] };
                    fractions[at] += (run[at] - run[at].trunc()).abs();
                }
            }
            (sums.iter().sum(), lows.into_iter().fold(0.0, f64::min), fractions == [0.0; WIDTH])
        },
    )
}
