//! The traits of a cell's stored values that tell counts from what was made of them.

use super::{Cell, CellSource, Form, for_each_sparse, read_groups};
use crate::numeric::order;
use crate::parallel::Parallel;
use crate::{Monitor, Result};

/// Of the values that are finite and not zero.
pub struct Traits {
    pub detected: usize,
    pub distinct: usize,
    pub smallest: f64,
    pub largest: f64,
    /// How many are whole, and how many are within 0.15 of that.
    pub whole: usize,
    pub nearly_whole: usize,
    pub has_one: bool,
    /// Not looked for in values that are plainly counts.
    pub form: Option<Form>,
}

pub fn cell_traits(source: &dyn CellSource, cells: &[usize], monitor: &Monitor) -> Result<Vec<Traits>> {
    Ok(read_groups(source, &[cells], monitor)?.remove(0).iter().par_map(traits))
}

fn traits(cell: &Cell) -> Traits {
    let mut values: Vec<f64> = cell.values.iter().copied().filter(|x| *x != 0.0 && x.is_finite()).collect();
    order::sort(&mut values);
    let within = |reach: f64| values.iter().filter(|&&x| (x - x.round()).abs() <= reach).count();
    let whole = within(0.0);
    let has_one = values.contains(&1.0);
    // Counts with a few halves would come out whole when doubled, but are counts as they are. Any whole numbers are
    // the logarithms of powers, which are nearly multiples of each other.
    let is_credible = |form: &Form| match form.rate {
        0.0 => !has_one || 2 * whole <= values.len(),
        _ => whole < values.len(),
    };
    Traits {
        detected: values.len(),
        distinct: values.chunk_by(|a, b| a == b).count(),
        smallest: values.iter().copied().fold(0.0, f64::min),
        largest: values.iter().copied().fold(0.0, f64::max),
        whole,
        nearly_whole: within(0.15),
        has_one,
        form: if whole == values.len() && has_one { None } else { Form::of(cell).filter(is_credible) },
    }
}

pub fn cell_totals(source: &dyn CellSource, cells: &[usize], monitor: &Monitor) -> Result<Vec<f64>> {
    let mut totals = Vec::with_capacity(cells.len());
    let add = |_: &[i32], values: &[f64]| {
        totals.push(values.iter().sum());
        Ok(())
    };
    for_each_sparse(source, cells, monitor, add).map(|()| totals)
}
