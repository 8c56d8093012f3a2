//! Weighted least squares for genes that are alike in their noise.

use faer::reborrow::IntoConst;
use faer::{Mat, MatMut, MatRef};

use super::fit::{Fit, NO_RESIDUALS, squares_by_gene};
use super::prior::Evidence;
use super::scale::{Gene, Scale};

use crate::Result;
use crate::numeric::dense::{
    add_product, add_scaled, column, dot, independent_columns, outer, scale_rows, select_rows,
    squared_row_norms, times_vector,
};
use crate::numeric::sum_to;
use crate::summary::Contrast;

/// Rows of a family with less than this share of the effect's variance say nothing of that variance.
const TELLING_SHARE: f64 = 0.1;

pub(super) struct Bin {
    genes: Vec<BinGene>,
    /// Genes × rows, each row divided by its standard deviation.
    residuals: Mat<f64>,
    precision_roots: Vec<f64>,
    /// By row, its share of the effect's variance.
    shares: Vec<f64>,
}

pub(super) struct BinGene {
    pub effect: f64,
    /// The part of that which corrects for a noisier arm.
    pub correction: f64,
    /// The effect's standard error, for a gene whose variance is the bin's.
    pub unscaled: f64,
    /// Midway between the two sides of the contrast, and how far apart they are for an effect of one.
    pub middle: f64,
    pub span: f64,
    /// What one count adds to a typical row, in counts per 10,000.
    pub count: f64,
    pub evidence: Evidence,
}

impl BinGene {
    pub fn expected(&self) -> f64 {
        self.evidence.sampling + self.evidence.between
    }
}

/// The rows whose residuals tell of the effect's variance, and their design.
pub(super) struct ResidualDesign {
    rows: Vec<usize>,
    design: Mat<f64>,
}

impl ResidualDesign {
    /// The effect's axis, and one for each residual degree of freedom.
    pub fn axes(&self) -> usize {
        1 + self.rows.len() - self.design.ncols()
    }
}

impl Bin {
    pub fn new(scale: &Scale, genes: &[Gene]) -> Result<Self> {
        let Contrast { rows, class, .. } = scale.contrast;
        let observations = scale.observations(genes);
        let mut values = Mat::zeros(genes.len(), rows.count());
        for (row, weights) in rows.weights.iter().enumerate() {
            weights.iter().for_each(|&(at, weight)| {
                add_scaled(values.col_as_slice_mut(row), weight, observations.col_as_slice(at))
            });
        }
        let average = |read: &dyn Fn(&Gene) -> f64| genes.iter().map(read).sum::<f64>() / genes.len() as f64;
        let (counting, sampling) = (average(&|gene| gene.counting), average(&|gene| gene.sampling));
        let noise: Vec<f64> = (0..rows.count())
            .map(|row| counting * scale.counting[row] + sampling * scale.sampling[row])
            .collect();

        let mut dispersions = vec![0.02; class.levels];
        let fit_at = |dispersions: &[f64]| {
            let variance = |row: usize| noise[row] + dispersions[class.codes[row]] * rows.between[row];
            Fit::new(&rows.design, (0..rows.count()).map(variance).collect())
        };
        let mut residuals = Mat::zeros(genes.len(), rows.count());
        for round in 0..3 {
            let fit = fit_at(&dispersions)?;
            fit.write_residuals(&values, &mut residuals);
            fit.improve(&mut dispersions, &residuals, scale.contrast, round > 0);
        }
        let fit = fit_at(&dispersions)?;
        fit.write_residuals(&values, &mut residuals);

        let weights = fit.regression.weights_of(rows.design.ncols() - 1);
        let unscaled = dot(&weights, &weights).sqrt();
        let shares: Vec<f64> = weights.iter().map(|weight| (weight / unscaled).powi(2)).collect();
        let (row_weights, df) = fit.residual_weights(scale.contrast, &shares)?;
        let of_rows = |part: &[f64]| {
            sum_to(rows.count(), |row| row_weights[row] * fit.retained[row] * part[row] / fit.variances[row])
        };
        let (of_counting, of_sampling) = (of_rows(&scale.counting), of_rows(&scale.sampling));
        // Even where the bin shows no variance between samples, some of its genes have one.
        let between = (1.0 - of_rows(&noise)).max(0.1);
        // Genes that vary more between cells vary more between samples too.
        let burstiness =
            |gene: &Gene| if scale.rates.are_counts { 0.7 * (gene.sampling + 0.3).ln() } else { 0.0 };
        let typical_burstiness = average(&burstiness);

        let mut of_units = vec![0.0; observations.ncols()];
        for ((own, weight), root) in rows.weights.iter().zip(&weights).zip(&fit.roots) {
            own.iter().for_each(|&(at, share)| of_units[at] += share * weight * root);
        }
        of_units[scale.rates.units()..].fill(0.0);
        let reach: f64 = of_units.iter().map(|weight| weight.abs()).sum();
        of_units.iter_mut().for_each(|weight| *weight = weight.abs() / reach.max(f64::MIN_POSITIVE));
        let (middles, count) =
            (times_vector(observations.as_ref(), &of_units), dot(&of_units, &scale.rates.counting));

        // Noise between samples lowers the mean of a logarithm too, and more so in the noisier arm.
        let is_one_mean = |row: usize| matches!(rows.weights[row][..], [(at, _)] if at < scale.rates.units());
        let excess = sum_to(rows.count(), |row| {
            f64::from(is_one_mean(row)) * weights[row] * fit.roots[row] * dispersions[class.codes[row]]
        });
        let of_values: Vec<f64> =
            weights.iter().zip(&fit.roots).map(|(weight, root)| weight * root).collect();
        let effects = times_vector(values.as_ref(), &of_values);
        let variances = squares_by_gene(&residuals, &row_weights);
        let finish = |(g, gene): (usize, &Gene)| BinGene {
            effect: effects[g] + excess * gene.curvature(),
            correction: excess * gene.curvature(),
            unscaled,
            middle: middles[g],
            span: if scale.contrast.is_interaction || reach == 0.0 { 0.0 } else { 2.0 / reach },
            count,
            evidence: Evidence {
                observed: variances[g],
                df,
                sampling: gene.counting * of_counting + gene.sampling * of_sampling,
                between: between * (burstiness(gene) - typical_burstiness).exp(),
            },
        };
        Ok(Self {
            genes: genes.iter().enumerate().map(finish).collect(),
            shares,
            residuals,
            precision_roots: fit.roots,
        })
    }

    pub fn residual_design(&self, contrast: &Contrast) -> Result<ResidualDesign> {
        let family_shares = contrast.family.totals(&self.shares);
        let is_telling = |&row: &usize| family_shares[contrast.family.codes[row]] >= TELLING_SHARE;
        let all = || 0..contrast.rows.count();
        let whitened = scale_rows(contrast.rows.design.as_ref(), &self.precision_roots);
        let of_rows = |rows: Vec<usize>| {
            // A coefficient that the other rows determine, as slopes do a lane's, costs these rows nothing.
            let mut design = select_rows(contrast.rows.design.as_ref(), &rows);
            for (at, column) in whitened.col_iter().enumerate() {
                if rows.iter().map(|&row| column[row].powi(2)).sum::<f64>()
                    < TELLING_SHARE * column.squared_norm_l2()
                {
                    design.col_mut(at).fill(0.0);
                }
            }
            let kept = independent_columns(design.as_ref());
            let design = select_rows(design.transpose(), &kept).transpose().to_owned();
            (rows.len() > kept.len()).then_some(ResidualDesign { rows, design })
        };
        of_rows(all().filter(is_telling).collect()).or_else(|| of_rows(all().collect())).ok_or(NO_RESIDUALS)
    }

    /// Writes axes × genes: the standardised effect, and then independent residuals. Gives the genes.
    pub fn into_axes(mut self, residual: &ResidualDesign, mut out: MatMut<f64>) -> Vec<BinGene> {
        let mut residuals = std::mem::replace(&mut self.residuals, Mat::new());
        // The rows ascend, so none is overwritten before it has moved.
        for (at, &row) in residual.rows.iter().enumerate().filter(|&(at, &row)| at != row) {
            let (mut to, from) = residuals.two_cols_mut(at, row);
            to.copy_from(from);
        }
        let axes = self.residual_axes(residuals.subcols_mut(0, residual.rows.len()), residual);
        out.as_mut().get_mut(1.., ..).copy_from(axes.transpose());
        self.genes.iter().enumerate().for_each(|(g, gene)| out[(0, g)] = gene.effect / gene.unscaled);
        self.genes
    }

    /// A matrix over the residual axes, with a trace of one, that weighs each row's squared residual by
    /// the row's share of the effect's variance.
    pub fn effect_weighting(&self, residual: &ResidualDesign) -> Mat<f64> {
        let count = residual.rows.len();
        let mut identity = Mat::identity(count, count);
        let axes = self.residual_axes(identity.as_mut(), residual);
        let retained = squared_row_norms(axes);
        let share =
            |at: usize| if retained[at] > 0.05 { self.shares[residual.rows[at]] + 1e-12 } else { 0.0 };
        let total = sum_to(count, share);
        let roots: Vec<f64> =
            (0..count).map(|at| (share(at) / total / retained[at].max(0.05)).sqrt()).collect();
        outer(scale_rows(axes, &roots).transpose())
    }

    /// Turns a column for each whitened row into a column for each residual degree of freedom.
    ///
    /// Householder reflections move the design into the first columns. They change smoothly with the
    /// weights, so that an axis means much the same in every bin.
    fn residual_axes<'a>(
        &self,
        mut values: MatMut<'a, f64>,
        ResidualDesign { rows, design }: &ResidualDesign,
    ) -> MatRef<'a, f64> {
        let roots: Vec<f64> = rows.iter().map(|&row| self.precision_roots[row]).collect();
        let mut design = scale_rows(design.as_ref(), &roots).transpose().to_owned();
        for first in 0..design.nrows() {
            let mut mirror: Vec<f64> = (first..rows.len()).map(|row| design[(first, row)]).collect();
            mirror[0] += dot(&mirror, &mirror).sqrt().copysign(mirror[0]);
            let factor = -2.0 / dot(&mirror, &mirror);
            for matrix in [design.as_mut(), values.as_mut()] {
                let along = times_vector(matrix.as_ref().subcols(first, mirror.len()), &mirror);
                add_product(
                    matrix.subcols_mut(first, mirror.len()),
                    factor,
                    column(&along),
                    column(&mirror).transpose(),
                );
            }
        }
        values.into_const().get(.., design.nrows()..)
    }
}
