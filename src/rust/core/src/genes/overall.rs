//! Does any part of expression differ? One test listens for small changes in many genes, and another
//! for large changes in a few. Neither simulates, so the p-value repeats exactly and has no floor.

use faer::Mat;

use super::{GeneFits, WELL_COUNTED};
use crate::Result;
use crate::numeric::dense::{Eigen, outer, times_vector};
use crate::numeric::sum_to;
use crate::numeric::tails::{normal_quantile_above, t_tail, weighted_chi_square_tail};

/// How far a gene's own variance is drawn towards its bin's, in degrees of freedom.
const PRIOR_DF: f64 = 4.0;
/// Real donors are not quite normal, so the far tail of the dense test is read as that of a t distribution.
const TAIL_DF: f64 = 40.0;

impl GeneFits {
    /// `None` if none of `genes` was fitted.
    pub fn overall_test(&self, genes: impl Iterator<Item = usize>) -> Result<Option<f64>> {
        let places: Vec<usize> = genes.filter_map(|gene| Some(self.places[gene]? as usize)).collect();
        if places.is_empty() {
            return Ok(None);
        }
        let dense = self.dense_test(&places)?;
        let p = self.sparse_test(&places).map_or(dense, |sparse| (2.0 * dense.min(sparse)).min(1.0));
        Ok(p.is_finite().then_some(p))
    }

    /// Simes's combination of the genes' own p-values.
    fn sparse_test(&self, places: &[usize]) -> Option<f64> {
        let statistics: Vec<(f64, f64)> =
            places.iter().filter_map(|&place| self.statistic(&self.genes[place])).collect();
        // A gene under this size has a p-value over 0.13, which could not make the result small.
        let large = statistics.iter().filter(|own| own.0.abs() > 1.5);
        let mut p: Vec<f64> = large.map(|&(statistic, df)| 2.0 * t_tail(statistic.abs(), df)).collect();
        p.sort_unstable_by(f64::total_cmp);
        let adjusted = p.iter().zip(1..).map(|(p, rank)| p * statistics.len() as f64 / f64::from(rank));
        (!statistics.is_empty()).then(|| adjusted.fold(1.0, f64::min))
    }

    /// How often a random direction among the axes is as long as the effect's.
    ///
    /// The genes' weights are blind to which axis is the effect, so this holds for any correlation between
    /// genes. The few directions in which samples differ most are damped, or they would drown the rest.
    fn dense_test(&self, places: &[usize]) -> Result<f64> {
        let count = self.axes.nrows();
        let mut weighted = Mat::zeros(count, places.len());
        let (mut trust, mut df) = (0.0, 0.0);
        for (at, &place) in places.iter().enumerate() {
            let own = &self.genes[place];
            let counted = 1.0 / (1.0 + WELL_COUNTED / own.gene.information);
            let variance = PRIOR_DF * own.typical + count as f64 * self.total_variance(place);
            let scale = if variance > 0.0 { (counted / variance).sqrt() } else { 0.0 };
            let axes = self.axes.col_as_slice(place);
            weighted.col_as_slice_mut(at).iter_mut().zip(axes).for_each(|(out, value)| *out = scale * value);
            trust += counted;
            df += counted * own.fit.evidence.df;
        }

        let is_wide = places.len() >= count;
        let Eigen { values, vectors } =
            Eigen::new(outer(if is_wide { weighted.as_ref() } else { weighted.transpose() }).as_ref())?;
        let rank = values.iter().take_while(|&&value| value > 1e-12 * values[0]).count();
        if rank == 0 {
            return Ok(f64::NAN);
        }
        let damping = 0.25 * (values[(rank - 1) / 2] + values[rank / 2]);
        // The effect's squared length along each principal direction.
        let lengths: Vec<f64> = if is_wide {
            (0..rank).map(|k| values[k] * vectors[(0, k)].powi(2)).collect()
        } else {
            let effects: Vec<f64> = weighted.row(0).iter().copied().collect();
            times_vector(vectors.transpose(), &effects).iter().map(|along| along * along).collect()
        };
        let observed = sum_to(rank, |k| lengths[k] / (values[k] + damping));
        let damped = |k: usize| if k < rank { values[k] / (values[k] + damping) } else { 0.0 };
        let p = weighted_chi_square_tail(&(0..count).map(|k| damped(k) - observed).collect::<Vec<_>>());

        // A small, noisy arm's variance rests on fewer degrees of freedom than there are residual axes.
        let doubt = ((1.0 + 1.0 / (count - 1) as f64) / (1.0 + trust / df)).sqrt().min(1.0);
        Ok(if p < 0.5 { t_tail(doubt * normal_quantile_above(p.max(1e-300)), TAIL_DF) } else { p })
    }
}
