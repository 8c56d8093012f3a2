//! A dense or sparse matrix as a source of cells. A *line* is a row of a dense or CSR matrix, or a column of
//! a CSC matrix. Each line is given as one cell, even if it is really a gene.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::OnceLock;

use cellshift_core::Result;
use cellshift_core::cells::{Block, Cell, CellSource};
use cellshift_core::numeric::vectorised;

use super::array::Array;
use crate::disk::{Parsed, Stamped};

#[derive(Clone, Copy)]
pub struct Shape {
    /// The number of values in a line. `lines` is the number of lines.
    pub width: usize,
    pub lines: usize,
    pub bytes_per_line: usize,
    pub is_compressed: bool,
}

pub struct Matrix {
    file: Stamped,
    name: String,
    shape: Shape,
    arrays: OnceLock<Result<Arrays>>,
}

struct Arrays {
    values: Array,
    /// For a sparse matrix, where each line starts, and each value's position in its line.
    sparsity: Option<(Vec<u64>, Array)>,
}

impl Arrays {
    fn open(file: &Stamped, name: &str, width: usize, lines: usize) -> Parsed<Self> {
        let file = super::open(file)?;
        if file.group(name).is_err() {
            return Ok(Self { values: Array::open(&file, name)?, sparsity: None });
        }
        let (values, indices) =
            (Array::open(&file, &format!("{name}/data"))?, Array::open(&file, &format!("{name}/indices"))?);
        let starts = file.dataset(&format!("{name}/indptr"))?;
        super::require_room(&file, &starts)?;
        let starts: Vec<u64> = starts.read_i64()?.into_iter().map(|start| start as u64).collect();
        let is_sound = starts.len() == lines + 1
            && starts.windows(2).all(|pair| pair[0] <= pair[1] && pair[1] - pair[0] <= 16 * width as u64)
            && starts[lines] <= values.rows.min(indices.rows)
            && [&values, &indices].iter().all(|array| array.row_bytes == array.number.size());
        match is_sound {
            true => Ok(Self { values, sparsity: Some((starts, indices)) }),
            false => Err(format!("the parts of its sparse matrix {name} do not fit each other").into()),
        }
    }

    fn span(&self, line: usize) -> Range<u64> {
        self.sparsity
            .as_ref()
            .map_or(line as u64..line as u64 + 1, |(starts, _)| starts[line]..starts[line + 1])
    }
}

/// Lines as the file stores them.
struct Lines<'a> {
    matrix: &'a Matrix,
    arrays: &'a Arrays,
    bytes: &'a [u8],
    /// Where each line's values lie among the bytes, and its indices if it has any.
    values: Vec<Range<usize>>,
    indices: Vec<Range<usize>>,
}

impl Lines<'_> {
    fn decode(&self, at: usize) -> Result<Cell<'static>> {
        let values = self.arrays.values.number.reals(&self.bytes[self.values[at].clone()]);
        let Some((_, indices)) = &self.arrays.sparsity else {
            return Ok(Cell::dense(values).compacted());
        };
        let genes = indices.number.indices(&self.bytes[self.indices[at].clone()]);
        sparse_cell(genes, values, self.matrix.genes()).map_err(|fault| self.matrix.file.blame(fault))
    }
}

impl Block for Lines<'_> {
    fn cell(&self, at: usize) -> Result<Cell<'_>> {
        self.decode(at)
    }
}

/// SciPy allows a line's entries in any order, and adds up those that repeat.
fn sparse_cell(genes: Vec<i32>, values: Vec<f64>, width: usize) -> Parsed<Cell<'static>> {
    let ascends = vectorised(
        #[inline(always)]
        || {
            genes
                .iter()
                .zip(genes.get(1..).unwrap_or_default())
                .fold(true, |ascends, (a, b)| ascends & (a < b))
        },
    );
    let last = if ascends { genes.last() } else { genes.iter().max() };
    if last.is_some_and(|&last| last as usize >= width) {
        return Err("an index of its sparse matrix lies outside the matrix".into());
    }
    Ok(match ascends {
        true => Cell { genes: Some(genes.into()), values: values.into() },
        false => Cell::from_unordered(genes.into_iter().map(|gene| gene as usize).zip(values).collect()),
    })
}

impl Matrix {
    /// Checks the matrix called `name`, which should have `lines` of `width` values.
    pub fn inspect(file: &Stamped, name: &str, width: usize, lines: usize) -> Result<Shape> {
        file.with(|_| {
            let Arrays { values, sparsity } = Arrays::open(file, name, width, lines)?;
            let bytes_per_line = match sparsity {
                Some((starts, _)) => (12 * starts[lines] as usize).div_ceil(lines.max(1)).max(1),
                None if (values.rows, values.row_bytes) == (lines as u64, width * values.number.size()) => {
                    8 * width
                }
                None => return Err(format!("its {name} is not {lines} by {width}").into()),
            };
            Ok(Shape { width, lines, bytes_per_line, is_compressed: !values.is_in_place() })
        })
    }

    /// The file is not touched until its cells are wanted.
    pub fn new(file: Stamped, name: String, shape: Shape) -> Self {
        Self { file, name, shape, arrays: OnceLock::new() }
    }

    fn lines<'a>(&'a self, lines: &[usize], buffer: &'a mut Vec<u8>) -> Result<Lines<'a>> {
        let open = || self.file.with(|_| Arrays::open(&self.file, &self.name, self.genes(), self.cells()));
        let arrays = self.arrays.get_or_init(open).as_ref().map_err(Clone::clone)?;
        let spans: Vec<_> = lines.iter().map(|&line| arrays.span(line)).collect();
        let row_bytes = arrays.values.row_bytes + arrays.sparsity.as_ref().map_or(0, |own| own.1.row_bytes);
        let needed = spans.iter().map(|span| (span.end - span.start) as usize * row_bytes).sum::<usize>();
        // One allocation with room to spare can have huge pages, which one that grows does not get.
        if buffer.len() < needed {
            *buffer = vec![0; needed + needed / 8];
        }
        let (values, indices) = self.file.with(|file| {
            let values = arrays.values.gather(file, &spans, buffer, 0)?;
            let end = values.last().map_or(0, |last| last.end);
            let indices = arrays.sparsity.as_ref().map(|(_, array)| array.gather(file, &spans, buffer, end));
            Ok((values, indices.transpose()?.unwrap_or_default()))
        })?;
        Ok(Lines { matrix: self, arrays, bytes: buffer, values, indices })
    }
}

impl CellSource for Matrix {
    fn genes(&self) -> usize {
        self.shape.width
    }

    fn cells(&self) -> usize {
        self.shape.lines
    }

    fn bytes_per_cell(&self) -> usize {
        self.shape.bytes_per_line
    }

    fn is_remote(&self) -> bool {
        self.shape.is_compressed
    }

    fn read(&self, cells: &[usize]) -> Result<Vec<Cell<'_>>> {
        thread_local!(static BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
        let mut buffer = BUFFER.take();
        let lines = self.lines(cells, &mut buffer)?;
        let read = (0..cells.len()).map(|at| lines.decode(at)).collect();
        BUFFER.set(buffer);
        read
    }

    fn hold<'a>(&'a self, cells: &[usize], buffer: &'a mut Vec<u8>) -> Result<Box<dyn Block + 'a>> {
        Ok(Box::new(self.lines(cells, buffer)?))
    }
}
