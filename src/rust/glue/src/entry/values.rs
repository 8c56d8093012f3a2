//! Entry points that find out what stored numbers and bytes mean.

use cellshift_core::cells::{Traits, cell_totals, cell_traits};
use cellshift_formats::text::decode;
use extendr_api::prelude::*;

use crate::bridge::convert::{outcome, positions, to_reals};
use crate::bridge::source::with_source;

#[extendr]
fn describe_values(source: Robj, cells: Robj, control: Robj) -> Robj {
    let cells = positions(&cells);
    let found = with_source(&source, &control, |source, monitor| cell_traits(source, &cells, monitor));
    outcome(found, |cells| {
        let each = |read: &dyn Fn(&Traits) -> f64| to_reals(cells.iter().map(read));
        list!(
            detected = each(&|cell| cell.detected as f64),
            distinct = each(&|cell| cell.distinct as f64),
            smallest = each(&|cell| cell.smallest),
            largest = each(&|cell| cell.largest),
            whole = each(&|cell| cell.whole as f64),
            nearly_whole = each(&|cell| cell.nearly_whole as f64),
            has_one = cells.iter().map(|cell| cell.has_one).collect_robj(),
            rate = each(&|cell| cell.form.map_or(f64::na(), |form| form.rate)),
            tolerance = each(&|cell| cell.form.map_or(f64::na(), |form| form.tolerance))
        )
        .into()
    })
}

#[extendr]
fn total_by_cell(source: Robj, cells: Robj, control: Robj) -> Robj {
    let cells = positions(&cells);
    outcome(
        with_source(&source, &control, |source, monitor| cell_totals(source, &cells, monitor)),
        Robj::from,
    )
}

/// `NULL` for bytes that are not text.
#[extendr]
fn decode_text(bytes: Robj) -> Robj {
    decode(bytes.as_raw_slice().unwrap_or_default()).map_or_else(|| ().into(), Robj::from)
}

extendr_module! {
    mod values;
    fn describe_values;
    fn total_by_cell;
    fn decode_text;
}
