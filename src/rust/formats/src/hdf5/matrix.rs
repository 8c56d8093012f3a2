//! A dense or sparse matrix as a source of cells. A *line* is a row of a dense or CSR matrix, or a column of
//! a CSC matrix. Each line is given as one cell, even if it is really a gene.

use std::cell::RefCell;
use std::fs::File;
use std::ops::Range;
use std::sync::OnceLock;

use cellshift_core::Result;
use cellshift_core::cells::{Cell, CellSource};
use cellshift_core::numeric::vectorised;

use super::array::Array;
use crate::disk::{Parsed, Stamped, reads};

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

    fn read(&self, file: &File, lines: &[usize], width: usize) -> Parsed<Vec<Cell<'static>>> {
        thread_local!(static BUFFERS: RefCell<[Vec<u8>; 2]> = const { RefCell::new([Vec::new(), Vec::new()]) });
        let [mut of_values, mut of_indices] = BUFFERS.take();
        // A compressed chunk is always read whole, so it is cheaper to read across a long gap
        // than to read a chunk twice.
        let limits = if self.values.is_in_place() { [1 << 12, 1 << 18] } else { [1 << 19, 1 << 24] };
        let [gap, most] = limits.map(|bytes| bytes / self.values.row_bytes.max(1) as u64);
        let spans: Vec<_> = lines.iter().map(|&line| self.span(line)).collect();
        let mut cells = Vec::with_capacity(lines.len());
        for (served, cover) in reads(&spans, gap, most) {
            let own = |array: &Array, span: &Range<u64>| {
                (span.start - cover.start) as usize * array.row_bytes
                    ..(span.end - cover.start) as usize * array.row_bytes
            };
            let values = self.values.read(file, cover.clone(), &mut of_values)?;
            let values = |span| self.values.number.reals(&values[own(&self.values, span)]);
            let Some((_, array)) = &self.sparsity else {
                cells.extend(spans[served].iter().map(|span| Cell::dense(values(span)).compacted()));
                continue;
            };
            let indices = array.read(file, cover.clone(), &mut of_indices)?;
            for span in &spans[served] {
                cells.push(sparse_cell(
                    array.number.indices(&indices[own(array, span)]),
                    values(span),
                    width,
                )?);
            }
        }
        BUFFERS.set([of_values, of_indices]);
        Ok(cells)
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
        let open = || self.file.with(|_| Arrays::open(&self.file, &self.name, self.genes(), self.cells()));
        let arrays = self.arrays.get_or_init(open).as_ref().map_err(Clone::clone)?;
        self.file.with(|file| arrays.read(file, cells, self.genes()))
    }
}
