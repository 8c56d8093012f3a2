//! Small numerical tools that several methods share.

pub mod curve;
pub mod dense;
pub mod fast;
pub mod lattice;
pub mod medians;
pub mod newton;
pub mod order;
mod runs;
pub mod tails;
mod tally;
pub mod tile;

pub use runs::{runs, runs_mut, starts};
pub use tally::Tally;

/// Where `rising` crosses zero in `[low, high]`, to a share `tolerance` of that width.
/// Without a crossing, the end nearer to one.
///
/// Ridders' method: as safe as bisection, and far quicker on a smooth function.
pub fn find_root(mut low: f64, mut high: f64, tolerance: f64, rising: impl Fn(f64) -> f64) -> f64 {
    let (mut at_low, mut at_high) = (rising(low), rising(high));
    if !(at_low < 0.0 && at_high > 0.0) {
        return if at_low >= 0.0 { low } else { high };
    }
    let (close_enough, mut root) = (tolerance * (high - low), f64::INFINITY);
    for _ in 0..100 {
        let middle = 0.5 * (low + high);
        let at_middle = rising(middle);
        let next = middle - (middle - low) * at_middle / (at_middle * at_middle - at_low * at_high).sqrt();
        if (next - root).abs() <= close_enough || next.is_nan() {
            return next;
        }
        root = next;
        for (x, value) in [(middle, at_middle), (root, rising(root))] {
            if value == 0.0 {
                return x;
            } else if value < 0.0 && x > low {
                (low, at_low) = (x, value);
            } else if value > 0.0 && x < high {
                (high, at_high) = (x, value);
            }
        }
    }
    root
}

pub fn sum_to(count: usize, term: impl Fn(usize) -> f64) -> f64 {
    (0..count).map(term).sum()
}

/// Up to `most` of `count` places, from the first to the last.
pub fn evenly_spaced(count: usize, most: usize) -> impl Iterator<Item = usize> {
    let step = if count <= most { 1.0 } else { (count - 1) as f64 / (most - 1) as f64 };
    (0..count.min(most)).map(move |at| (at as f64 * step).round_ties_even() as usize)
}

/// Runs `work` compiled for the widest vector instructions that this processor has.
///
/// The closure must be marked `#[inline(always)]`, or it stays compiled for the baseline.
#[inline(always)]
pub fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    pulp::Arch::new().dispatch(work)
}

#[cfg(test)]
mod tests {
    use super::find_root;

    #[test]
    fn finds_roots_of_gentle_and_steep_functions() {
        assert!((find_root(0.0, 9.0, 1e-12, |x| x * x - 2.0) - 2f64.sqrt()).abs() < 1e-10);
        assert!((find_root(-50.0, 700.0, 1e-12, |x| (x - 3.0).tanh()) - 3.0).abs() < 1e-8);
        assert_eq!(
            [find_root(0.0, 1.0, 1e-9, |x| x + 1.0), find_root(0.0, 1.0, 1e-9, |x| x - 2.0)],
            [0.0, 1.0]
        );
    }
}
