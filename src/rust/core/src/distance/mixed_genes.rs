//! The published mixed model, fitted to each gene.

use super::{CellType, map_types};
use crate::cells::{CellSource, Recipe};
use crate::linear::{Coefficient, MixedModel, fit_each};
use crate::{Monitor, Result};

pub struct MixedGenes {
    /// For each gene, a coefficient for each contrast. It is `None` if the gene does not vary or its fit
    /// fails, as it does when the model leaves no residual variation.
    pub coefficients: Vec<Option<Vec<Coefficient>>>,
    /// For each gene, the number of cells in which its value is not zero before normalisation.
    pub detected: Vec<u32>,
}

pub fn mixed_genes(
    source: &dyn CellSource,
    types: &[CellType],
    recipe: &Recipe,
    monitor: &Monitor,
) -> Result<Vec<Option<MixedGenes>>> {
    map_types(source, types, monitor, |design, cells, positions| {
        cells.require_finite(positions)?;
        let mut detected = vec![0; source.genes()];
        cells.for_each(|cell| cell.for_each(|gene, value| detected[gene] += u32::from(value != 0.0)));
        if let Some(features) = &recipe.features {
            detected = features.iter().map(|&gene| detected[gene]).collect();
        }

        let model = MixedModel::new(design.fixed.as_ref(), &design.random);
        monitor.check()?;
        let responses = model.reduce(&recipe.apply(source.genes(), cells, positions));
        let varies = |gene: usize| detected[gene] > 0 && responses.varies(gene);
        let fits = fit_each(&model.design, &responses, varies, &design.tested, monitor);
        let coefficients = fits.into_iter().map(|fit| Some(fit?.ok()?.coefficients)).collect();
        Ok(MixedGenes { coefficients, detected })
    })
}
