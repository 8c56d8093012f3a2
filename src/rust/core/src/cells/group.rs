//! Groups of cells, such as cell types, read under a memory budget.

use std::ops::Range;
use std::sync::OnceLock;

use super::lanes::TOGETHER;
use super::{Cell, CellSource};
use crate::numeric::order::{pair, sort_in_parallel, unpair};
use crate::numeric::starts;
use crate::parallel::Parallel;
use crate::{Error, Monitor, Result};

/// A group's cells, in its order. Either form gives the same results, to the last bit.
pub enum Group<'a> {
    Held(Vec<Cell<'a>>),
    /// Too large to hold, and so read again at every visit.
    Streamed(Stream<'a>),
}

type Step<'a> = Box<dyn for<'c> Fn(usize, Cell<'c>) -> Cell<'c> + Send + Sync + 'a>;

pub struct Stream<'a> {
    source: &'a dyn CellSource,
    positions: &'a [usize],
    steps: Vec<Step<'a>>,
    monitor: &'a Monitor,
    stored_values: OnceLock<usize>,
}

impl<'a> Stream<'a> {
    fn block(&self) -> usize {
        self.source.cells_per_read().next_multiple_of(TOGETHER)
    }

    /// A failure goes to the monitor, which ends the work. Until then the cells are empty.
    fn read(&self, members: impl Iterator<Item = usize> + Clone) -> Vec<Cell<'a>> {
        let positions: Vec<usize> = members.clone().map(|at| self.positions[at]).collect();
        match read_groups(self.source, &[&positions], self.monitor) {
            Ok(mut groups) => {
                let finish = |(cell, at)| self.steps.iter().fold(cell, |cell, step| step(at, cell));
                groups.remove(0).into_iter().zip(members).map(finish).collect()
            }
            Err(error) => {
                self.monitor.fail(error);
                vec![Cell::from_entries(std::iter::empty()); positions.len()]
            }
        }
    }
}

impl<'a> Group<'a> {
    pub fn count(&self) -> usize {
        match self {
            Self::Held(cells) => cells.len(),
            Self::Streamed(stream) => stream.positions.len(),
        }
    }

    pub fn stored_values(&self) -> usize {
        match self {
            Self::Held(cells) => cells.iter().map(|cell| cell.values.len()).sum(),
            Self::Streamed(stream) => {
                // Counted outside the lock: a thread that waits for parallel work may come here again.
                let known = stream.stored_values.get().copied();
                let total = known.unwrap_or_else(|| self.each(|_, cell| cell.values.len()).iter().sum());
                *stream.stored_values.get_or_init(|| total)
            }
        }
    }

    /// Replaces each cell by `step(its place in the group, cell)`.
    pub fn map(self, step: impl for<'c> Fn(usize, Cell<'c>) -> Cell<'c> + Send + Sync + 'a) -> Self {
        match self {
            Self::Held(cells) => {
                Self::Held(cells.into_iter().enumerate().par_map(|(at, cell)| step(at, cell)))
            }
            Self::Streamed(mut stream) => {
                stream.steps.push(Box::new(step));
                Self::Streamed(Stream { stored_values: OnceLock::new(), ..stream })
            }
        }
    }

    /// Visits a range in blocks, each with its first cell's place. Only the last block's length is
    /// not a multiple of `TOGETHER`.
    pub fn visit(&self, range: Range<usize>, mut visit: impl FnMut(usize, &[Cell])) {
        match self {
            Self::Held(cells) => visit(range.start, &cells[range]),
            Self::Streamed(stream) => {
                for first in range.clone().step_by(stream.block()) {
                    visit(first, &stream.read(first..range.end.min(first + stream.block())));
                }
            }
        }
    }

    /// The same, for cells in any places.
    pub fn visit_members(&self, members: &[usize], mut visit: impl FnMut(&[&Cell])) {
        match self {
            Self::Held(cells) => visit(&members.iter().map(|&at| &cells[at]).collect::<Vec<_>>()),
            Self::Streamed(stream) => {
                for members in members.chunks(stream.block()) {
                    visit(&stream.read(members.iter().copied()).iter().collect::<Vec<_>>());
                }
            }
        }
    }

    pub fn for_each(&self, mut visit: impl FnMut(&Cell)) {
        self.visit(0..self.count(), |_, cells| cells.iter().for_each(&mut visit));
    }

    /// Something small about each cell, found in parallel.
    pub fn each<T: Send>(&self, find: impl Fn(usize, &Cell) -> T + Sync) -> Vec<T> {
        const BLOCK: usize = 256;
        let of_block = |first: usize| {
            let mut found = Vec::with_capacity(BLOCK);
            self.visit(first..self.count().min(first + BLOCK), |first, cells| {
                found.extend((first..).zip(cells).map(|(at, cell)| find(at, cell)));
            });
            found
        };
        (0..self.count()).step_by(BLOCK).par_map(of_block).into_iter().flatten().collect()
    }

    /// Names the first value that is missing or infinite. `positions` are the cells' columns.
    pub fn require_finite(&self, positions: &[usize]) -> Result<()> {
        let faults = self.each(|_, cell| cell.entries().find(|(_, value)| !value.is_finite()));
        match faults.into_iter().zip(positions).find_map(|(fault, &cell)| Some((fault?, cell))) {
            Some(((gene, value), cell)) => Err(Error::NotFinite { gene, cell, value }),
            None => Ok(()),
        }
    }
}

/// How many of the source's cells its budget can hold.
pub fn cells_in_budget(source: &dyn CellSource) -> usize {
    match source.bytes_per_cell() {
        0 => usize::MAX,
        bytes => source.budget() / (bytes + size_of::<Cell>()),
    }
}

/// Calls `work` on the cells of each group, in parallel.
///
/// Groups are read in batches under the source's budget, each in one sweep through it. A single
/// group may take twice the budget, since to stream it is several times slower.
pub fn map_groups<'a, T: Send>(
    source: &'a dyn CellSource,
    groups: &[&'a [usize]],
    monitor: &'a Monitor,
    work: impl Fn(usize, Group<'a>) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    monitor.expect(groups.iter().map(|group| group.len()).sum());
    let most_cells = cells_in_budget(source);
    let mut results = Vec::with_capacity(groups.len());
    while results.len() < groups.len() {
        let first = results.len();
        let mut held = 0;
        let fitting = groups[first..].iter().take_while(|group| {
            held += group.len();
            held <= most_cells
        });
        let batch = &groups[first..first + fitting.count().max(1)];
        let loaded = if batch[0].len() / 2 > most_cells {
            let (positions, stored_values) = (batch[0], OnceLock::new());
            vec![Group::Streamed(Stream { source, positions, steps: Vec::new(), monitor, stored_values })]
        } else {
            read_groups(source, batch, monitor)?.into_iter().map(Group::Held).collect()
        };

        let of_group = |(group, cells): (usize, Group<'a>)| {
            let result = monitor.check().and_then(|()| work(group, cells));
            monitor.advance(groups[group].len());
            result
        };
        let done = (first..).zip(loaded).par_try_map_largest_first(|(_, cells)| cells.count(), of_group);
        // An interruption or a failed read may have been taken for a group's own failure.
        monitor.check()?;
        results.extend(done?);
    }
    Ok(results)
}

/// Visits the genes and values of each of `cells` in turn, reading them a block at a time.
pub fn for_each_sparse<E: From<Error>>(
    source: &dyn CellSource,
    cells: &[usize],
    monitor: &Monitor,
    mut visit: impl FnMut(&[i32], &[f64]) -> std::result::Result<(), E>,
) -> std::result::Result<(), E> {
    monitor.expect(cells.len());
    for block in cells.chunks((source.budget() / 8 / source.bytes_per_cell().max(source.genes())).max(1)) {
        for cell in read_groups(source, &[block], monitor)?.remove(0).into_iter().map(Cell::into_sparse) {
            visit(&cell.genes.unwrap_or_default(), &cell.values)?;
        }
        monitor.advance(block.len());
    }
    Ok(())
}

/// The cells of each group, which may be in any order, from one sweep through the source.
pub fn read_groups<'a>(
    source: &'a (impl CellSource + ?Sized),
    groups: &[&[usize]],
    monitor: &Monitor,
) -> Result<Vec<Vec<Cell<'a>>>> {
    let (sorted, places) = in_source_order(groups.iter().copied().flatten().copied());
    let read = |cells: &[usize]| monitor.check().and_then(|()| source.read(cells));
    let blocks: Vec<_> = sorted.chunks(source.cells_per_read()).par_try_map(read)?;
    let starts = starts(groups.iter().map(|cells| cells.len()));
    let mut loaded: Vec<_> = groups.iter().map(|cells| vec![Cell::dense(&[][..]); cells.len()]).collect();
    for (place, cell) in places.into_iter().zip(blocks.into_iter().flatten()) {
        let group = starts.partition_point(|&start| start <= place) - 1;
        loaded[group][place - starts[group]] = cell;
    }
    Ok(loaded)
}

/// The columns of some cells in ascending order, and the place that each had among them.
pub fn in_source_order(cells: impl Iterator<Item = usize>) -> (Vec<usize>, Vec<usize>) {
    let mut keyed: Vec<u64> = cells.zip(0..).map(|(cell, place)| pair(cell as u32, place)).collect();
    sort_in_parallel(&mut keyed);
    keyed.into_iter().map(unpair).unzip()
}
