//! The method of Nicol et al. (2024): a mixed model for each principal component.

use super::{Design, posterior_distance, sum_of_wald_tail};
use crate::cells::Expression;
use crate::linear::{Coefficient, MixedFit, MixedModel, Pca, fit_each, pca};
use crate::numeric::dense::times_vector;
use crate::numeric::tails::f_tail;
use crate::{Error, Monitor, Result};

pub struct Published {
    pub pca: Pca,
    /// Each component's REML criterion.
    pub criteria: Vec<f64>,
    pub contrasts: Vec<PublishedContrast>,
}

pub struct PublishedContrast {
    /// The effect on each principal component.
    pub effects: Vec<Coefficient>,
    /// The effect on each gene, which is the loadings times the components' effects.
    pub gene_effects: Vec<f64>,
    /// `Σ (β² - se²)` and its standard error.
    pub squared_distance: f64,
    pub squared_distance_se: f64,
    pub wald_sum: f64,
    pub p_sum: f64,
    pub p_max: f64,
    /// The posterior median, and its 95% bounds.
    pub posterior: [f64; 3],
}

pub(super) fn estimate(
    expression: &Expression,
    design: &Design,
    components: usize,
    weights: Option<&[f64]>,
    monitor: &Monitor,
) -> Result<Published> {
    let pca = pca(expression, components, weights, monitor)?;
    monitor.check()?;
    let model = MixedModel::new(design.fixed.as_ref(), &design.random);
    let responses = model.reduce(&Expression::of_matrix(&pca.scores.transpose().to_owned()));
    // A component that loads only on genes of weight zero has no scores, and adds nothing.
    let largest = responses.variation.iter().copied().fold(0.0, f64::max);
    let varies = |k: usize| responses.variation[k] > 1e-20 * largest;
    let fits = fit_each(&model.design, &responses, varies, &design.tested, monitor);
    let fits = fits.into_iter().map(Option::transpose).collect::<Result<Vec<_>>>()?;
    if fits.iter().all(Option::is_none) {
        return Err(Error::Degenerate("the weighted genes do not vary"));
    }
    let nothing = Coefficient { estimate: 0.0, standard_error: 0.0, df: f64::NAN };
    let contrast = |at: usize| {
        monitor.check()?;
        let effect = |fit: &Option<MixedFit>| fit.as_ref().map_or(nothing, |fit| fit.coefficients[at]);
        summarise(fits.iter().map(effect).collect(), &pca)
    };
    Ok(Published {
        contrasts: (0..design.tested.len()).map(contrast).collect::<Result<_>>()?,
        criteria: fits.iter().map(|fit| fit.as_ref().map_or(f64::NAN, |fit| fit.criterion)).collect(),
        pca,
    })
}

fn summarise(effects: Vec<Coefficient>, pca: &Pca) -> Result<PublishedContrast> {
    let estimates: Vec<f64> = effects.iter().map(|effect| effect.estimate).collect();
    let fitted: Vec<Coefficient> = effects.iter().copied().filter(|e| e.standard_error > 0.0).collect();
    let excess = |e: &Coefficient| e.estimate.powi(2) - e.standard_error.powi(2);
    let variance =
        |e: &Coefficient| 4.0 * excess(e) * e.standard_error.powi(2) + 2.0 * e.standard_error.powi(4);
    let wald = || fitted.iter().map(|e| (e.estimate / e.standard_error).powi(2));
    let (wald_sum, wald_max) = (wald().sum(), wald().fold(0.0, f64::max));
    let dfs: Vec<f64> = fitted.iter().map(|effect| effect.df).collect();
    let log_all_below: f64 = dfs.iter().map(|&df| (-f_tail(wald_max, 1.0, df)).ln_1p()).sum();
    Ok(PublishedContrast {
        gene_effects: times_vector(pca.loadings.as_ref(), &estimates),
        squared_distance: fitted.iter().map(excess).sum(),
        squared_distance_se: fitted.iter().map(variance).sum::<f64>().max(0.0).sqrt(),
        wald_sum,
        p_sum: sum_of_wald_tail(wald_sum, &dfs),
        p_max: -log_all_below.exp_m1(),
        posterior: posterior_distance(&fitted, [0.5, 0.025, 0.975])?,
        effects,
    })
}
