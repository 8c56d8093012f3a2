//! The traits of a cell's stored values that tell counts from what was made of them.

use super::recover::{RATES, distinct};
use super::{Cell, CellSource, Form, for_each_sparse, read_groups};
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
    /// The total after undoing each of the usual logarithms.
    pub unlogged_totals: [f64; 3],
    /// Only looked for if some values are not whole.
    pub form: Option<Form>,
}

pub fn cell_traits(source: &dyn CellSource, cells: &[usize], monitor: &Monitor) -> Result<Vec<Traits>> {
    Ok(read_groups(source, &[cells], monitor)?.remove(0).iter().par_map(traits))
}

fn traits(cell: &Cell) -> Traits {
    let values: Vec<f64> = cell.values.iter().copied().filter(|x| *x != 0.0 && x.is_finite()).collect();
    let within = |reach: f64| values.iter().filter(|&&x| (x - x.round()).abs() <= reach).count();
    let whole = within(0.0);
    let is_whole = whole == values.len();
    // Counts with a few halves would come out whole when doubled, but are counts as they are.
    let is_credible = |form: &Form| form.rate > 0.0 || 2 * whole <= values.len();
    let total =
        |rate: f64| if is_whole { f64::NAN } else { values.iter().map(|x| (x * rate).exp_m1()).sum() };
    Traits {
        detected: values.len(),
        distinct: distinct(&values),
        smallest: values.iter().copied().fold(0.0, f64::min),
        largest: values.iter().copied().fold(0.0, f64::max),
        whole,
        nearly_whole: within(0.15),
        unlogged_totals: RATES.map(total),
        form: if is_whole { None } else { Form::of(cell).filter(is_credible) },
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
