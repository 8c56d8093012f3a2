//! Gives the genes values that vary about as much as the true ones do, and less than their raw estimates.

use faer::Mat;

use crate::numeric::dense::{dot, select_rows, times_vector};
use crate::numeric::evenly_spaced;

/// Chooses one of several candidates for each gene, from `log_likelihood(gene, candidate)`.
///
/// A prior over the candidates is fitted to all the genes by EM, with `first_weight` as extra weight for the first.
/// Each gene then takes one quantile of its posterior, and the golden ratio spreads those evenly over the genes.
pub fn posterior_draws(
    (genes, candidates): (usize, usize),
    first_weight: f64,
    log_likelihood: impl Fn(usize, usize) -> f64,
) -> Vec<usize> {
    const MOST_GENES: usize = 3000;
    const ROUNDS: usize = 60;
    let mut likelihoods = Mat::from_fn(candidates, genes, |candidate, gene| log_likelihood(gene, candidate));
    for gene in 0..genes {
        let logs = likelihoods.col_as_slice_mut(gene);
        let highest = logs.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        logs.iter_mut().for_each(|log| *log = (*log - highest).exp());
    }
    let some = select_rows(likelihoods.transpose(), &evenly_spaced(genes, MOST_GENES).collect::<Vec<_>>());
    let mut prior = vec![1.0; candidates];
    for _ in 0..ROUNDS {
        let inverses: Vec<f64> = times_vector(some.as_ref(), &prior).into_iter().map(f64::recip).collect();
        for (at, weight) in prior.iter_mut().enumerate() {
            let extra = if at == 0 { first_weight * some.nrows() as f64 } else { 1e-3 };
            *weight = *weight * dot(some.col_as_slice(at), &inverses) + extra;
        }
    }
    let draw = |gene: usize| {
        let own = likelihoods.col_as_slice(gene);
        let mut left = dot(own, &prior) * ((gene + 1) as f64 * 0.618_034).fract();
        let is_reached = |(likelihood, weight): (&f64, &f64)| {
            left -= likelihood * weight;
            left <= 0.0
        };
        own.iter().zip(&prior).position(is_reached).unwrap_or(candidates - 1)
    };
    (0..genes).map(draw).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numeric::tails::normal_quantile_above;
    use crate::testing::uniform;

    #[test]
    fn the_draws_have_the_true_values_shares_although_the_estimates_do_not() {
        let chances = uniform(6000, 1, 3);
        let truth = |gene: usize| if gene.is_multiple_of(5) { 2.0 } else { 0.0 };
        let estimate = |gene: usize| truth(gene) + normal_quantile_above(0.5 + chances[(gene, 0)] / 2.0);
        let draws =
            posterior_draws((6000, 2), 0.0, |gene, at| -(estimate(gene) - 2.0 * at as f64).powi(2) / 2.0);
        assert!((0..6000).filter(|&gene| estimate(gene) > 1.0).count() > 1650);
        assert!(draws.iter().sum::<usize>().abs_diff(1200) < 150);
    }
}
