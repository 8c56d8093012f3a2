//! Medians and quantiles. They take linear time, even on the long runs of zeros that counts have.
//!
//! Each function reorders the values that it is given.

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
    match place.fract() {
        0.0 => transform(lower),
        part => {
            let upper = above.iter().copied().fold(f64::INFINITY, f64::min);
            (1.0 - part) * transform(lower) + part * transform(upper)
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_interpolate_as_in_r() {
        assert_eq!([median(&mut [9.0, 1.0, 4.0]), median(&mut [9.0, 1.0, 4.0, 2.0])], [4.0, 3.0]);
        assert_eq!(median(&mut [f64::INFINITY, 1.0, 2.0]), 2.0);
        assert_eq!(quantile(&mut [3.0, 1.0, 2.0], 0.625, |value| value * value), 5.25);
        assert_eq!(lowest_covering(&mut [9.0, 1.0, 4.0, 2.0], 0.5), 2.0);
        assert!(median(&mut []).is_nan());
    }
}
