//! The moderated model of single genes, and the test of whether any of them differ.
//!
//! docs/genes.md gives the equations.

mod across;
mod bin;
mod effects;
mod overall;
mod scale;

pub use across::{Among, Member, Tested, across_types};
pub use bin::{BURST_FLOOR, BURST_POWER};
pub use effects::GeneEffect;
pub use overall::{PRIOR_DF, TAIL_DF};
pub use scale::BARELY_COUNTED;

use faer::Mat;

use crate::numeric::dense::{dot, product, split_rows};
use crate::numeric::order::{lowest_covering, median};
use crate::numeric::sum_to;
use crate::parallel::Parallel;
use crate::rows::{Contrast, Evidence, GridPrior, Posterior, ResidualSpace, Shuffles, Tail, squared_score};
use crate::summary::Rates;
use crate::{Error, Monitor, Result};
use bin::{Bin, BinGene};
use scale::{Gene, Scale};

/// A gene is tested by itself when counting alone would leave its effect a relative error of about
/// a third or less, which takes some 16 counts in each arm.
pub const WELL_COUNTED: f64 = 8.0;
const GENES_PER_BIN: usize = 150;
const MOST_BINS: usize = 12;
/// Genes that are alike in their noise share a prior and a tail, so that the sparse ones cost the others no power.
const GENES_PER_STRATUM: usize = 300;
const MOST_STRATA: usize = 3;
/// There are shuffles enough for about so many tests of the well counted genes, within these bounds.
const SHUFFLED_TESTS: usize = 40_000;
const DRAWS: [usize; 2] = [32, 400];

/// Every gene with enough counts, fitted to one contrast.
pub struct GeneFits {
    genes: Vec<GeneFit>,
    /// Where each gene of the data is among those.
    places: Vec<Option<u32>>,
    /// Axes × genes: each gene's effect, and then its independent residuals, all of equal variance if
    /// it does not differ.
    axes: Mat<f64>,
    /// `None` if the replicates are too few for a test, and the genes have estimates only.
    residuals: Option<ResidualSpace>,
    /// The change that most genes share, which is one of composition and not of theirs.
    shift: f64,
    /// The degrees of freedom with which the overall test reads a normal score.
    tail_df: f64,
}

struct GeneFit {
    gene: Gene,
    fit: BinGene,
    /// The gene's expected variance, from the others of its bin and without regard to the contrast.
    typical: f64,
    /// Only for a gene that is well counted.
    posterior: Option<Posterior>,
}

/// Gives each gene its posterior, with the tail that the genes' `draws` shuffles show.
fn moderate(genes: &mut [&mut GeneFit], draws: usize) {
    let evidence: Vec<Evidence> = genes.iter().map(|own| own.fit.evidence).collect();
    let prior = GridPrior::new(&evidence);
    let posteriors = prior.posteriors(&evidence);
    let (mut squares, mut shuffled) = (Vec::new(), Vec::new());
    for own in genes.iter_mut() {
        for [square, observed] in std::mem::take(&mut own.fit.shuffled) {
            squares.push(f64::from(square));
            shuffled.push(Evidence { observed: observed.into(), ..own.fit.evidence });
        }
    }
    let score = |(square, own): (&f64, Posterior)| squared_score(square / own.variance, own.df);
    let mut scores: Vec<f64> = squares.iter().zip(prior.posteriors(&shuffled)).map(score).collect();
    let df = median(&mut posteriors.iter().map(|own| own.df).collect::<Vec<_>>());
    // The far end lies where about one gene of each shuffle does, which is where discoveries begin.
    let tail = Tail::new(&mut scores, genes.len() * draws, (draws as f64 / 3.0).max(10.0), (df, 3.0));
    for (own, posterior) in genes.iter_mut().zip(posteriors) {
        let (variance, df) = tail.widen(posterior.variance, posterior.df);
        own.posterior = Some(Posterior { variance: variance + own.fit.doubt(), df });
    }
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
        genes.sort_by(Gene::by_noise);
        let size = genes.len().div_ceil((genes.len() / GENES_PER_BIN).clamp(1, MOST_BINS));
        genes.chunks_mut(size).for_each(|genes| genes.sort_unstable_by_key(|gene| gene.position));
        let observations = scale.observations(&genes);
        let bins: Vec<&[Gene]> = genes.chunks(size).collect();
        let fit_bin =
            |at: usize| Bin::new(&scale, bins[at], observations.subrows(at * size, bins[at].len()), monitor);
        let typical = fit_bin(bins.len() / 2)?;
        let size_of = |row: usize| dot(typical.values.col_as_slice(row), typical.values.col_as_slice(row));
        let row_keys: Vec<f64> = (0..contrast.rows.count()).map(size_of).collect();
        let space = contrast
            .is_testable
            .then(|| ResidualSpace::new(contrast, &typical.fit, &row_keys))
            .transpose()?;
        let tail_df = overall::tail_df(&typical.fit);
        let is_counted = |gene: &Gene| gene.information >= WELL_COUNTED;
        let draws = (SHUFFLED_TESTS / genes.iter().filter(|gene| is_counted(gene)).count().max(1))
            .clamp(DRAWS[0], DRAWS[1]);
        let shuffles =
            space.as_ref().map(|_| Shuffles::new(contrast, (&typical.fit, &typical.values), draws, true));
        let mut axes = Mat::zeros(1 + space.as_ref().map_or(0, ResidualSpace::count), genes.len());
        let blocks = split_rows(axes.as_mut().transpose_mut(), size);
        // Each bin is finished while its values are in the processor's cache.
        let mut fitted: Vec<Option<Bin>> = bins.iter().map(|_| None).collect();
        fitted[bins.len() / 2] = Some(typical);
        let finished = fitted.into_iter().zip(blocks).enumerate().par_try_map(|(at, (bin, mut out))| {
            let mut bin = bin.map_or_else(|| fit_bin(at), Ok)?;
            if let Some(shuffles) = shuffles.as_ref().filter(|_| bins[at].iter().any(is_counted)) {
                bin.shuffle(shuffles);
            }
            bin.genes.iter().enumerate().for_each(|(g, gene)| out[(g, 0)] = gene.effect / gene.unscaled);
            if let Some(space) = &space {
                out.get_mut(.., 1..).copy_from(space.axes_of(&bin.fit)?.transpose());
            }
            Ok((bin.genes, bin.unit_weights))
        })?;
        let (mut parts, unit_weights): (Vec<_>, Vec<_>) = finished.into_iter().unzip();
        let positions: Vec<usize> = genes.iter().map(|gene| gene.position).collect();
        let removed = rates.removed(positions.chunks(size).zip(&unit_weights).collect());
        for ((fit, gene), removed) in parts.iter_mut().flatten().zip(&genes).zip(removed) {
            fit.removed = removed / (gene.mean * fit.unscaled);
        }

        let mut fits = Self {
            genes: Vec::with_capacity(genes.len()),
            places: vec![None; rates.genes()],
            axes,
            residuals: space,
            shift: 0.0,
            tail_df,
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
        counted.sort_by(|a, b| a.gene.by_noise(&b.gene));
        let size = counted.len().div_ceil((counted.len() / GENES_PER_STRATUM).clamp(1, MOST_STRATA));
        let draws = shuffles.map_or(0, |shuffles| shuffles.count());
        counted.chunks_mut(size.max(1)).par_map(|stratum| moderate(stratum, draws));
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
    /// standard deviation. They show how the genes move together. Many axes are combined into `most`.
    pub fn residuals(&self, genes: &[usize], most: usize) -> Result<Mat<f64>> {
        let Some(space) = &self.residuals else { return Ok(Mat::zeros(0, genes.len())) };
        let residuals = Mat::from_fn(space.count(), genes.len(), |axis, at| {
            let place = self.places[genes[at]].expect("a fitted gene") as usize;
            self.axes[(1 + axis, place)]
                / self.genes[place].posterior.expect("a well counted gene").variance.sqrt()
        });
        Ok(product(space.combinations(most)?.as_ref(), residuals.as_ref()))
    }
}
