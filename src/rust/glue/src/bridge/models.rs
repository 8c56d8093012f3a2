//! R's description of each cell type's mixed model.

use cellshift_core::distance::{CellType, Design};
use extendr_api::prelude::Robj;

use super::convert::{Element, elements, factor, field, matrix, optional, positions, to_list};

pub fn cell_types(types: &Robj) -> Vec<CellType> {
    elements(types).iter().map(cell_type).collect()
}

/// A list with `NULL` for each type that was not fitted.
pub fn by_type<T>(found: Vec<Option<T>>, convert: impl Fn(T) -> Robj) -> Robj {
    to_list(found.into_iter().map(|own| own.map_or(().into(), &convert)))
}

fn cell_type(cell_type: &Element) -> CellType {
    let design = optional(field(cell_type, "fixed")).map(|fixed| Design {
        fixed: matrix(&fixed).to_owned(),
        random: elements(&field(cell_type, "random")).iter().map(factor).collect(),
        tested: positions(&field(cell_type, "tested")),
    });
    CellType { cells: positions(&field(cell_type, "columns")), design }
}
