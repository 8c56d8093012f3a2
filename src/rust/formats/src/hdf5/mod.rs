//! HDF5 files, as AnnData and 10x use them. Matrices are read as sources of cells, and everything else as nodes.
//!
//! The caller decides which nodes make up a table of cells, since that differs between versions of those formats.

mod array;
mod gzipped;
mod heap;
mod matrix;
mod node;
#[cfg(test)]
mod tests;
mod write;

pub use matrix::{Matrix, Shape};
pub use node::{Attribute, Column, Node};
pub use write::{Tree, write};

use std::fs::File;
use std::sync::Mutex;

use hdf5_pure::{FormatError, Source};

use crate::disk::{Bytes, Parsed, Stamped};

/// A source of bytes that opens its file for each read, so that no file stays open.
struct Reopened {
    path: String,
    size: u64,
    /// Where the last page that was read begins, and its bytes. It is kept because the
    /// library asks for each string separately.
    page: Mutex<(u64, Vec<u8>)>,
}

const PAGE: u64 = 1 << 14;
/// gzip packs at most so many bytes into one.
const BEST_COMPRESSION: u64 = 1032;

impl Reopened {
    fn read(&self, offset: u64, out: &mut [u8]) -> std::io::Result<()> {
        if out.len() as u64 > PAGE / 4 || offset >= self.size {
            return File::open(&self.path)?.fill(offset, out);
        }
        let (start, page) = &mut *self.page.lock().expect("reading does not panic");
        if offset < *start || offset + out.len() as u64 > *start + page.len() as u64 {
            let first = offset.saturating_sub(PAGE / 4);
            (*page, *start) = (File::open(&self.path)?.take(first..self.size.min(first + PAGE))?, first);
        }
        Bytes::fill(&page[..], offset - *start, out)
    }
}

impl Source for Reopened {
    fn len(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> Result<(), FormatError> {
        self.read(offset, out).map_err(|cause| FormatError::Source(cause.to_string()))
    }
}

fn open(file: &Stamped) -> Parsed<hdf5_pure::File> {
    let size = std::fs::metadata(&file.path)?.len();
    let opened =
        hdf5_pure::File::from_source(Reopened { path: file.path.clone(), size, page: Mutex::default() });
    let opened = opened.map_err(|cause| format!("it is not a sound HDF5 file ({cause})"))?;
    match opened.superblock().eof_address {
        end if end > size => {
            Err(format!("it is truncated: it should have {end} bytes, but has {size}").into())
        }
        _ => Ok(opened),
    }
}

/// Refuses a dataset that claims more bytes than the file could hold, before any memory is allocated for it.
fn require_room(file: &hdf5_pure::File, dataset: &hdf5_pure::Dataset) -> Parsed<()> {
    let bytes =
        dataset.shape()?.iter().fold(dataset.element_size()?, |bytes, &size| bytes.saturating_mul(size));
    match bytes > file.file_size().saturating_mul(if dataset.is_chunked() { BEST_COMPRESSION } else { 1 }) {
        true => Err(format!("it claims a dataset of {bytes} bytes, which it cannot hold").into()),
        false => Ok(()),
    }
}
