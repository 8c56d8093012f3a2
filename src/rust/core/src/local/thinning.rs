//! Lowers the depth of counts, as if fewer molecules had been sequenced.

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use crate::numeric::runs_mut;
use crate::numeric::tails::normal_quantile_above;
use crate::parallel::Parallel;
use crate::{Monitor, Result};

/// `counts` has those of one cell after another, and `cells` has how many each has, and the chance that a molecule of
/// it is kept.
pub fn thin(counts: &mut [f64], cells: &[(usize, f64)], seed: u64, monitor: &Monitor) -> Result<()> {
    monitor.expect(cells.len());
    let each = runs_mut(counts, cells.iter().map(|cell| cell.0)).into_iter().zip(cells).enumerate();
    each.par_try_for_each(|(at, (counts, &(_, chance)))| {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed << 32 | at as u64);
        if chance < 1.0 {
            counts.iter_mut().for_each(|count| *count = thinned(*count, chance, &mut rng));
        }
        monitor.advance(1);
        monitor.check()
    })
}

/// A fraction of a count is kept or lost as one molecule.
fn thinned(count: f64, chance: f64, rng: &mut Xoshiro256PlusPlus) -> f64 {
    const MOST_DRAWN: f64 = 1000.0;
    let whole = count.floor();
    let kept = if whole <= MOST_DRAWN {
        (0..whole as u32).filter(|_| rng.random::<f64>() < chance).count() as f64
    } else {
        let noise = normal_quantile_above(rng.random_range(f64::EPSILON..1.0));
        (whole * chance + noise * (whole * chance * (1.0 - chance)).sqrt()).round().clamp(0.0, whole)
    };
    if count > whole && rng.random::<f64>() < chance { kept + count - whole } else { kept }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::assert_close;

    #[test]
    fn thinned_counts_have_the_binomial_mean_and_variance() {
        for (count, variance) in [(1.0, 0.21), (7.5, 7.25 * 0.21), (1e6, 0.21e6)] {
            let mut counts = vec![count; 40_000];
            thin(&mut counts, &[(100, 0.3); 400], 1, &Monitor::default()).unwrap();
            assert_close(counts.iter().sum::<f64>() / 4e4, 0.3 * count, 0.03);
            assert_close(
                counts.iter().map(|own| (own - 0.3 * count).powi(2)).sum::<f64>() / 4e4,
                variance,
                0.03,
            );
        }
    }
}
