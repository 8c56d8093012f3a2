//! R's description of each cell type's model.

use cellshift_core::distance::{CellType, Design, UnitDesign};
use cellshift_core::linear::Factor;
use extendr_api::prelude::Robj;

use super::convert::{Element, elements, factor, field, matrix, optional, positions, to_list};

pub fn cell_types(types: &Robj) -> Vec<CellType> {
    elements(types).iter().map(cell_type).collect()
}

/// A list with `NULL` for each type that was not fitted.
pub fn by_type<T>(found: Vec<Option<T>>, convert: impl Fn(T) -> Robj) -> Robj {
    to_list(found.into_iter().map(|own| own.map_or(().into(), &convert)))
}

pub fn factors(list: Element) -> Vec<Factor> {
    elements(&list).iter().map(factor).collect()
}

fn cell_type(cell_type: &Element) -> CellType {
    let design = optional(field(cell_type, "fixed")).map(|fixed| Design {
        fixed: matrix(&fixed).to_owned(),
        random: factors(field(cell_type, "random")),
        tested: positions(&field(cell_type, "tested")),
        units: optional(field(cell_type, "units")).map(|units| UnitDesign {
            of_cell: factor(&field(&units, "of_cell")),
            groups: factors(field(&units, "groups")),
            possible_groups: factors(field(&units, "possible_groups")),
            samples: positions(&field(&units, "samples")),
        }),
    });
    CellType { cells: positions(&field(cell_type, "columns")), design }
}
