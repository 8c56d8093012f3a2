//! Shares information about variance between genes.
//!
//! A gene's variance is what the sampling of its cells gives, which is known, plus a multiple of the
//! variance between samples. The multiples have a prior on a grid, whose weights are fitted to all genes.
//! Unlike a single scaled chi-squared prior, it can hold both the many genes that hardly vary between
//! donors and the few that vary a hundredfold more.

use crate::numeric::{fast, vectorised};

const GRID: [f32; 13] = [0.0, 0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0, 256.0];
/// Each point of the grid is blurred into a scaled inverse chi-squared distribution, which fills the gaps.
const BLUR_DF: f64 = 12.0;
/// So many imaginary genes, spread over the grid, keep the prior wide when there are few real ones.
const IMAGINARY_GENES: f32 = 4.0;
const ROUNDS: usize = 15;

/// All variances are relative to the one that the gene's weights supposed.
#[derive(Clone, Copy)]
pub struct Evidence {
    pub observed: f64,
    pub df: f64,
    pub sampling: f64,
    pub between: f64,
}

/// The scale and degrees of freedom of the t distribution that has the posterior's variance and kurtosis.
#[derive(Clone, Copy)]
pub struct Posterior {
    pub variance: f64,
    pub df: f64,
}

/// The weights of the grid's points.
pub struct GridPrior(Points);

/// The grid, padded to a whole vector. The padding has no prior weight.
type Points = [f32; 16];

/// As `array::from_fn`, which is too large to be inlined, and so would not get the vector instructions.
macro_rules! by_point {
    ($at:ident, $value:expr) => {{
        let mut points: Points = [0.0; 16];
        for ($at, point) in points.iter_mut().enumerate() {
            *point = $value;
        }
        points
    }};
}

impl Evidence {
    /// By point of the grid, the prior's scale and the posterior's. The grid stretches to reach a
    /// gene that varies more than its end allows.
    #[inline(always)]
    fn scales(&self) -> (Points, Points) {
        let (sampling, between, observed) =
            (self.sampling.max(1e-12) as f32, self.between as f32, self.observed as f32);
        let mut prior: Points = by_point!(at, sampling + between * GRID[at.min(GRID.len() - 1)]);
        prior[GRID.len() - 1] = prior[GRID.len() - 1].max(observed);
        let share = (self.df / (BLUR_DF + self.df)) as f32;
        (prior, by_point!(at, prior[at] + share * (observed - prior[at])))
    }

    #[inline(always)]
    fn likelihoods(&self) -> Points {
        let (prior, posterior) = self.scales();
        let (before, after) = (0.5 * BLUR_DF as f32, (0.5 * (BLUR_DF + self.df)) as f32);
        let logs: Points = by_point!(at, before * fast::ln(prior[at]) - after * fast::ln(posterior[at]));
        let highest = logs.into_iter().fold(f32::MIN, f32::max);
        by_point!(at, fast::exp(logs[at] - highest))
    }
}

impl GridPrior {
    /// Fits the weights to `genes`, by EM.
    pub fn new(genes: &[Evidence]) -> Self {
        let spread: Points =
            by_point!(at, GRID.get(at).map_or(0.0, |multiple| 1.0 / (1.0 + multiple).sqrt()));
        let imaginary = spread.map(|weight| IMAGINARY_GENES * weight / spread.iter().sum::<f32>());
        vectorised(
            #[inline(always)]
            || {
                let mut likelihoods = Vec::with_capacity(genes.len());
                for gene in genes {
                    likelihoods.push(gene.likelihoods());
                }
                let mut weights = imaginary;
                for _ in 1..ROUNDS {
                    let mut counts = imaginary;
                    for own in &likelihoods {
                        let chances = normalised(own, &weights);
                        (0..counts.len()).for_each(|at| counts[at] += chances[at]);
                    }
                    weights = counts;
                }
                Self(weights)
            },
        )
    }

    pub fn posteriors(&self, genes: &[Evidence]) -> Vec<Posterior> {
        let mut found = Vec::with_capacity(genes.len());
        vectorised(
            #[inline(always)]
            || {
                for gene in genes {
                    found.push(posterior(gene, normalised(&gene.likelihoods(), &self.0)));
                }
            },
        );
        found
    }
}

#[inline(always)]
fn normalised(likelihoods: &Points, weights: &Points) -> Points {
    let products: Points = by_point!(at, likelihoods[at] * weights[at]);
    let halves: [f32; 8] = std::array::from_fn(|at| products[at] + products[at + 8]);
    let quarters: [f32; 4] = std::array::from_fn(|at| halves[at] + halves[at + 4]);
    let scale = 1.0 / ((quarters[0] + quarters[2]) + (quarters[1] + quarters[3]));
    by_point!(at, products[at] * scale)
}

#[inline(always)]
fn posterior(gene: &Evidence, chances: Points) -> Posterior {
    let (df, scales) = (BLUR_DF + gene.df, gene.scales().1);
    let mut moments = [0.0; 3];
    for (&chance, &scale) in chances.iter().zip(&scales) {
        let (chance, scale) = (f64::from(chance), f64::from(scale));
        moments = [moments[0] + chance, moments[1] + chance * scale, moments[2] + chance * scale * scale];
    }
    let mean = moments[1] * df / (df - 2.0);
    let mean_square = moments[2] * moments[0] * df * df / ((df - 2.0) * (df - 4.0));
    let df = 4.0 + 2.0 / (mean_square / (mean * mean) - 1.0);
    Posterior { variance: mean * (df - 2.0) / df, df }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn alike_genes_lend_degrees_of_freedom_but_an_outlier_keeps_its_variance() {
        let gene = |observed| Evidence { observed, df: 4.0, sampling: 0.5, between: 0.5 };
        let mut genes: Vec<Evidence> = (0..250).map(|at| gene(0.3 + 1.4 * f64::from(at) / 250.0)).collect();
        genes.push(gene(1e4));
        let found = GridPrior::new(&genes).posteriors(&genes);
        assert!(found[125].df > 10.0 && (0.7..1.3).contains(&found[125].variance));
        assert!(found[0].variance > 0.5 && found[250].variance > 5e3);
    }
}
