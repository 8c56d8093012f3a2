//! Gets counts back from values that were scaled by cell, and perhaps logged.
//!
//! Without the logarithm, a cell's values are its counts times one factor. So they are whole multiples
//! of a unit, which is nearly always the smallest of them.

use std::f64::consts::{LN_2, LN_10};

use super::Cell;
use crate::numeric::vectorised;

/// What was done to the counts after they were scaled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Form {
    /// The natural logarithm of the logarithm's base, or zero if none was taken.
    pub rate: f64,
    /// How far from whole, as a share of itself, a count may come out.
    pub tolerance: f64,
}

/// The logarithms in use: natural, to base 2 and to base 10.
const RATES: [f64; 3] = [1.0, LN_2, LN_10];
/// For single precision, and for text with three decimals.
const TOLERANCES: [f64; 2] = [1e-5, 4e-3];

impl Form {
    /// The first form under which the cell's values are whole multiples of their smallest.
    ///
    /// Any values that were rounded to decimals are multiples of the last decimal, so that unit shows nothing.
    pub fn of(cell: &Cell) -> Option<Self> {
        let is_decimal = |unit: f64| unit < 0.5 && (unit.log10() - unit.log10().round()).abs() < 1e-5;
        Self::all().find(|form| form.whole_counts(cell, 1).is_some_and(|(_, unit)| !is_decimal(unit)))
    }

    fn all() -> impl Iterator<Item = Self> {
        let with = |tolerance| [0.0].into_iter().chain(RATES).map(move |rate| Self { rate, tolerance });
        TOLERANCES.into_iter().flat_map(with)
    }

    /// A cell's counts, or `None` if they do not come out whole. Other forms are tried too, since a study's
    /// samples may differ.
    pub fn recover<'a>(self, cell: Cell<'a>) -> Option<Cell<'a>> {
        if self.rate > 0.0 && cell.values.iter().all(|value| value.fract() == 0.0) {
            return Some(cell);
        }
        if let Some(counts) = self.multiples_of_smallest(&cell.values) {
            return Some(Cell { genes: cell.genes, values: counts.into() });
        }
        if !cell.values.iter().all(|value| value.is_finite()) {
            return Some(cell);
        }
        let of_own_form = || Self::of(&cell)?.whole_counts(&cell, 1);
        // A cell with few genes may have no count of one. A large count would be whole within any tolerance.
        let without_ones = || self.whole_counts(&cell, (0.02 / self.tolerance).min(100.0) as usize);
        self.whole_counts(&cell, 1).or_else(of_own_form).or_else(without_ones).map(|(counts, _)| counts)
    }

    fn undo(self, value: f64) -> f64 {
        if self.rate > 0.0 { (value * self.rate).exp_m1() } else { value }
    }

    fn is_whole(self, count: f64) -> bool {
        count < 1e9 && (count - count.round()).abs() <= count * self.tolerance
    }

    /// The usual case, in which some gene has one count. An atlas spends its time here.
    fn multiples_of_smallest(self, values: &[f64]) -> Option<Vec<f64>> {
        // Positive numbers are in the order of their bits, and the subtraction puts zero last.
        let lowest = vectorised(
            #[inline(always)]
            || values.iter().map(|value| value.to_bits().wrapping_sub(1)).fold(u64::MAX, u64::min),
        );
        let unit = self.undo(f64::from_bits(lowest.wrapping_add(1)));
        // Most of a cell's values are the same few, so each is worked out once.
        let (mut known, mut are_whole) = ([(0u64, 0.0); 256], unit > 0.0);
        let count_of = |value: &f64| {
            let slot = &mut known[(value.to_bits().wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 56) as usize];
            if slot.0 != value.to_bits() {
                let count = self.undo(*value) / unit;
                are_whole &= self.is_whole(count);
                *slot = (value.to_bits(), count.round());
            }
            slot.1
        };
        let counts = values.iter().map(count_of).collect();
        are_whole.then_some(counts)
    }

    /// The counts, and what one count came to before any logarithm, if the smallest count is at most `most`.
    fn whole_counts(self, cell: &Cell, most: usize) -> Option<(Cell<'static>, f64)> {
        let with_zero_at = |zero: f64| {
            let counted = cell.entries().filter(|&(_, value)| value != zero);
            let (genes, mut values): (Vec<_>, Vec<_>) =
                counted.map(|(gene, value)| (gene as i32, self.undo(value - zero))).unzip();
            let unit = self.unit(&values, most)?;
            values.iter_mut().for_each(|value| *value = (*value / unit).round());
            Some((Cell { genes: Some(genes.into()), values: values.into() }, unit))
        };
        with_zero_at(0.0).or_else(|| with_zero_at(floor(cell)?))
    }

    /// The largest number of which all the values are whole multiples.
    fn unit(self, values: &[f64], most: usize) -> Option<f64> {
        let smallest = values.iter().copied().fold(f64::INFINITY, f64::min);
        let next = values.iter().copied().filter(|&value| value > smallest).fold(f64::INFINITY, f64::min);
        let fits = |unit: &f64| {
            // A large count is whole within any tolerance, so the small ones must be there to judge by.
            smallest > 0.0
                && (next.is_infinite() || next / unit * self.tolerance < 0.05)
                && values.iter().all(|value| self.is_whole(value / unit))
        };
        (1..=most).map(|count| smallest / count as f64).find(fits)
    }
}

/// What zeros became, if the pseudocount was not one: the lowest value, which many genes share.
fn floor(cell: &Cell) -> Option<f64> {
    let lowest = cell.values.iter().copied().fold(f64::INFINITY, f64::min);
    let sharing = cell.values.iter().filter(|&&value| value == lowest).count();
    let is_full = cell.genes.as_ref().is_none_or(|genes| genes.last() == Some(&(genes.len() as i32 - 1)));
    (is_full && lowest != 0.0 && sharing > 1).then_some(lowest)
}

#[cfg(test)]
mod tests {
    use super::*;

    const WITH_ONES: [f64; 6] = [0.0, 1.0, 0.0, 7.0, 2.0, 950.0];

    fn stored(counts: [f64; 6], store: impl Fn(f64) -> f64) -> Cell<'static> {
        Cell::dense(counts.map(store).to_vec())
    }

    fn recovered(counts: [f64; 6], store: impl Fn(f64) -> f64) -> Vec<f64> {
        let form = Form::of(&stored(WITH_ONES, &store)).expect("a form");
        let cell = form.recover(stored(counts, store)).expect("whole counts");
        (0..counts.len()).map(|gene| cell.get(gene)).collect()
    }

    #[test]
    fn counts_come_back_from_any_base_factor_and_pseudocount() {
        for counts in [WITH_ONES, [0.0, 3.0, 0.0, 7.0, 4.0, 11.0]] {
            assert_eq!(recovered(counts, |count| count * 3.7), counts);
            assert_eq!(recovered(counts, |count| f64::from((count * 3.7).ln_1p() as f32)), counts);
            assert_eq!(recovered(counts, |count| (count * 0.31 + 1.0).log2()), counts);
            assert_eq!(recovered(counts, |count| (count * 412.3 + 0.1).log10()), counts);
        }
    }

    #[test]
    fn values_that_hold_no_counts_have_no_form() {
        assert_eq!(Form::of(&Cell::dense(vec![-0.31, 0.52, -0.12, 2.7, -0.77])), None);
        assert_eq!(Form::of(&Cell::dense(vec![0.0, 0.1, 0.2, 0.7, 2.3])), None);
        let twice = stored(WITH_ONES, |count| (count * 3.7).ln_1p().ln_1p());
        assert_eq!(Form::of(&twice), None);
        assert!(Form { rate: 1.0, tolerance: 1e-5 }.recover(twice).is_none());
    }
}
