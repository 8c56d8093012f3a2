//! The moderated model of single genes, and the test of whether any of them differ.
//!
//! docs/genes.md gives the equations.

mod bin;
mod effects;
mod fit;
mod overall;
mod prior;
mod scale;

pub use effects::GeneEffect;

use faer::Mat;

use crate::numeric::dense::{dot, product, split_rows};
use crate::numeric::{order::lowest_covering, sum_to};
use crate::parallel::Parallel;
use crate::summary::{Contrast, Rates};
use crate::{Error, Monitor, Result};
use bin::{Bin, BinGene};
use prior::{Posterior, moderate};
use scale::{Gene, Scale};

/// A gene is tested by itself when counting alone would leave its effect a relative error of about
/// a third or less, which takes some 16 counts in each arm.
const WELL_COUNTED: f64 = 8.0;
const GENES_PER_BIN: usize = 150;
const MOST_BINS: usize = 12;

/// Every gene with enough counts, fitted to one contrast.
pub struct GeneFits {
    genes: Vec<GeneFit>,
    /// Where each gene of the data is among those.
    places: Vec<Option<u32>>,
    /// Axes × genes: each gene's effect, and then its independent residuals, all of equal variance if
    /// it does not differ.
    axes: Mat<f64>,
    /// See `Bin::effect_weighting`.
    effect_weighting: Mat<f64>,
    /// The change that most genes share, which is one of composition and not of theirs.
    shift: f64,
}

struct GeneFit {
    gene: Gene,
    fit: BinGene,
    /// The gene's expected variance, from the others of its bin and without regard to the contrast.
    typical: f64,
    /// Only for a gene that is well counted.
    posterior: Option<Posterior>,
}

impl GeneFits {
    /// Fits those of `genes` that vary. `centre` is their mean between the arms.
    pub fn new(
        rates: &Rates,
        contrast: &Contrast,
        centre: &[f64],
        genes: &[usize],
        monitor: &Monitor,
    ) -> Result<Self> {
        let scale = Scale::new(rates, contrast)?;
        let mut genes: Vec<Gene> = scale.describe(genes, centre);
        if genes.is_empty() {
            return Err(Error::Degenerate("too few counts for a test"));
        }
        // Genes that are alike in their noise weigh the rows alike, and share one regression.
        genes.sort_unstable_by(|a, b| a.noise.total_cmp(&b.noise).then(a.position.cmp(&b.position)));
        let size = genes.len().div_ceil((genes.len() / GENES_PER_BIN).clamp(1, MOST_BINS));
        let fit_bin = |genes: &mut [Gene]| {
            monitor.check()?;
            genes.sort_unstable_by_key(|gene| gene.position);
            Bin::new(&scale, genes)
        };
        let bins: Vec<Bin> = genes.chunks_mut(size).par_try_map(fit_bin)?;
        let residual_design = bins[bins.len() / 2].residual_design(contrast)?;
        let effect_weighting = bins[bins.len() / 2].effect_weighting(&residual_design);
        let mut axes = Mat::zeros(residual_design.axes(), genes.len());
        let blocks = split_rows(axes.as_mut().transpose_mut(), size);
        let parts = bins
            .into_iter()
            .zip(blocks)
            .par_map(|(bin, out)| bin.into_axes(&residual_design, out.transpose_mut()));

        let mut fits = Self {
            genes: Vec::with_capacity(genes.len()),
            places: vec![None; rates.genes()],
            axes,
            effect_weighting,
            shift: 0.0,
        };
        for (own, genes) in parts.into_iter().zip(genes.chunks(size)) {
            let first = fits.genes.len();
            let ratio = |at: usize| fits.total_variance(first + at) / own[at].expected();
            let multiple = sum_to(own.len(), ratio) / own.len() as f64;
            for (fit, &gene) in own.into_iter().zip(genes) {
                fits.places[gene.position] = Some(fits.genes.len() as u32);
                fits.genes.push(GeneFit { gene, typical: multiple * fit.expected(), fit, posterior: None });
            }
        }
        let mut counted: Vec<&mut GeneFit> =
            fits.genes.iter_mut().filter(|own| own.gene.information >= WELL_COUNTED).collect();
        let posteriors = moderate(&counted.iter().map(|own| own.fit.evidence).collect::<Vec<_>>());
        counted.iter_mut().zip(posteriors).for_each(|(own, posterior)| own.posterior = Some(posterior));
        if rates.are_counts {
            fits.shift = fits.common_shift();
        }
        Ok(fits)
    }

    /// A gene's mean square over all its axes, which is blind to which of them is the effect.
    fn total_variance(&self, place: usize) -> f64 {
        let axes = self.axes.col_as_slice(place);
        dot(axes, axes) / axes.len() as f64
    }

    /// Tukey's biweight location of the effects. Size factors leave a little of it when many genes move one way.
    fn common_shift(&self) -> f64 {
        const FEWEST_GENES: usize = 100;
        let pairs = self
            .genes
            .iter()
            .filter_map(|own| Some((own.fit.effect, own.posterior?.variance * own.fit.unscaled.powi(2))));
        let pairs: Vec<(f64, f64)> = pairs.collect();
        if pairs.len() < FEWEST_GENES {
            return 0.0;
        }
        let least = lowest_covering(&mut pairs.iter().map(|pair| pair.1).collect::<Vec<_>>(), 0.5) / 4.0;
        (0..8).fold(0.0, |shift, _| {
            let (mut sum, mut total) = (0.0, 0.0);
            for &(effect, variance) in &pairs {
                let weight =
                    (1.0 - (effect - shift).powi(2) / (9.0 * variance)).max(0.0).powi(2) / (variance + least);
                sum += weight * effect;
                total += weight;
            }
            if total > 0.0 { sum / total } else { shift }
        })
    }

    /// The moderated t statistic and its degrees of freedom.
    fn statistic(&self, own: &GeneFit) -> Option<(f64, f64)> {
        let Posterior { variance, df } = own.posterior?;
        Some(((own.fit.effect - self.shift) / (own.fit.unscaled * variance.sqrt()), df))
    }

    /// Axes × genes: the residuals of `genes`, which must be well counted, each in units of its own
    /// standard deviation. They show how the genes move together. Many axes are summed into `most`.
    pub fn residuals(&self, genes: &[usize], most: usize) -> Mat<f64> {
        let count = self.axes.nrows() - 1;
        let kept = count.min(most);
        let residuals = Mat::from_fn(count, genes.len(), |axis, at| {
            let place = self.places[genes[at]].expect("a fitted gene") as usize;
            self.axes[(1 + axis, place)]
                / self.genes[place].posterior.expect("a well counted gene").variance.sqrt()
        });
        let share = |sum: usize, axis: usize| {
            f64::from(axis % kept == sum) / ((count - sum).div_ceil(kept) as f64).sqrt()
        };
        product(Mat::from_fn(kept, count, share).as_ref(), residuals.as_ref())
    }
}
