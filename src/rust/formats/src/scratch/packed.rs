//! A file of encoded cells in any order, followed by where each one starts and ends.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::sync::{Mutex, OnceLock};

use cellshift_core::cells::{Cell, CellSource};
use cellshift_core::numeric::order::{pair, sort_in_parallel, unpair};
use cellshift_core::parallel::Parallel;
use cellshift_core::{Error, Monitor, Result};

use super::codec::{put_cell, take_cell};
use crate::disk::{Bytes, Stamped, visit_spans};

/// Bytes of cells that are put in order of group at a time.
const BLOCK: usize = 1 << 26;

/// A file that threads add to.
pub(super) struct Appender {
    path: String,
    file: Mutex<(File, u64)>,
}

impl Appender {
    pub fn create(path: &str) -> Result<Self> {
        let file = File::create(path).map_err(|cause| no_room(path, cause))?;
        Ok(Self { path: path.to_owned(), file: Mutex::new((file, 0)) })
    }

    /// Returns where the bytes begin.
    pub fn append(&self, bytes: &[u8]) -> Result<u64> {
        let (file, length) = &mut *self.file.lock().expect("writing does not panic");
        file.write_all(bytes).map_err(|cause| no_room(&self.path, cause))?;
        Ok(std::mem::replace(length, *length + bytes.len() as u64))
    }

    pub fn close(self) -> Result<Stamped> {
        drop(self.file);
        Stamped::new(&self.path)
    }
}

fn no_room(path: &str, cause: std::io::Error) -> Error {
    let problem =
        format!("{cause}. Set options(cellshift.scratch) to a folder with room for a copy of the data");
    Error::File { path: path.to_owned(), problem }
}

/// Cells on their way to the file, and where each ends.
#[derive(Default, Clone)]
pub(super) struct Parcel {
    bytes: Vec<u8>,
    ends: Vec<(usize, u64)>,
}

impl Parcel {
    pub fn add(&mut self, column: usize, cell: &Cell) {
        put_cell(cell, &mut self.bytes);
        self.ends.push((column, self.bytes.len() as u64));
    }
}

pub(super) struct Packer {
    file: Appender,
    spans: Mutex<Vec<[u64; 2]>>,
}

impl Packer {
    pub fn create(path: &str, cells: usize) -> Result<Self> {
        Ok(Self { file: Appender::create(path)?, spans: Mutex::new(vec![[0; 2]; cells]) })
    }

    /// Leaves the parcel empty.
    pub fn write(&self, parcel: &mut Parcel) -> Result<()> {
        let first = self.file.append(&parcel.bytes)?;
        let (mut spans, mut start) = (self.spans.lock().expect("writing does not panic"), first);
        for (column, end) in parcel.ends.drain(..) {
            spans[column] = [std::mem::replace(&mut start, first + end), first + end];
        }
        parcel.bytes.clear();
        Ok(())
    }

    pub fn finish(self) -> Result<Stamped> {
        self.file.append(bytemuck::cast_slice(&self.spans.into_inner().expect("writing does not panic")))?;
        self.file.close()
    }
}

/// Copies the groups' cells in one sweep, so that each group can then be read in long runs.
/// Cells keep their columns, and those of no group are left out.
pub fn regroup(
    source: &dyn CellSource,
    groups: &[&[usize]],
    path: &str,
    monitor: &Monitor,
) -> Result<Stamped> {
    let members = groups
        .iter()
        .enumerate()
        .flat_map(|(group, cells)| cells.iter().map(move |&cell| pair(cell as u32, group as u32)));
    let mut keyed: Vec<u64> = members.collect();
    sort_in_parallel(&mut keyed);
    let mut wanted: Vec<(usize, usize)> = keyed.into_iter().map(unpair).collect();
    wanted.dedup_by_key(|(cell, _)| *cell);
    monitor.expect(wanted.len());

    let packer = Packer::create(path, source.cells())?;
    let per_read = source.cells_per_read();
    let block =
        (BLOCK.min(source.budget() / 8) / source.bytes_per_cell().max(64)).max(1).next_multiple_of(per_read);
    let new_parcels = || vec![Parcel::default(); groups.len()];
    wanted.chunks(block).par_try_map_with(new_parcels, |parcels, block| {
        for wanted in block.chunks(per_read) {
            monitor.check()?;
            let cells = source.read(&wanted.iter().map(|&(cell, _)| cell).collect::<Vec<_>>())?;
            wanted.iter().zip(cells).for_each(|(&(column, group), cell)| parcels[group].add(column, &cell));
        }
        monitor.advance(block.len());
        parcels
            .iter_mut()
            .filter(|parcel| !parcel.ends.is_empty())
            .try_for_each(|parcel| packer.write(parcel))
    })?;
    packer.finish()
}

pub struct Packed {
    file: Stamped,
    shape: (usize, usize),
    bytes_per_cell: usize,
    spans: OnceLock<Result<Vec<[u64; 2]>>>,
}

impl Packed {
    /// `shape` is genes and cells.
    pub fn new(file: Stamped, shape: (usize, usize), bytes_per_cell: usize) -> Self {
        Self { file, shape, bytes_per_cell, spans: OnceLock::new() }
    }
}

impl CellSource for Packed {
    fn genes(&self) -> usize {
        self.shape.0
    }

    fn cells(&self) -> usize {
        self.shape.1
    }

    fn bytes_per_cell(&self) -> usize {
        self.bytes_per_cell
    }

    fn read(&self, cells: &[usize]) -> Result<Vec<Cell<'_>>> {
        let index = |file: &File| {
            let mut spans = vec![[0; 2]; self.cells()];
            let bytes = bytemuck::cast_slice_mut(&mut spans);
            file.fill(file.size()? - bytes.len() as u64, bytes)?;
            Ok(spans)
        };
        let spans = self.spans.get_or_init(|| self.file.with(index)).as_ref().map_err(Clone::clone)?;
        let spans: Vec<Range<u64>> = cells.iter().map(|&cell| spans[cell][0]..spans[cell][1]).collect();
        let mut read = vec![Cell::dense(&[][..]); cells.len()];
        self.file.with(|file| {
            visit_spans(file, &spans, |at, bytes| {
                read[at] = take_cell(bytes);
                Ok(())
            })
        })?;
        Ok(read)
    }
}
