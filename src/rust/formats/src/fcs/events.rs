//! A data set's events, as a source of cells.

use std::cell::RefCell;
use std::sync::OnceLock;

use cellshift_core::Result;
use cellshift_core::cells::{Cell, CellSource, is_run};
use cellshift_core::numeric::dense::add_scaled;

use super::layout::{DataSet, Scale, Storage};
use crate::disk::{Bytes, Stamped, visit_spans};

const TOGETHER: usize = 64;

/// Compensation: the values of `channels`, as a row, are multiplied by `inverse`.
pub struct Unmixing {
    pub channels: Vec<usize>,
    /// The inverse of the spillover matrix, stored column by column.
    pub inverse: Vec<f64>,
}

pub enum Values {
    Stored,
    Scaled(Option<Unmixing>),
}

pub struct Events {
    file: Stamped,
    /// Where the data set begins in the file. `shape` has its numbers of channels and events when it was opened.
    base: u64,
    shape: (usize, usize),
    values: Values,
    layout: OnceLock<Result<DataSet>>,
}

impl Events {
    /// The file is not touched until its cells are wanted.
    pub fn new(file: Stamped, base: u64, shape: (usize, usize), values: Values) -> Self {
        Self { file, base, shape, values, layout: OnceLock::new() }
    }

    /// Reads the records of `cells`, and calls `work` with them laid end to end. A record is the bytes of one event.
    fn with_records(&self, cells: &[usize], work: impl FnOnce(&DataSet, &[u8])) -> Result<()> {
        thread_local!(static BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
        let layout = self.layout.get_or_init(|| self.file.with(|file| DataSet::parse(file, self.base)));
        let layout = layout.as_ref().map_err(Clone::clone)?;
        let mut buffer = BUFFER.take();
        buffer.resize(buffer.len().max(cells.len() * layout.record), 0);
        let records = &mut buffer[..cells.len() * layout.record];
        let start = |cell: usize| layout.start + (cell * layout.record) as u64;
        self.file.with(|file| match cells.first() {
            Some(&first) if is_run(cells) => Ok(file.fill(start(first), records)?),
            _ => {
                let spans: Vec<_> = cells.iter().map(|&cell| start(cell)..start(cell + 1)).collect();
                visit_spans(file, &spans, |at, record| {
                    records[at * layout.record..][..layout.record].copy_from_slice(record);
                    Ok(())
                })
            }
        })?;
        work(layout, records);
        BUFFER.set(buffer);
        Ok(())
    }
}

impl CellSource for Events {
    fn genes(&self) -> usize {
        self.shape.0
    }

    fn cells(&self) -> usize {
        self.shape.1
    }

    fn bytes_per_cell(&self) -> usize {
        size_of::<f64>() * self.genes()
    }

    fn read(&self, cells: &[usize]) -> Result<Vec<Cell<'_>>> {
        let channels: Vec<usize> = (0..self.genes()).collect();
        let mut rows = vec![vec![0.0; channels.len()]; cells.len()];
        for (rows, cells) in rows.chunks_mut(1024).zip(cells.chunks(1024)) {
            self.visit_markers(cells, &channels, &mut |channel, values| {
                rows.iter_mut().zip(values).for_each(|(row, &value)| row[channel] = value);
            })?;
        }
        Ok(rows.into_iter().map(Cell::dense).collect())
    }

    fn visit_markers(
        &self,
        cells: &[usize],
        markers: &[usize],
        visit: &mut dyn FnMut(usize, &[f64]),
    ) -> Result<()> {
        self.with_records(cells, |layout, records| {
            let scaled = !matches!(self.values, Values::Stored);
            let (channels, inverse) = match &self.values {
                Values::Scaled(Some(Unmixing { channels, inverse }))
                    if markers.iter().any(|at| channels.contains(at)) =>
                {
                    (&channels[..], &inverse[..])
                }
                _ => (&[][..], &[][..]),
            };
            let plain = markers.iter().filter(|marker| !channels.contains(marker));
            let wanted: Vec<usize> = channels.iter().chain(plain).copied().collect();

            // A few records are decoded at a time, so that they stay in the nearest cache until every channel is done.
            thread_local!(static COLUMNS: RefCell<Vec<f64>> = const { RefCell::new(Vec::new()) });
            let (mut columns, stride) = (COLUMNS.take(), cells.len() | 8);
            columns.resize(columns.len().max(wanted.len() * stride), 0.0);
            for (first, records) in (0..).step_by(TOGETHER).zip(records.chunks(TOGETHER * layout.record)) {
                for (column, &channel) in columns.chunks_mut(stride).zip(&wanted) {
                    decode(
                        layout,
                        records,
                        channel,
                        scaled,
                        &mut column[first..][..records.len() / layout.record],
                    );
                }
            }
            let column = |at: usize| &columns[at * stride..][..cells.len()];
            let mut next_plain = channels.len()..;
            for (at, marker) in markers.iter().enumerate() {
                let Some(own) = channels.iter().position(|channel| channel == marker) else {
                    visit(at, column(next_plain.next().expect("an endless range")));
                    continue;
                };
                let mut unmixed = vec![0.0; cells.len()];
                for (mixed, &weight) in inverse[own * channels.len()..][..channels.len()].iter().enumerate() {
                    add_scaled(&mut unmixed, weight, column(mixed));
                }
                visit(at, &unmixed);
            }
            COLUMNS.set(columns);
        })
    }
}

/// Decodes one channel of each of `records` into `out`. With `scaled`, the channel's scale is applied.
pub fn decode(layout: &DataSet, records: &[u8], channel: usize, scaled: bool, out: &mut [f64]) {
    /// With the width known at compile time, each value is one load.
    fn each<const N: usize>(column: (&[u8], usize, usize), out: &mut [f64], value: impl Fn([u8; N]) -> f64) {
        let (records, record, offset) = column;
        assert!(offset + N <= record);
        for (out, record) in out.iter_mut().zip(records.chunks_exact(record)) {
            *out = value(*record[offset..].first_chunk().expect("a channel lies within its record"));
        }
    }
    let channel = &layout.channels[channel];
    let column = (records, layout.record, channel.offset);
    match (channel.storage, layout.big_endian) {
        (Storage::Single, false) => each(column, out, |bytes| f32::from_le_bytes(bytes).into()),
        (Storage::Single, true) => each(column, out, |bytes| f32::from_be_bytes(bytes).into()),
        (Storage::Double, false) => each(column, out, f64::from_le_bytes),
        (Storage::Double, true) => each(column, out, f64::from_be_bytes),
        (Storage::Integer { bytes, mask }, big_endian) => {
            for (out, record) in out.iter_mut().zip(records.chunks_exact(layout.record)) {
                let (digits, push) = (record[channel.offset..][..bytes].iter(), |sum: u64, &byte: &u8| {
                    sum << 8 | u64::from(byte)
                });
                *out = (if big_endian { digits.fold(0, push) } else { digits.rfold(0, push) } & mask) as f64;
            }
        }
    }
    match channel.scale {
        Scale::Linear { factor } if scaled && factor != 1.0 => out.iter_mut().for_each(|x| *x *= factor),
        Scale::Logarithmic { at_zero, rate } if scaled => {
            out.iter_mut().for_each(|x| *x = at_zero * (rate * *x).exp());
        }
        _ => {}
    }
}
