//! Upper tail probabilities.

use statrs::function::{
    beta::beta_reg,
    erf::{erfc, erfc_inv},
    gamma::{gamma_lr, ln_gamma},
};

use super::find_root;
use super::order::sort_keyed;
use crate::linear::Factor;

pub fn normal_tail(z: f64) -> f64 {
    0.5 * erfc(z / std::f64::consts::SQRT_2)
}

/// The value that a standard normal variable exceeds with this chance.
pub fn normal_quantile_above(chance: f64) -> f64 {
    std::f64::consts::SQRT_2 * erfc_inv(2.0 * chance)
}

/// The 97.5% quantile of Student's t, by Fisher's expansion. It is good to four digits from four degrees of freedom.
pub fn t_upper_quantile(df: f64) -> f64 {
    let terms = [1.959_963_985, 2.372_271_230, 2.822_498_616, 2.555_849_680, 1.589_534_053];
    terms.iter().rev().fold(0.0, |sum, term| term + sum / df)
}

/// The value that Student's t exceeds with a chance of up to a half, by Newton's method on the tail's logarithm.
pub fn t_quantile_above(chance: f64, df: f64) -> f64 {
    let ln_peak = ln_gamma((df + 1.0) / 2.0) - ln_gamma(df / 2.0) - 0.5 * (df * std::f64::consts::PI).ln();
    // The start inverts Wallace's normal approximation.
    let mut t = (df * (normal_quantile_above(chance).powi(2) / (df - 0.5)).exp_m1()).sqrt();
    for _ in 0..50 {
        let (tail, density) = (t_tail(t, df), (ln_peak - (df + 1.0) / 2.0 * (t * t / df).ln_1p()).exp());
        let step = (tail / chance).ln() * tail / (density * t);
        t *= step.exp();
        // The error that is left is about the square of the last step.
        if step.abs() < 1e-5 {
            break;
        }
    }
    t
}

/// The value that a chi-square stays under with this chance, which is from 1% to 99%.
pub fn chi_square_quantile(chance: f64, df: f64) -> f64 {
    let reach = 5.0 * (2.0 * df).sqrt();
    find_root((df - reach).max(1e-300), df + reach, 1e-12, |value| gamma_lr(df / 2.0, value / 2.0) - chance)
}

/// The median lies between zero and the mean.
pub fn chi_square_median(df: f64) -> f64 {
    find_root(1e-300, df, 1e-12, |value| gamma_lr(df / 2.0, value / 2.0) - 0.5)
}

pub fn f_tail(statistic: f64, df1: f64, df2: f64) -> f64 {
    let x = df2 / (df2 + df1 * statistic);
    if (0.0..=1.0).contains(&x) && df1 > 0.0 && df2 > 0.0 {
        beta_reg(df2 / 2.0, df1 / 2.0, x)
    } else {
        f64::NAN
    }
}

pub fn t_tail(t: f64, df: f64) -> f64 {
    let beyond = 0.5 * f_tail(t * t, 1.0, df);
    if t >= 0.0 { beyond } else { 1.0 - beyond }
}

/// Benjamini and Hochberg's adjustment within each family. A p-value that is not a number is left as it is.
pub fn adjusted_within(p: &[f64], families: &Factor) -> Vec<f64> {
    let mut adjusted = p.to_vec();
    let mut tests = vec![Vec::new(); families.levels];
    for (at, (&p, &family)) in p.iter().zip(&families.codes).enumerate().filter(|own| !own.1.0.is_nan()) {
        tests[family].push((p, at));
    }
    for mut tests in tests {
        sort_keyed(&mut tests);
        let mut least: f64 = 1.0;
        for (rank, &(p, at)) in tests.iter().enumerate().rev() {
            least = least.min(tests.len() as f64 / (rank + 1) as f64 * p);
            adjusted[at] = least;
        }
    }
    adjusted
}

/// `P(Σ aᵢ χ²₁ > 0)`, by Barndorff-Nielsen's saddlepoint approximation.
pub fn weighted_chi_square_tail(weights: &[f64]) -> f64 {
    let largest = weights.iter().fold(0.0, |most: f64, a| most.max(a.abs()));
    let a: Vec<f64> = weights.iter().map(|a| a / largest).collect();
    let lowest = a.iter().copied().fold(f64::INFINITY, f64::min);
    let highest = a.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    if highest < 1e-12 {
        return 0.0;
    }
    if lowest > -1e-12 {
        return 1.0;
    }
    let slope = |s: f64| a.iter().map(|a| a / (1.0 - 2.0 * s * a)).sum::<f64>();
    let edge = 0.5 * (1.0 - 1e-12);
    // The slope has a pole at each end, which these factors take out.
    let tamed = |s: f64| slope(s) * (1.0 - 2.0 * s * lowest) * (1.0 - 2.0 * s * highest);
    let mut s = find_root(edge / lowest, edge / highest, 1e-14, tamed);
    // The formula is 0 / 0 at the mean.
    if s.abs() < 1e-5 {
        s = 1e-5;
    }
    let log_terms: f64 = a.iter().map(|a| (-2.0 * s * a).ln_1p()).sum();
    let curvature: f64 = a.iter().map(|a| (a / (1.0 - 2.0 * s * a)).powi(2)).sum();
    let u = s.signum() * (2.0 * s * slope(s) + log_terms).abs().sqrt();
    let v = s * (2.0 * curvature).sqrt();
    normal_tail(u + (v / u).ln() / u)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::assert_close;

    #[test]
    fn t_tail_has_the_cauchy_and_normal_limits() {
        assert_close(t_tail(3.0, 1.0), 0.5 - 3f64.atan() / std::f64::consts::PI, 1e-10);
        assert_close(t_tail(1.959964, 1e7), 0.025, 1e-5);
        assert_close(t_tail(-1.959964, 1e7), 0.975, 1e-6);
    }

    #[test]
    fn quantiles_invert_the_tails() {
        assert_close(normal_tail(normal_quantile_above(1e-40)), 1e-40, 1e-6);
        for df in [4.0, 7.5, 30.0, 1e4] {
            assert_close(t_tail(t_upper_quantile(df), df), 0.025, 1e-3);
            for chance in [0.4, 0.025, 1e-25] {
                assert_close(t_tail(t_quantile_above(chance, df), df), chance, 1e-6);
            }
        }
        // With two degrees of freedom, a chi-square is exponential.
        assert_close(chi_square_quantile(0.9, 2.0), 2.0 * 10f64.ln(), 1e-9);
        assert_close(chi_square_quantile(0.1, 1e6), 1e6 - normal_quantile_above(0.1) * 2e6f64.sqrt(), 1e-6);
    }

    #[test]
    fn saddlepoint_follows_the_f_distribution_far_into_its_tail() {
        for statistic in [0.5, 2.0, 10.0, 200.0] {
            let mut weights = vec![1.0 / 4.0; 4];
            weights.extend([-statistic / 12.0; 12]);
            let exact = f_tail(statistic, 4.0, 12.0);
            // Far out, the error tends to that of Stirling's formula, 1 / (6 df).
            assert_close(weighted_chi_square_tail(&weights), exact, 1.0 / 24.0);
        }
    }
}
