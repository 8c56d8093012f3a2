//! The distance over all genes, estimated from the independent replicates.

use faer::Mat;

use super::inference::{Uncertainty, concentration};
use super::influence::most_influential;
use super::profiles::Profiles;
use super::replicates::{ReplicateFit, Replicates};
use crate::rows::{Contrast, Rows};
use crate::summary::Rates;
use crate::{Monitor, Result};

const LEVEL: f64 = 0.95;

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
    /// By observation, as `Replicates::new` takes them.
    pub profiles: Mat<f64>,
    pub noise: Vec<f64>,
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
    let values = rates.columns();
    let Profiles { profiles, noise } =
        Profiles::new(&values, rates.units(), metric.genes, metric.noise(rates), monitor)?;
    let replicates = Replicates::new(profiles.as_ref(), &noise, &contrast.rows);
    let ReplicateFit { variances, roots, residuals: fit } = replicates.fit(monitor)?;
    let estimate = fit.debias(replicates.tested());
    let noise_shape = concentration(&fit);

    let has_noise = fit.squares.iter().sum::<f64>() > 1e-12 * fit.profiles.squared_norm_l2();
    let interval = (contrast.is_testable && has_noise)
        .then(|| Uncertainty::new(&fit, &estimate, noise_shape).interval(LEVEL).map(f64::sqrt))
        .filter(|[low, high]| (low + high).is_finite());

    let samples = samples.map(|rows| Replicates::new(profiles.as_ref(), &noise, rows));
    let between =
        samples.as_ref().map_or(Ok(variances), |samples| Ok(samples.weighted(monitor)?.dispersions))?[0];
    // A variance is never taken to be smaller than the sampling of cells lets us resolve.
    let resolution =
        samples.as_ref().unwrap_or(&replicates).typical_noise() * (2.0 * noise_shape.0 / fit.df).sqrt();

    let of_rows: Vec<f64> = estimate.weights.iter().zip(roots).map(|(weight, root)| weight * root).collect();
    let weights = contrast.rows.observation_weights(&of_rows, values.len());
    Ok(Calibrated {
        squared_distance: estimate.squared_distance(),
        interval,
        spread: (fit.df > 0.0).then(|| between.max(resolution).sqrt()),
        influence: if with_influence {
            most_influential(&replicates, (&fit, &estimate), monitor)?
        } else {
            None
        },
        weights,
        profiles,
        noise,
    })
}
