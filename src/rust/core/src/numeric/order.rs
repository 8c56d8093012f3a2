//! Sorting, medians and quantiles. Each function reorders the values that it is given.
//!
//! A sort is compiled again for every type and comparison, and is large. So callers share these few.

use rayon::slice::ParallelSliceMut;

pub fn median(values: &mut [f64]) -> f64 {
    quantile(values, 0.5, |value| value)
}

/// A quantile of the values after `transform`, which must keep their order. It interpolates between two
/// values, as R's `quantile()` does by default. It is NaN if there are no values.
pub fn quantile(values: &mut [f64], share: f64, transform: impl Fn(f64) -> f64) -> f64 {
    if values.is_empty() {
        return f64::NAN;
    }
    let place = share * (values.len() - 1) as f64;
    let (lower, above) = select(values, place as usize);
    let (upper, part) = (above.iter().copied().fold(f64::INFINITY, f64::min), place.fract());
    match part == 0.0 || upper == lower {
        true => transform(lower),
        false => (1.0 - part) * transform(lower) + part * transform(upper),
    }
}

/// The smallest of `values` that has at least that share of them at or below it.
pub fn lowest_covering(values: &mut [f64], share: f64) -> f64 {
    let rank = ((share * values.len() as f64 - 1e-9).ceil() as usize).max(1);
    select(values, rank - 1).0
}

/// The value that sorting would put at `place`, and those that it would put after it.
pub fn select(values: &mut [f64], place: usize) -> (f64, &[f64]) {
    let (_, &mut value, above) = values.select_nth_unstable_by(place, f64::total_cmp);
    (value, above)
}

pub fn sort(values: &mut [f64]) {
    values.sort_unstable_by(f64::total_cmp);
}

/// The positions of `keys`, from the lowest key up. Equal keys keep their order.
pub fn ascending(keys: impl IntoIterator<Item = f64>) -> Vec<usize> {
    let mut keyed: Vec<(f64, usize)> = keys.into_iter().zip(0..).collect();
    sort_keyed(&mut keyed);
    keyed.into_iter().map(|(_, at)| at).collect()
}

pub fn sort_keyed(keyed: &mut [(f64, usize)]) {
    keyed.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
}

/// Two numbers as one, which sorts by the first and then by the second.
#[inline(always)]
pub fn pair(first: u32, second: u32) -> u64 {
    u64::from(first) << 32 | u64::from(second)
}

#[inline(always)]
pub fn unpair(pair: u64) -> (usize, usize) {
    ((pair >> 32) as usize, pair as u32 as usize)
}

/// A number with no pattern over `index`. Two multiplications mix its bits into the highest.
pub fn scrambled(index: u64) -> u64 {
    let mixed = index.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ (mixed >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9)
}

pub fn sort_in_parallel(keys: &mut [u64]) {
    keys.par_sort_unstable();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_interpolate_as_in_r() {
        assert_eq!([median(&mut [9.0, 1.0, 4.0]), median(&mut [9.0, 1.0, 4.0, 2.0])], [4.0, 3.0]);
        assert_eq!(median(&mut [f64::INFINITY, 1.0, 2.0]), 2.0);
        assert_eq!(quantile(&mut [3.0, 1.0, 2.0], 0.625, |value| value * value), 5.25);
        assert_eq!(lowest_covering(&mut [9.0, 1.0, 4.0, 2.0], 0.5), 2.0);
        assert_eq!(quantile(&mut [7.3; 137], 0.95, |value| value), 7.3);
        assert!(median(&mut []).is_nan());
        assert_eq!(ascending([2.0, -1.0, 2.0, 0.0]), [1, 3, 0, 2]);
    }
}
