//! The posterior distribution of the published distance, which is the norm of the components' effects. The
//! prior is that of adaptive shrinkage.

use super::shrinkage::{Prior, null_likelihood, uniform_likelihood};
use crate::Result;
use crate::linear::Coefficient;
use crate::numeric::lattice::Lattice;

/// The likelihood is treated as zero further than this many standard errors from the estimate.
const REACH: f64 = 7.0;

/// Returns posterior quantiles of `√Σ βₖ²`. None of the `probabilities` may be over 0.975.
pub fn posterior_distance<const N: usize>(
    effects: &[Coefficient],
    probabilities: [f64; N],
) -> Result<[f64; N]> {
    let prior = Prior::fit(effects)?;
    let posteriors: Vec<Posterior> = effects.iter().map(|effect| Posterior::new(effect, &prior)).collect();
    let all_zero: f64 = posteriors.iter().map(|posterior| posterior.at_zero).product();
    let sum = |width: f64| {
        let lattices = posteriors.iter().map(|posterior| posterior.lattice(width));
        lattices.reduce(Lattice::plus).expect("at least one effect")
    };
    if probabilities.iter().all(|&probability| probability <= all_zero) {
        return Ok([0.0; N]);
    }

    // The distribution of the sum is computed on a grid. Its whole range can be far wider than the quantiles
    // need. So a first pass finds how much of the range to keep, and a second covers that part more finely.
    let origin: f64 = posteriors.iter().map(|posterior| posterior.support.0.powi(2)).sum();
    let widest = posteriors.iter().map(|posterior| posterior.support.1.powi(2)).sum::<f64>() - origin;
    let fine = sum(sum(widest).quantile(0.98) - origin + 0.005 * widest);
    Ok(probabilities.map(|probability| match probability <= all_zero {
        true => 0.0,
        false => fine.quantile(probability).sqrt(),
    }))
}

/// The posterior of one effect's absolute value.
struct Posterior<'a> {
    effect: &'a Coefficient,
    prior: &'a Prior,
    evidence: f64,
    at_zero: f64,
    support: (f64, f64),
}

impl<'a> Posterior<'a> {
    fn new(effect: &'a Coefficient, prior: &'a Prior) -> Self {
        let null = prior.null * null_likelihood(effect);
        let uniforms = prior.uniforms.iter();
        let evidence =
            null + uniforms.map(|&(width, weight)| weight * uniform_likelihood(effect, width)).sum::<f64>();
        let widest = prior.uniforms.last().map_or(0.0, |&(width, _)| width);
        let (size, reach) = (effect.estimate.abs(), REACH * effect.standard_error);
        Self {
            effect,
            prior,
            evidence,
            at_zero: null / evidence,
            support: ((size.min(widest) - reach).max(0.0), widest.min(size + reach)),
        }
    }

    fn lattice(&self, width: f64) -> Lattice {
        let (low, high) = self.support;
        let mut lattice = Lattice::new(low * low, width);
        lattice.add_point(0.0, self.at_zero);
        let shifted = |by: f64| Coefficient { estimate: self.effect.estimate - by, ..*self.effect };
        // The prior's density is a staircase, with a step down at each uniform's edge.
        let mut inner = 0.0;
        for (at, &(edge, _)) in self.prior.uniforms.iter().enumerate() {
            let wider = self.prior.uniforms[at..].iter();
            let height = wider.map(|(width, weight)| weight / (2.0 * width)).sum::<f64>() / self.evidence;
            lattice.add_density(
                (low.max(inner), high.min(edge)),
                |_| 0.25 * self.effect.standard_error,
                |t| height * (null_likelihood(&shifted(t)) + null_likelihood(&shifted(-t))),
            );
            inner = edge;
        }
        lattice
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::assert_close;

    fn effect(estimate: f64, standard_error: f64) -> Coefficient {
        Coefficient { estimate, standard_error, df: 10.0 }
    }

    #[test]
    fn one_clear_effect_keeps_its_normal_interval() {
        let found = posterior_distance(&[effect(-50.0, 1.0)], [0.5, 0.025, 0.975]).unwrap();
        for (found, expected) in found.into_iter().zip([50.0, 48.04, 51.96]) {
            assert_close(found, expected, 1e-4);
        }
    }

    #[test]
    fn noise_is_shrunk_to_exactly_zero() {
        let effects = [effect(0.3, 1.0), effect(-0.9, 1.0), effect(1.1, 1.0)];
        assert_eq!(posterior_distance(&effects, [0.5, 0.975]).unwrap(), [0.0; 2]);
    }
}
