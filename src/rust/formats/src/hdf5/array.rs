//! Reads ranges of rows from a large numeric dataset.

use std::fs::File;
use std::ops::Range;

use hdf5_pure::{self as h5, Dataset, Datatype, Layout};

use super::gzipped::Gzipped;
use crate::disk::{Bytes, Parsed, reads};
use crate::scratch::codec::decoded;

/// The little-endian types that are decoded here. The library converts any other.
#[derive(Clone, Copy, PartialEq)]
pub enum Number {
    F16,
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
}

/// Decodes `$bytes` as `$number`, and passes each value through `$convert`.
macro_rules! decode_as {
    ($number:expr, $bytes:expr, |$x:ident| $convert:expr) => {
        decode_as!($number, $bytes, $x, $convert, F32 f32, F64 f64, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64)
    };
    ($number:expr, $bytes:expr, $x:ident, $convert:expr, $($variant:ident $type:ty),*) => {
        match $number {
            Number::F16 => decoded($bytes, |item| {
                let $x = half::f16::from_le_bytes(item).to_f32();
                $convert
            }),
            $(Number::$variant => decoded($bytes, |item| {
                let $x = <$type>::from_le_bytes(item);
                $convert
            }),)*
        }
    };
}

impl Number {
    pub fn of(datatype: &Datatype) -> Option<Self> {
        if let Datatype::Enumeration { base_type, .. } = datatype {
            return Self::of(base_type);
        }
        if let Datatype::FloatingPoint(own) = datatype
            && own.size().get() == 2
        {
            return (own.byte_order() == h5::DatatypeByteOrder::LittleEndian).then_some(Self::F16);
        }
        let known = [
            (h5::make_f32_type(), Self::F32),
            (h5::make_f64_type(), Self::F64),
            (h5::make_i8_type(), Self::I8),
            (h5::make_i16_type(), Self::I16),
            (h5::make_i32_type(), Self::I32),
            (h5::make_i64_type(), Self::I64),
            (h5::make_u8_type(), Self::U8),
            (h5::make_u16_type(), Self::U16),
            (h5::make_u32_type(), Self::U32),
            (h5::make_u64_type(), Self::U64),
        ];
        known.into_iter().find(|(own, _)| own == datatype).map(|(_, number)| number)
    }

    pub fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::F16 | Self::I16 | Self::U16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F64 | Self::I64 | Self::U64 => 8,
        }
    }

    pub fn reals(self, bytes: &[u8]) -> Vec<f64> {
        decode_as!(self, bytes, |x| x as f64)
    }

    /// Decodes indices. One that is negative or too large becomes `i32::MAX`, which lies outside every matrix.
    pub fn indices(self, bytes: &[u8]) -> Vec<i32> {
        decode_as!(self, bytes, |x| (x as i64 as u64).min(i32::MAX as u64) as i32)
    }
}

/// A dataset of one or two dimensions, read by rows.
pub struct Array {
    dataset: Dataset,
    pub rows: u64,
    pub row_bytes: usize,
    pub number: Number,
    access: Access,
}

enum Access {
    /// The bytes are read directly from the file, where they lie in chunks of `rows` rows. Most large files
    /// allow this, and it needs no lock and no extra copy.
    InPlace {
        rows: u64,
        addresses: Vec<u64>,
    },
    Gzipped(Gzipped),
    /// The library reads any other layout.
    Decompressed,
    Converted,
}

impl Array {
    pub fn open(file: &h5::File, name: &str) -> Parsed<Self> {
        let dataset = file.dataset(name)?;
        let (rows, width) = match dataset.shape()?[..] {
            [rows] => (rows, 1),
            [rows, width] if width <= i32::MAX as u64 => (rows, width),
            _ => return Err(format!("its {name} is neither a vector nor a matrix").into()),
        };
        let stored = Number::of(&dataset.datatype()?);
        let number = stored.unwrap_or(Number::F64);
        let access = match dataset.layout()? {
            _ if stored.is_none() => Access::Converted,
            Layout::Contiguous { address: Some(address), .. } => {
                super::require_room(file, &dataset)?;
                Access::InPlace { rows: rows.max(1), addresses: vec![address] }
            }
            Layout::Chunked { chunk_shape, .. } if chunk_shape.get(1).is_none_or(|&own| own == width) => {
                let mut chunks = dataset.chunks()?;
                chunks.sort_by_key(|chunk| chunk.offset[0]);
                let per_chunk = chunk_shape[0].max(1);
                if !chunks.iter().map(|chunk| chunk.offset[0]).eq((0..rows).step_by(per_chunk as usize)) {
                    Access::Decompressed
                } else if dataset.filters()?.is_empty() {
                    Access::InPlace {
                        rows: per_chunk,
                        addresses: chunks.iter().map(|chunk| chunk.address).collect(),
                    }
                } else {
                    let bytes = per_chunk.saturating_mul(width * number.size() as u64);
                    Gzipped::new(&chunks, bytes, number.size(), file.file_size())
                        .map_or(Access::Decompressed, Access::Gzipped)
                }
            }
            _ => Access::Decompressed,
        };
        Ok(Self { dataset, rows, row_bytes: width as usize * number.size(), number, access })
    }

    pub fn is_in_place(&self) -> bool {
        matches!(self.access, Access::InPlace { .. })
    }

    /// Reads `spans` of rows into `buffer`, end to end from `start` on, and gives the place of each. The spans ascend,
    /// and two are either the same or apart. The values have the type `self.number`.
    pub fn gather(
        &self,
        file: &File,
        spans: &[Range<u64>],
        buffer: &mut Vec<u8>,
        mut start: usize,
    ) -> Parsed<Vec<Range<usize>>> {
        // A compressed chunk is always read whole, so it is cheaper to read across a long gap than to read a chunk twice.
        let limits = match &self.access {
            Access::InPlace { .. } => [1 << 12, 1 << 18],
            Access::Gzipped(chunks) => [chunks.chunk_bytes, 1 << 24],
            _ => [1 << 19, 1 << 24],
        };
        let [gap, most] = limits.map(|bytes| (bytes / self.row_bytes.max(1)) as u64);
        let bytes = |from: u64, to: u64| (to - from) as usize * self.row_bytes;
        let mut places: Vec<Range<usize>> = Vec::with_capacity(spans.len());
        for (served, cover) in reads(spans, gap, most) {
            let read = start..start + bytes(cover.start, cover.end);
            buffer.resize(buffer.len().max(read.end), 0);
            self.fill(file, cover.clone(), &mut buffer[read.clone()])?;
            for at in served {
                if at > 0 && spans[at] == spans[at - 1] {
                    places.push(places[at - 1].clone());
                    continue;
                }
                let [from, to] =
                    [spans[at].start, spans[at].end].map(|row| read.start + bytes(cover.start, row));
                if from > start {
                    buffer.copy_within(from..to, start);
                }
                places.push(start..start + to - from);
                start += to - from;
            }
        }
        Ok(places)
    }

    fn fill(&self, file: &File, rows: Range<u64>, mut out: &mut [u8]) -> Parsed<()> {
        let count = rows.end - rows.start;
        let bytes = match &self.access {
            _ if out.is_empty() => return Ok(()),
            Access::InPlace { rows: per_chunk, addresses } => {
                let mut row = rows.start;
                while row < rows.end {
                    let taken = (per_chunk - row % per_chunk).min(rows.end - row);
                    let part =
                        out.split_off_mut(..taken as usize * self.row_bytes).expect("room for the rows");
                    let within = row % per_chunk * self.row_bytes as u64;
                    file.fill(addresses[(row / per_chunk) as usize].saturating_add(within), part)?;
                    row += taken;
                }
                return Ok(());
            }
            Access::Gzipped(chunks) => return chunks.fill(file, rows.start as usize * self.row_bytes, out),
            Access::Decompressed => self.dataset.read_raw_rows(rows.start, count)?,
            Access::Converted => {
                self.dataset.read_f64_rows(rows.start, count)?.iter().flat_map(|x| x.to_le_bytes()).collect()
            }
        };
        out.copy_from_slice(bytes.get(..out.len()).ok_or("a dataset is shorter than it claims")?);
        Ok(())
    }
}
