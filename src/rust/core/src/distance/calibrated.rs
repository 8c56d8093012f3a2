//! The distance over all genes, estimated from the independent replicates.

use faer::Mat;

use super::debias::{Debiased, Sums};
use super::inference::{Uncertainty, concentration};
use super::influence::most_influential;
use super::{Profiles, Replicates, WeightedGenes};
use crate::numeric::dense::{dot, squared_norm};
use crate::rows::{Contrast, Fit, Regression, Rows, groups_by_share};
use crate::summary::Rates;
use crate::{Monitor, Result};

const LEVEL: f64 = 0.95;
/// The shape of the noise is read from the products of at most so many rows' residuals.
const MOST_SAMPLED: usize = 200;
/// After a sketch, the genes are read again until no row's variance changes by this share, or so many times.
const SETTLED: f64 = 1e-3;
const MOST_READINGS: usize = 6;

pub struct Calibrated {
    /// Unbiased, so it can be negative.
    pub squared_distance: f64,
    /// `None` when the replicates say too little about the noise.
    pub interval: Option<[f64; 2]>,
    /// The standard deviation between samples, over all genes, without the sampling of cells.
    pub spread: Option<f64>,
    /// The most influential replicate, and the squared distance without it.
    pub influence: Option<(usize, f64)>,
    /// The effect is this weighted sum of the observations.
    pub weights: Vec<f64>,
    pub profiles: Profiles,
}

/// The genes of a distance, and the scale on which they count.
#[derive(Clone, Copy)]
pub struct Metric<'a> {
    /// Each gene, and what its squared difference is multiplied by.
    pub genes: &'a [(usize, f64)],
    /// By gene of the data, its mean.
    pub centre: &'a [f64],
}

impl Metric<'_> {
    /// By observation, the variance that counting and the sampling of cells give it, summed over genes.
    pub fn noise(&self, rates: &Rates) -> Vec<f64> {
        let (mut counting, mut sampling) = (0.0, 0.0);
        for &(gene, weight) in self.genes {
            let level = if rates.are_counts { self.centre[gene].max(0.0) } else { 1.0 };
            counting += weight * level;
            sampling += weight * level * level * rates.within[gene];
        }
        rates.counting.iter().zip(&rates.sampling).map(|(a, b)| counting * a + sampling * b).collect()
    }
}

/// `samples` has a row for each unit. It is needed only where the contrast's rows are something else.
pub fn calibrated_distance(
    rates: &Rates,
    (contrast, samples): (&Contrast, Option<&Rows>),
    metric: Metric,
    with_influence: bool,
    monitor: &Monitor,
) -> Result<Calibrated> {
    let (values, rows) = (rates.columns(), &contrast.rows);
    let data = WeightedGenes { values: &values, units: rates.units(), genes: metric.genes };
    let profiles = profiles_for(data, rows, metric.noise(rates), monitor)?;
    let fitted = |rows: &Rows, most_sampled: usize| -> Result<_> {
        let replicates = Replicates::new(profiles.profiles.as_ref(), &profiles.noise, rows);
        let (fit, sums) =
            settled(&replicates, (!profiles.is_exact()).then_some(data), most_sampled, monitor)?;
        Ok((replicates, fit, sums))
    };
    let (replicates, fit, sums) = fitted(rows, MOST_SAMPLED)?;
    let estimate = Debiased::new(&fit.regression, sums)?;
    let (squared_distance, noise_shape) = (estimate.squared_distance(), concentration(&estimate));

    let whole = squared_norm(replicates.values.as_ref()) * dot(&fit.roots, &fit.roots) / rows.count() as f64;
    let interval = (contrast.is_testable && estimate.sums.squares.iter().sum::<f64>() > 1e-12 * whole)
        .then(|| Uncertainty::new(&estimate, noise_shape).interval(LEVEL).map(f64::sqrt))
        .filter(|[low, high]| (low + high).is_finite());

    let (between, noise) = match samples {
        Some(rows) => {
            fitted(rows, 0).map(|(samples, fit, _)| (fit.dispersions[0], samples.typical_noise()))?
        }
        None => (fit.dispersions[0], replicates.typical_noise()),
    };
    // A variance is never taken to be smaller than the sampling of cells lets us resolve.
    let resolution = noise * (2.0 * noise_shape.0 / estimate.df).sqrt();
    Ok(Calibrated {
        squared_distance,
        interval,
        spread: (estimate.df > 0.0).then(|| between.max(resolution).sqrt()),
        influence: match with_influence {
            true => most_influential(&replicates, &fit, squared_distance, monitor)?,
            false => None,
        },
        weights: rows.observation_weights(&fit.effect_weights(), values.len()),
        profiles,
    })
}

/// The fit, and its sums over the genes. If the profiles are a sketch of some `genes`, they only give the fit its start.
fn settled(
    replicates: &Replicates,
    genes: Option<WeightedGenes>,
    most_sampled: usize,
    monitor: &Monitor,
) -> Result<(Fit, Sums)> {
    let (rows, mut fit) = (&replicates.rows, replicates.fit(monitor)?);
    let mut sums = Sums::new(rows.count(), sampled_rows(&fit, most_sampled));
    let Some(genes) = genes else {
        sums.add(&fit, replicates.values.clone());
        return Ok((fit, sums));
    };
    for reading in 1.. {
        genes.panels(monitor, &mut |panel| drop(sums.add(&fit, rows.combine(panel.as_ref()))))?;
        let (next, change) =
            fit.clone().refitted(rows, &replicates.noise, replicates.weighting(), &sums.squares)?;
        if change < SETTLED || reading == MOST_READINGS {
            fit.dispersions = next.dispersions;
            break;
        }
        (fit, sums) = (next, Sums::new(rows.count(), sums.sampled));
    }
    Ok((fit, sums))
}

/// Profiles that keep the effect of `rows`. Its weights will lie between those for equal variances and for the noise.
pub fn profiles_for(
    data: WeightedGenes,
    rows: &Rows,
    noise: Vec<f64>,
    monitor: &Monitor,
) -> Result<Profiles> {
    let (count, of_rows) = (noise.len(), rows.variances(&noise));
    let typical = of_rows.iter().sum::<f64>() / of_rows.len() as f64;
    let effects = || {
        let mut effects = Mat::zeros(count, 3);
        for (at, between) in [1e-3, 1.0, 1e3].into_iter().enumerate() {
            let root =
                |(noise, own): (&f64, &f64)| (noise / typical.max(1e-300) + between * own + 1e-9).powf(-0.5);
            let roots: Vec<f64> = of_rows.iter().zip(&rows.between).map(root).collect();
            let mut weights = Regression::new(&rows.design, &roots)?.weights;
            weights.iter_mut().zip(&roots).for_each(|(weight, root)| *weight *= root);
            effects.col_as_slice_mut(at).copy_from_slice(&rows.observation_weights(&weights, count));
        }
        Ok(effects)
    };
    Profiles::new(data, &effects, noise, monitor)
}

/// Up to `most` rows, which include every one that has a large share of the effect's variance.
fn sampled_rows(fit: &Fit, most: usize) -> Vec<usize> {
    if most == 0 {
        return Vec::new();
    }
    let rows: Vec<usize> = (0..fit.roots.len()).collect();
    let keys: Vec<f64> = fit.residuals.col_iter().map(|own| own.squared_norm_l2()).collect();
    groups_by_share(&rows, &fit.effect_error().1, &keys, most).iter().map(|own| own[own.len() / 2]).collect()
}
