//! The parts of a `cell_set` that are in R's memory.

use cellshift_core::cells::{ByMarker, Cell, InMemory, Values};
use cellshift_core::{Error, Result};
use extendr_api::prelude::{Operators, Rinternals, Robj, pairlist};

use super::convert::{Handle, count, elements, field, integers, optional, reals, text};

pub fn values<'a>(stored: impl Handle<'a>) -> Values<'a> {
    if stored.robj().is_real() { Values::Real(reals(stored)) } else { Values::Integer(integers(stored)) }
}

/// From a list of columns, or from a matrix of cells × markers.
pub fn by_marker<'a>(part: impl Handle<'a>) -> ByMarker<'a> {
    let (stored, cells) = (field(part, "by_marker"), count(&field(part, "cells")));
    let columns = match stored.is_list() {
        true => elements(&stored).iter().map(values).collect(),
        false => (0..stored.ncols()).map(|j| values(&stored).part(j * cells..(j + 1) * cells)).collect(),
    };
    ByMarker { columns, cells }
}

pub fn in_memory<'a>(part: impl Handle<'a>) -> Result<InMemory<'a>> {
    let (genes, values) = (count(&field(part, "genes")), values(&field(part, "values")));
    match optional(field(part, "starts")) {
        Some(starts) => InMemory::sparse(genes, integers(&starts), integers(&field(part, "rows")), values),
        None => Ok(InMemory::dense(genes, count(&field(part, "cells")), values)),
    }
}

/// Calls an R reader, which returns a matrix's description or an error's text. R's thread only.
pub fn read_block(read: &Robj, cells: &[usize]) -> Result<Vec<Cell<'static>>> {
    let columns: Vec<i32> = cells.iter().map(|&cell| cell as i32 + 1).collect();
    let block = read.call(pairlist!(columns)).map_err(|_| Error::Interrupted)?;
    if block.is_string() {
        return Err(Error::Source(text(&block).to_owned()));
    }
    let matrix = in_memory(&block)?;
    (0..cells.len()).map(|at| Ok(matrix.cell(at)?.compacted().into_owned())).collect()
}
