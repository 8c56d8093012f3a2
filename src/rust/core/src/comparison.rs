//! Compares the conditions within one cell type, from its summary: the distance, the genes, and
//! the distances within gene sets, all on the same rates and the same fits.

use faer::Mat;

use crate::cells::DAMPING;
use crate::distance::{
    Calibrated, Metric, Profiles, Replicates, WeightedGenes, calibrated_distance, profiles_for,
};
use crate::genes::{GeneEffect, GeneFits};
use crate::linear::Factor;
use crate::numeric::dense::{contiguous, split_rows};
use crate::parallel::Parallel;
use crate::rows::{Contrast, NO_RESIDUALS, Rows};
use crate::summary::{Background, Foreign, Observations, Rates, Summary, agreed_excess};
use crate::{Monitor, Result};

/// So many residual axes of each gene are kept, for tests of gene sets.
const KEPT_AXES: usize = 32;
/// The units' profiles keep the directions of the groups' means exactly, if the groups are no more than these.
const MOST_KEPT_GROUPS: usize = 16;

pub struct SummarisedType<'a> {
    pub summary: Summary<'a>,
    pub observations: Observations,
    /// Whether its cells count in their samples' pools. Those of a tiny type do not, nor of one that joins others.
    pub is_pooled: bool,
    /// The other types that bear witness to its samples' ambient RNA.
    pub witnesses: Vec<usize>,
    /// Each contrast comes with a row for every unit, unless the contrast's own rows are the units.
    pub contrasts: Vec<(Contrast, Option<Rows>)>,
    /// Each unit's group, if the units' profiles are wanted.
    pub groups: Option<Factor>,
}

pub struct Request<'a> {
    pub background: Background,
    /// The genes to report, with their weights.
    pub genes: Vec<(usize, f64)>,
    /// By gene, the mean counts per 10,000 that set its scale, in place of those between the arms.
    pub centre: Option<&'a [f64]>,
    pub distance: bool,
    pub effects: bool,
    /// Places in `genes`.
    pub sets: Vec<Vec<usize>>,
}

pub struct Comparison {
    /// The share of counts by which the arms' ambient RNA differed, if it was removed.
    pub ambient: Option<f64>,
    /// By requested gene, its mean between the arms.
    pub means: Vec<f64>,
    /// The distance, and the effect on each requested gene on the scale of that distance.
    pub distance: Option<Result<(Distance, Vec<f64>)>>,
    /// The genes' effects, and their residuals as axes × genes.
    pub effects: Option<Result<(Vec<GeneEffect>, Mat<f64>)>>,
    pub sets: Vec<Result<Distance>>,
}

pub struct Distance {
    pub estimate: Calibrated,
    pub p: Option<f64>,
}

/// One type's comparisons, by contrast, and where its units lie on the scale of a distance from their mean.
pub struct Compared {
    pub contrasts: Vec<Comparison>,
    pub profiles: Option<Profiles>,
    /// By unit, its excess of ambient RNA.
    pub ambient: Option<Vec<f64>>,
}

/// An inner error is its type's own.
pub fn compare_types(
    types: &[SummarisedType],
    request: &Request,
    monitor: &Monitor,
) -> Result<Vec<Result<Compared>>> {
    let is_wanted = |own: &SummarisedType| !own.contrasts.is_empty() || own.groups.is_some();
    with_rates(types, (&request.background, &is_wanted), monitor, |own, rates| {
        let compare = |(contrast, samples): &(Contrast, Option<Rows>)| {
            compare(&rates, (contrast, samples.as_ref()), request, monitor)
        };
        Ok(Compared {
            contrasts: own.contrasts.iter().map(compare).collect(),
            profiles: own
                .groups
                .as_ref()
                .and_then(|groups| unit_profiles(&rates, groups, request, monitor).ok()),
            ambient: rates.ambient_excess().map(<[f64]>::to_vec),
        })
    })
}

fn unit_profiles(rates: &Rates, groups: &Factor, request: &Request, monitor: &Monitor) -> Result<Profiles> {
    let centre = rates.mean();
    let genes = request.weighted_genes(rates, &centre);
    let noise = Metric { genes: &genes, centre: &centre }.noise(rates);
    // A group's mean will weigh its units somewhere between equally and by their noise.
    let weight = |unit: usize, at: usize| {
        f64::from(groups.codes[unit] == at / 2)
            * if at.is_multiple_of(2) { 1.0 } else { 1.0 / noise[unit].max(1e-100) }
    };
    let kept = if groups.levels <= MOST_KEPT_GROUPS { 2 * groups.levels } else { 0 };
    let data = WeightedGenes { values: &rates.columns(), units: rates.units(), genes: &genes };
    Profiles::new(data, &|| Ok(Mat::from_fn(noise.len(), kept, weight)), noise.clone(), monitor)
}

/// Calls `work` with the rates of each type that `is_wanted`, in parallel. An inner error is its type's own.
pub fn with_rates<'a, T: Send>(
    types: &'a [SummarisedType],
    (background, is_wanted): (&Background, &(dyn Fn(&SummarisedType) -> bool + Sync)),
    monitor: &Monitor,
    work: impl Fn(&SummarisedType, Rates) -> Result<T> + Sync,
) -> Result<Vec<Result<T>>> {
    monitor.expect(types.len());
    let is_witness =
        |at: usize| background.removes_ambient && types.iter().any(|own| own.witnesses.contains(&at));
    let pools = (0..types.len()).any(is_witness).then(|| sample_pools(types));
    let foreign_of = |own: &'a SummarisedType, rates: &Rates| {
        Foreign::new(rates, pools.as_ref()?, &own.observations.shared)
    };
    // A witness beside its samples' pools, and by shared number of a unit, its excess there and the weight of that.
    let shown_by = |at: usize| {
        let (own, pools) = (&types[at], pools.as_ref().filter(|_| is_witness(at))?);
        let rates =
            monitor.check().and_then(|()| Rates::new(&own.summary, &own.observations, background)).ok()?;
        let foreign = foreign_of(own, &rates)?;
        let mut shown = vec![None; pools.ncols()];
        for (unit, &shared) in own.observations.shared.iter().enumerate() {
            shown[shared] = Some((foreign.shown[unit], rates.cells[unit].sqrt()));
        }
        Some((foreign, shown))
    };
    let (foreign, shown): (Vec<_>, Vec<_>) =
        (0..types.len()).par_map(shown_by).into_iter().map(Option::unzip).unzip();
    let of_type = |(own, foreign): (&'a SummarisedType, Option<Foreign>)| {
        monitor.check()?;
        monitor.advance(1);
        if !is_wanted(own) {
            return Err(NO_RESIDUALS);
        }
        let mut rates = Rates::new(&own.summary, &own.observations, background)?;
        let witnesses: Vec<_> = own.witnesses.iter().filter_map(|&at| shown[at].as_ref()).collect();
        if let Some(foreign) =
            foreign.or_else(|| foreign_of(own, &rates)).filter(|_| !own.witnesses.is_empty())
        {
            let agreed = |&unit: &usize| {
                agreed_excess(&witnesses.iter().filter_map(|own| own[unit]).collect::<Vec<_>>())
            };
            foreign.remove_from(&mut rates, own.observations.shared.iter().map(agreed).collect());
        }
        if rates.are_counts && background.with_size_factors {
            rates.apply_size_factors();
        }
        work(own, rates)
    };
    let found = types.iter().zip(foreign).par_map(of_type);
    monitor.check().map(|()| found)
}

/// Genes × shared numbers of units: the counts of all their cells.
fn sample_pools(types: &[SummarisedType]) -> Mat<f64> {
    let genes = types[0].summary.genes();
    let count = types.iter().flat_map(|own| &own.observations.shared).max().map_or(0, |last| last + 1);
    let mut pools = Mat::zeros(genes, count);
    // Each thread adds up some of the genes.
    let height = genes.div_ceil(rayon::current_num_threads());
    split_rows(pools.as_mut(), height).into_iter().enumerate().par_for_each(|(part, mut pools)| {
        for SummarisedType { summary, observations, .. } in types.iter().filter(|own| own.is_pooled) {
            for (samples, &shared) in observations.samples.iter().zip(&observations.shared) {
                let pool = contiguous(pools.as_mut().col_mut(shared));
                for first in samples.iter().map(|sample| sample * genes + part * height) {
                    summary.sums.part(first..first + pool.len()).add_to(pool, 1.0);
                }
            }
        }
    });
    pools
}

impl Request<'_> {
    /// The genes that count in a distance, each with what its squared difference is multiplied by.
    fn weighted_genes(&self, rates: &Rates, centre: &[f64]) -> Vec<(usize, f64)> {
        let chosen =
            self.genes.iter().filter(|own| own.1 > 0.0 && !self.background.set_aside.contains(&own.0));
        chosen.map(|&(gene, weight)| (gene, weight / self.unit(rates, centre, gene).powi(2))).collect()
    }

    /// What a gene's difference is divided by on the scale of the distance.
    fn unit(&self, rates: &Rates, centre: &[f64], gene: usize) -> f64 {
        if rates.are_counts { self.centre.unwrap_or(centre)[gene].max(0.0) + DAMPING } else { 1.0 }
    }
}

fn compare(
    rates: &Rates,
    (contrast, samples): (&Contrast, Option<&Rows>),
    request: &Request,
    monitor: &Monitor,
) -> Comparison {
    let centre = rates.centre(contrast);
    let mut is_used: Vec<bool> =
        rates.detected.iter().map(|&share| share > 0.0 || !rates.are_counts).collect();
    request.background.set_aside.iter().for_each(|&gene| is_used[gene] = false);

    // All genes of counts inform the prior of their variances, whichever are reported. Other values need not be
    // alike, so only the requested ones are used.
    let used: Vec<usize> = match rates.are_counts {
        true => (0..rates.genes()).filter(|&gene| is_used[gene]).collect(),
        false => request.genes.iter().filter(|own| own.1 > 0.0).map(|own| own.0).collect(),
    };
    let fits = match contrast.is_testable || request.effects {
        true => GeneFits::new(rates, contrast, &centre, &used, monitor),
        false => Err(NO_RESIDUALS),
    };
    let distance = |places: &mut dyn Iterator<Item = usize>, with_influence: bool| {
        monitor.check()?;
        let chosen =
            places.map(|place| request.genes[place]).filter(|&(gene, weight)| is_used[gene] && weight > 0.0);
        let genes: Vec<(usize, f64)> = chosen
            .map(|(gene, weight)| (gene, weight / request.unit(rates, &centre, gene).powi(2)))
            .collect();
        let metric = Metric { genes: &genes, centre: &centre };
        let mut estimate = calibrated_distance(rates, (contrast, samples), metric, with_influence, monitor)?;
        let p = match (&fits, estimate.interval) {
            (Ok(fits), Some(_)) => fits.overall_test(genes.iter().map(|own| own.0))?,
            _ => None,
        };
        estimate.interval =
            estimate.interval.zip(p).map(|([low, high], p)| [if p < 0.05 { low } else { 0.0 }, high]);
        Ok(Distance { estimate, p })
    };
    let with_effects = |found: Distance| {
        let effects = rates.combine(found.estimate.weights.iter().copied().enumerate());
        let scaled = |&(gene, _): &(usize, f64)| {
            if is_used[gene] { effects[gene] / request.unit(rates, &centre, gene) } else { 0.0 }
        };
        (found, request.genes.iter().map(scaled).collect())
    };
    let requested = || request.genes.iter().map(|own| own.0);
    let effects = |fits: &GeneFits| {
        let effects = fits.effects(&requested().collect::<Vec<_>>(), rates.are_counts);
        let residuals =
            fits.residuals(&effects.iter().map(|effect| effect.gene).collect::<Vec<_>>(), KEPT_AXES)?;
        Ok((effects, residuals))
    };
    Comparison {
        ambient: rates.ambient_difference(contrast),
        means: if request.effects { requested().map(|gene| centre[gene]).collect() } else { Vec::new() },
        distance: request.distance.then(|| distance(&mut (0..request.genes.len()), true).map(with_effects)),
        effects: request.effects.then(|| fits.as_ref().map_err(Clone::clone).and_then(effects)),
        sets: request.sets.iter().par_map(|set| distance(&mut set.iter().copied(), false)),
    }
}

/// Two types, and the rows that compare them. Its observations are the first type's units and then the second's.
pub struct Pair {
    pub types: [usize; 2],
    pub rows: Rows,
}

/// Each pair's squared distance, or `None` if it has none. For counts, the request must give a centre.
pub fn pair_distances(
    types: &[SummarisedType],
    pairs: &[Pair],
    request: &Request,
    monitor: &Monitor,
) -> Result<Vec<Option<f64>>> {
    monitor.expect(pairs.len());
    let rates: Vec<Result<Rates>> =
        types.iter().par_map(|own| Rates::new(&own.summary, &own.observations, &request.background));
    let Some(any) = rates.iter().flatten().next() else { return Ok(vec![None; pairs.len()]) };
    let genes = request.weighted_genes(any, &[]);
    let noise_of = |rates: &Rates| Metric { genes: &genes, centre: &rates.mean() }.noise(rates);
    let noises: Vec<Vec<f64>> =
        rates.iter().par_map(|rates| rates.as_ref().map(noise_of).unwrap_or_default());
    let of_pair = |pair: &Pair| {
        monitor.advance(1);
        let [first, second] = pair.types.map(|at| rates[at].as_ref().ok());
        let values: Vec<&[f64]> = [first?, second?].into_iter().flat_map(Rates::columns).collect();
        let noise = pair.types.iter().flat_map(|&at| noises[at].iter().copied()).collect();
        let data = WeightedGenes { values: &values, units: values.len(), genes: &genes };
        let Profiles { profiles, noise, .. } = profiles_for(data, &pair.rows, noise, monitor).ok()?;
        Replicates::new(profiles.as_ref(), &noise, &pair.rows).squared_distance(monitor).ok()
    };
    let found = pairs.iter().par_map(of_pair);
    monitor.check().map(|()| found)
}
