use statrs::function::beta::ln_beta;

use crate::numeric::lattice::Lattice;
use crate::numeric::tails::f_tail;

/// Returns the p-value of a sum of independent Wald statistics, `P(Σ F(1, dfₖ) > statistic)`. It is computed
/// by convolution on a grid.
pub fn sum_of_wald_tail(statistic: f64, dfs: &[f64]) -> f64 {
    if statistic <= 0.0 {
        return 1.0;
    }
    let squared_t = |&df: &f64| {
        let mut lattice = Lattice::new(0.0, statistic);
        let reach = lattice.reach();
        let log_height = std::f64::consts::LN_2 - 0.5 * df.ln() - ln_beta(0.5, df / 2.0);
        let density = |t: f64| (log_height - 0.5 * (df + 1.0) * (t * t / df).ln_1p()).exp();
        lattice.add_density((0.0, reach), |t| 0.1 + 0.02 * t, density);
        lattice.add_beyond(f_tail(reach * reach, 1.0, df));
        lattice
    };
    dfs.iter().map(squared_t).reduce(Lattice::plus).map_or(1.0, |sum| sum.tail())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::assert_close;

    #[test]
    fn one_term_is_the_f_distribution() {
        for (statistic, df) in [(0.3, 2.0), (9.0, 6.5), (1500.0, 13.0), (1e6, 3.0)] {
            assert_close(sum_of_wald_tail(statistic, &[df]), f_tail(statistic, 1.0, df), 1e-3);
        }
    }

    #[test]
    fn a_far_heavy_tail_is_the_sum_of_the_single_tails() {
        assert_close(sum_of_wald_tail(1e6, &[4.0; 20]), 20.0 * f_tail(1e6, 1.0, 4.0), 2e-3);
    }
}
