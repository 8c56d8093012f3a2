//! Turns entries in any order into packed cells, in two passes and bounded memory.
//!
//! The first pass deals each batch of entries into buckets of neighbouring cells, on disk. The
//! second makes the cells of one bucket at a time.

use std::ops::Range;
use std::sync::Mutex;

use cellshift_core::cells::{Cell, CellSource};
use cellshift_core::parallel::Parallel;
use cellshift_core::{Monitor, Result};

use super::codec::{put_indices, put_values, take_indices, take_values};
use super::packed::{Appender, Packer, Parcel};
use crate::disk::{Bytes, Stamped};

#[derive(Clone, Copy)]
pub struct Entry {
    pub gene: u32,
    pub cell: u32,
    pub value: f64,
}

/// A batch's number, and where its part of one bucket lies.
type Share = (usize, Range<u64>);

pub struct Transposer {
    cells: usize,
    cells_per_bucket: usize,
    /// Entries in a batch, and roughly in a bucket.
    pub batch: usize,
    file: Appender,
    /// By bucket.
    shares: Mutex<Vec<Vec<Share>>>,
}

impl Transposer {
    /// `buckets` is a path for the first pass, which the caller deletes.
    pub fn new(cells: usize, entries: usize, buckets: &str, budget: usize) -> Result<Self> {
        let batch = (budget / 512).clamp(1 << 10, 1 << 22);
        let cells_per_bucket = cells.div_ceil(entries.div_ceil(batch).max(1)).max(1);
        let shares = Mutex::new(vec![Vec::new(); cells.div_ceil(cells_per_bucket)]);
        Ok(Self { cells, cells_per_bucket, batch, file: Appender::create(buckets)?, shares })
    }

    /// Batches may come in any order. Their numbers give the order in which repeats are added up.
    pub fn add(&self, number: usize, entries: impl Iterator<Item = Entry>) -> Result<()> {
        let per_bucket = self.cells_per_bucket as u32;
        let mut buckets =
            vec![(Vec::new(), Vec::new(), Vec::new()); self.cells.div_ceil(self.cells_per_bucket)];
        entries.for_each(|Entry { gene, cell, value }| {
            let (cells, genes, values) = &mut buckets[(cell / per_bucket) as usize];
            cells.push((cell % per_bucket) as i32);
            genes.push(gene as i32);
            values.push(value);
        });
        let (mut bytes, mut spans) = (Vec::new(), Vec::new());
        for (bucket, (cells, genes, values)) in
            buckets.iter().enumerate().filter(|(_, own)| !own.0.is_empty())
        {
            let start = bytes.len() as u64;
            put_indices(cells, &mut bytes);
            put_indices(genes, &mut bytes);
            put_values(values, &mut bytes);
            spans.push((bucket, start..bytes.len() as u64));
        }
        let first = self.file.append(&bytes)?;
        let mut shares = self.shares.lock().expect("adding does not panic");
        spans
            .into_iter()
            .for_each(|(bucket, span)| shares[bucket].push((number, first + span.start..first + span.end)));
        Ok(())
    }

    pub fn finish(self, path: &str, monitor: &Monitor) -> Result<Stamped> {
        let (buckets, packer) = (self.file.close()?, Packer::create(path, self.cells)?);
        let shares = self.shares.into_inner().expect("adding does not panic");
        shares.into_iter().enumerate().par_try_for_each(|(bucket, mut shares)| {
            monitor.check()?;
            shares.sort_unstable_by_key(|(number, _)| *number);
            let columns =
                bucket * self.cells_per_bucket..self.cells.min((bucket + 1) * self.cells_per_bucket);
            let mut entries = vec![Vec::new(); columns.len()];
            buckets.with(|file| {
                for (_, span) in shares {
                    let bytes = &mut &file.take(span)?[..];
                    let (cells, genes, values) =
                        (take_indices(bytes), take_indices(bytes), take_values(bytes));
                    for ((cell, gene), value) in cells.into_iter().zip(genes).zip(values) {
                        entries[cell as usize].push((gene as usize, value));
                    }
                }
                Ok(())
            })?;
            let mut parcel = Parcel::default();
            columns
                .zip(entries)
                .for_each(|(column, entries)| parcel.add(column, &Cell::from_unordered(entries)));
            packer.write(&mut parcel)
        })?;
        packer.finish()
    }
}

/// Adds all of a matrix that is stored by gene, whose "cells" are therefore genes.
pub fn transpose(by_gene: &dyn CellSource, into: &Transposer, monitor: &Monitor) -> Result<()> {
    let genes: Vec<usize> = (0..by_gene.cells()).collect();
    let per_batch = (12 * into.batch / by_gene.bytes_per_cell().max(1)).max(1);
    monitor.expect(genes.len());
    genes.chunks(per_batch).enumerate().par_try_for_each(|(number, genes)| {
        monitor.check()?;
        let lines = by_gene.read(genes)?;
        let entries = genes.iter().zip(&lines).flat_map(|(&gene, line)| {
            line.entries().map(move |(cell, value)| Entry { gene: gene as u32, cell: cell as u32, value })
        });
        monitor.advance(genes.len());
        into.add(number, entries)
    })
}
