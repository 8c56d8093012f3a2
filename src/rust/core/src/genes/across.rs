//! Compares a gene's change between the cell types of the same replicates. Each comparison is one more fit of genes:
//! to all the types as one, to all but one of them, and to the difference between that one and the rest.

use std::f64::consts::LN_2;

use faer::Mat;

use super::scale::{Gene, Scale};
use super::{GeneEffect, GeneFits, WELL_COUNTED};
use crate::numeric::sum_to;
use crate::parallel::Parallel;
use crate::rows::Contrast;
use crate::summary::{Pool, Rates};
use crate::{Monitor, Result};

/// So many residual axes of each gene are kept, for tests of gene sets.
const KEPT_AXES: usize = 16;

/// A contrast between some of the study's units.
pub struct Among {
    pub units: Vec<usize>,
    pub contrast: Contrast,
}

pub struct Member<'a> {
    pub rates: Rates,
    /// The genes that the type expresses.
    pub genes: Vec<usize>,
    /// Its own units among the study's, and the contrast between them.
    pub units: &'a [usize],
    pub contrast: &'a Contrast,
    /// In the units that have any other type, and in those of them that have this one too.
    pub rest: Option<Among>,
    pub difference: Option<Among>,
}

/// The genes' effects, and their residuals as axes × genes.
pub type Tested = (Vec<GeneEffect>, Mat<f64>);

/// Returns the fit of `all` the types, and then for each member those of the rest and of its difference from them.
pub fn across_types(members: &[Member], all: &Among, monitor: &Monitor) -> Result<Vec<Option<Tested>>> {
    let first = &members[0].rates;
    let empty =
        || Pool::new(first.are_counts, first.genes(), all.units.iter().max().map_or(0, |last| last + 1));
    let with = |mut pool: Pool, sign: f64, member: &Member| {
        let centre = member.rates.centre(member.contrast);
        let is_seen = |gene: &usize| centre[*gene] > 0.0 || !first.are_counts;
        let genes: Vec<usize> = member.genes.iter().copied().filter(is_seen).collect();
        pool.add(sign, &member.rates, member.units, &centre, &genes);
        pool
    };
    let whole = members.iter().fold(empty(), |pool, member| with(pool, 1.0, member));
    let of_pool =
        |pool: &Pool, among: &Among, axes| fit(pool.rates(&among.units), &among.contrast, axes, monitor).ok();
    let of_member = |member: &Member| {
        monitor.check().ok()?;
        let rest = with(whole.clone(), -1.0, member);
        let apart = member.difference.as_ref().and_then(|among| {
            let sides = [&with(empty(), 1.0, member), &rest].map(|pool| pool.rates(&among.units));
            fit(difference(sides, &among.contrast).ok()?, &among.contrast, true, monitor).ok()
        });
        Some([member.rest.as_ref().and_then(|among| of_pool(&rest, among, false)), apart])
    };
    let mut found = vec![of_pool(&whole, all, true)];
    found.extend(members.iter().par_map(of_member).into_iter().flatten().flatten());
    monitor.check().map(|()| found)
}

fn fit(
    (rates, genes): (Rates, Vec<usize>),
    contrast: &Contrast,
    with_axes: bool,
    monitor: &Monitor,
) -> Result<Tested> {
    let centre = rates.centre(contrast);
    let counted = well_counted(&Scale::new(&rates, contrast)?, &genes, &centre);
    let fits = GeneFits::new(&rates, contrast, &centre, &counted, monitor)?;
    let effects = fits.effects(&counted, rates.are_counts);
    let kept: Vec<usize> = effects.iter().map(|effect| effect.gene).filter(|_| with_axes).collect();
    Ok((effects, fits.residuals(&kept, KEPT_AXES)?))
}

fn well_counted(scale: &Scale, genes: &[usize], centre: &[f64]) -> Vec<usize> {
    let described = scale.describe(genes, centre).into_iter();
    described.filter(|gene| gene.information >= WELL_COUNTED).map(|gene| gene.position).collect()
}

/// The first side less the second, for the genes that both count well. Counts become log2 values, and the contrast
/// must say that it `has_many_arms`: a large change would otherwise look smaller on the side with fewer counts.
fn difference(sides: [(Rates, Vec<usize>); 2], contrast: &Contrast) -> Result<(Rates, Vec<usize>)> {
    let (count, units) = sides[0].0.values.shape();
    let (mut values, mut noises) = (Mat::zeros(count, units), vec![0.0; count]);
    let mut genes = sides[0].1.clone();
    for ((rates, held), sign) in sides.iter().zip([1.0, -1.0]) {
        let (scale, centre) = (Scale::new(rates, contrast)?, rates.centre(contrast));
        genes.retain(|gene| held.binary_search(gene).is_ok());
        genes = well_counted(&scale, &genes, &centre);
        let described = scale.describe(&genes, &centre);
        let observations = scale.observations(&described);
        let size = |gene: &Gene| if rates.are_counts { 1.0 / LN_2 } else { gene.unit };
        for unit in 0..units {
            let (out, own) = (values.col_as_slice_mut(unit), observations.col_as_slice(unit));
            described
                .iter()
                .zip(own)
                .for_each(|(gene, value)| out[gene.position] += sign * size(gene) * value);
        }
        let [counting, sampling] = [&rates.counting, &rates.sampling].map(|noise| typical(noise));
        for (g, gene) in described.iter().enumerate() {
            // The logarithm of an arm with few counts is far noisier than that of the mean.
            let scarcity = |arm: &Vec<(usize, f64)>| {
                (-arm.iter().map(|&(unit, weight)| weight * observations[(g, unit)]).sum::<f64>()).exp()
            };
            let scarcity = contrast.arms.iter().map(scarcity).sum::<f64>() / contrast.arms.len() as f64;
            let of_counts = if rates.are_counts { gene.counting * counting * scarcity } else { 0.0 };
            noises[gene.position] += (of_counts + gene.sampling * sampling) * size(gene).powi(2);
        }
    }
    let [(own, _), (rest, _)] = sides;
    let sampling: Vec<f64> = own.sampling.iter().zip(&rest.sampling).map(|(a, b)| a + b).collect();
    let level = typical(&sampling);
    noises.iter_mut().for_each(|noise| *noise /= level);
    Ok((Rates::of_values(values, own.cells, sampling, noises), genes))
}

fn typical(variances: &[f64]) -> f64 {
    variances.len() as f64 / sum_to(variances.len(), |at| 1.0 / variances[at])
}
