//! Does any part of expression differ? One test listens for small changes in many genes, and another
//! for large changes in a few. Neither simulates, so the p-value repeats exactly and has no floor.

use faer::Mat;

use super::{GeneFits, WELL_COUNTED};
use crate::Result;
use crate::numeric::dense::{Eigen, add_outer_lower, eigenvalues, outer, product};
use crate::numeric::order;
use crate::numeric::tails::{normal_quantile_above, t_tail, weighted_chi_square_tail};
use crate::rows::{DecidingRows, Fit};

/// How far a gene's own variance is drawn towards its bin's, in degrees of freedom.
pub const PRIOR_DF: f64 = 4.0;
/// Genes weighted at a time, so that their axes are never copied whole.
const PANEL: usize = 512;
/// Real donors are not quite normal, so each test's normal score is read as a t statistic with this many
/// degrees of freedom. On random splits of real donors, that is what holds the level at 0.001.
pub const TAIL_DF: f64 = 20.0;

/// `TAIL_DF` holds for an effect that averages this many rows.
const TAIL_ROWS: f64 = 8.0;

/// An effect that rests on a few of its rows keeps more of their kurtosis, which for a t distribution is 6 / (df - 4).
/// Shuffles cannot show all of that, since they leave out the real condition's own extreme rows.
pub(super) fn tail_df(fit: &Fit) -> f64 {
    let deciding = 1.0 / fit.regression.direction().iter().map(|weight| weight.powi(4)).sum::<f64>();
    4.0 + (TAIL_DF - 4.0) * (deciding / TAIL_ROWS.min(fit.roots.len() as f64)).min(1.0)
}

impl GeneFits {
    /// Shrinks the normal score of a p-value by `doubt`, and gives it a heavier tail.
    fn tempered(&self, p: f64, doubt: f64) -> f64 {
        if p < 0.5 { t_tail(doubt * normal_quantile_above(p.max(1e-300)), self.tail_df) } else { p }
    }

    /// `None` if none of `genes` was fitted.
    pub fn overall_test(&self, genes: impl Iterator<Item = usize>) -> Result<Option<f64>> {
        let places: Vec<usize> = genes.filter_map(|gene| Some(self.places[gene]? as usize)).collect();
        let Some(space) = self.residuals.as_ref().filter(|_| !places.is_empty()) else {
            return Ok(None);
        };
        let dense = self.dense_test(&places, &space.deciding)?;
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
        order::sort(&mut p);
        let adjusted = p.iter().zip(1..).map(|(p, rank)| p * statistics.len() as f64 / f64::from(rank));
        (!statistics.is_empty()).then(|| self.tempered(adjusted.fold(1.0, f64::min), 1.0))
    }

    /// How often a random direction among the axes is as long as the effect's.
    ///
    /// The genes' weights are blind to which axis is the effect, so this holds for any correlation between
    /// genes. The few directions in which samples differ most are damped, or they would drown the rest.
    fn dense_test(&self, places: &[usize], deciding: &DecidingRows) -> Result<f64> {
        let count = self.axes.nrows();
        let scale_of = |place: usize| {
            let own = &self.genes[place];
            let counted = 1.0 / (1.0 + WELL_COUNTED / own.gene.information);
            let variance = PRIOR_DF * own.typical + count as f64 * self.total_variance(place);
            let scale = if variance > 0.0 { (counted / variance).sqrt() } else { 0.0 };
            scale / (1.0 + own.fit.doubt() / own.typical.max(1e-300))
        };
        // An error in the amount of ambient RNA is the same in all genes, and would add up over them. So the effect
        // is tested after whichever amount explains most of it, from none to twice the estimate.
        let (mut along, mut length) = (0.0, f64::MIN_POSITIVE);
        for &place in places.iter().filter(|&&place| self.genes[place].fit.removed != 0.0) {
            let removed = self.genes[place].fit.removed;
            let weighted = scale_of(place).powi(2) * removed;
            (along, length) = (along + weighted * self.axes[(0, place)], length + weighted * removed);
        }
        let further = (along / length).clamp(-1.0, 1.0);
        let fill = |places: &[usize], weighted: &mut Mat<f64>| {
            for (at, &place) in places.iter().enumerate() {
                let (scale, out) = (scale_of(place), weighted.col_as_slice_mut(at));
                out.iter_mut()
                    .zip(self.axes.col_as_slice(place))
                    .for_each(|(out, value)| *out = scale * value);
                out[0] -= scale * further * self.genes[place].fit.removed;
            }
        };
        // With fewer genes than axes, one panel holds them all.
        let mut weighted = Mat::zeros(count, places.len().min(PANEL.max(count)));
        let is_wide = places.len() >= count;
        let mut gram = Mat::zeros(count.min(places.len()), count.min(places.len()));
        for places in places.chunks(weighted.ncols()) {
            fill(places, &mut weighted);
            let panel = weighted.subcols(0, places.len());
            add_outer_lower(gram.as_mut(), if is_wide { panel } else { panel.transpose() });
        }
        let Eigen { values, vectors } = Eigen::new(gram.as_ref())?;
        let rank = values.iter().take_while(|&&value| value > 1e-12 * values[0]).count();
        if rank == 0 {
            return Ok(f64::NAN);
        }
        let damping = 0.25 * (values[(rank - 1) / 2] + values[rank / 2]);
        let damped = |k: usize| if k < rank { values[k] / (values[k] + damping) } else { 0.0 };
        // Axes × principal directions, such that a row's squared length is its axis's damped length.
        let along = if is_wide { vectors } else { product(weighted.as_ref(), vectors.as_ref()) };
        let scale = |k: usize| if is_wide { damped(k) } else { 1.0 / (values[k] + damping) }.sqrt();
        let mut along = Mat::from_fn(count, rank, |axis, k| along[(axis, k)] * scale(k));

        let (factor, doubt) = deciding.corrections(along.subrows(1, count - 1));
        let observed = factor * along.row(0).squared_norm_l2();
        let mut lengths: Vec<f64> = (0..count).map(damped).collect();
        if factor > 1.0 && factor.is_finite() {
            // A lengthened effect must be among the directions that it is compared with.
            along.row_mut(0).iter_mut().for_each(|value| *value *= factor.sqrt());
            lengths[..rank].copy_from_slice(&eigenvalues(outer(along.transpose()).as_ref())?);
        }
        let p = weighted_chi_square_tail(&lengths.iter().map(|length| length - observed).collect::<Vec<_>>());
        Ok(self.tempered(p, doubt))
    }
}
