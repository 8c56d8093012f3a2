//! Inflates a dataset's gzipped chunks on all threads, several times as fast as the HDF5 library does on each.

use std::fs::File;
use std::ops::Range;

use cellshift_core::numeric::runs_mut;
use cellshift_core::parallel::Parallel;
use hdf5_pure::{Chunk, FilterDisposition, FilterId};
use sirocco::{Format, inflate::Decoder};

use super::BEST_COMPRESSION;
use crate::disk::{Bytes, Parsed};

pub struct Gzipped {
    /// Where each chunk lies in the file.
    stored: Vec<Range<u64>>,
    pub chunk_bytes: usize,
    /// The size of a value, if the chunks hold all the values' first bytes, then all their second, and so on.
    shuffled: Option<usize>,
}

impl Gzipped {
    /// Takes the chunks in order. It is `None` if they have other filters, or sizes that the file cannot hold.
    pub fn new(chunks: &[Chunk], chunk_bytes: u64, value_bytes: usize, file_bytes: u64) -> Option<Self> {
        let filters: Vec<_> = chunks.first()?.filters().dispositions().map(|(own, _)| own.id()).collect();
        let shuffled = match filters[..] {
            [FilterId::Deflate] => None,
            [FilterId::Shuffle, FilterId::Deflate] => Some(value_bytes),
            _ => return None,
        };
        let place = |chunk: &Chunk| {
            let end = chunk.address.checked_add(chunk.storage_size).filter(|&end| end <= file_bytes)?;
            let is_filtered = chunk.filters().dispositions().all(|own| own.1 == FilterDisposition::Applied);
            (is_filtered && chunk_bytes / BEST_COMPRESSION <= chunk.storage_size)
                .then_some(chunk.address..end)
        };
        let stored = chunks.iter().map(place).collect::<Option<_>>()?;
        Some(Self { stored, chunk_bytes: chunk_bytes as usize, shuffled })
    }

    /// Fills `out` with the dataset's bytes from `start` on.
    pub fn fill(&self, file: &File, start: usize, out: &mut [u8]) -> Parsed<()> {
        let (size, end) = (self.chunk_bytes, start + out.len());
        let chunks = start / size..end.div_ceil(size);
        let wanted = |chunk: usize| start.saturating_sub(chunk * size)..size.min(end - chunk * size);
        let parts = runs_mut(out, chunks.clone().map(|chunk| wanted(chunk).len()));
        let fill_part = |(decoder, whole): &mut (Box<Decoder>, Vec<u8>), (chunk, out): (usize, &mut [u8])| {
            let stored = file.take(self.stored[chunk].clone())?;
            whole.resize(size, 0);
            let inflated = decoder.decompress(&stored, whole, true);
            let inflated = inflated.map_err(|cause| format!("a compressed chunk is damaged ({cause})"))?;
            if !inflated.done || inflated.output.len() != size {
                return Err("a compressed chunk has the wrong size".into());
            }
            match self.shuffled {
                None => out.copy_from_slice(&whole[wanted(chunk)]),
                Some(width) => unshuffle(whole, width, wanted(chunk).start / width, out),
            }
            Parsed::Ok(())
        };
        let new_state = || (Box::new(Decoder::new(Format::Zlib)), Vec::new());
        chunks.zip(parts).par_try_map_with(new_state, fill_part).map(drop)
    }
}

/// Fills `out` with the values from `first` on, each of `width` bytes.
fn unshuffle(shuffled: &[u8], width: usize, first: usize, out: &mut [u8]) {
    for (byte, plane) in shuffled.chunks(shuffled.len() / width).enumerate() {
        out.chunks_exact_mut(width).zip(&plane[first..]).for_each(|(value, &own)| value[byte] = own);
    }
}
