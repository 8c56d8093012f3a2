//! The observations on the scale of a distance. They are read a few genes at a time, and never copied whole.

use faer::Mat;

use crate::numeric::dense::add_scaled;
use crate::numeric::vectorised;
use crate::{Monitor, Result};

/// A panel has about so many values, which stay in the processor's cache, within these bounds on its genes.
const PANEL_VALUES: usize = 1 << 16;
const PANEL_GENES: [usize; 2] = [64, 256];

#[derive(Clone, Copy)]
pub struct WeightedGenes<'a> {
    /// Each observation's values over all genes. The first `units` of them are centred.
    pub values: &'a [&'a [f64]],
    pub units: usize,
    /// Each gene that counts, and what its squared difference is multiplied by.
    pub genes: &'a [(usize, f64)],
}

impl WeightedGenes<'_> {
    /// Visits matrices of some genes × the observations, until every gene has been seen.
    pub fn panels(&self, monitor: &Monitor, visit: &mut dyn FnMut(&Mat<f64>)) -> Result<()> {
        let mut panel = Mat::zeros(0, 0);
        for genes in
            self.genes.chunks((PANEL_VALUES / self.values.len()).clamp(PANEL_GENES[0], PANEL_GENES[1]))
        {
            monitor.check()?;
            if panel.nrows() != genes.len() {
                panel = Mat::zeros(genes.len(), self.values.len());
            }
            Self { genes, ..*self }.fill(&mut panel);
            visit(&panel);
        }
        Ok(())
    }

    /// Writes genes × observations.
    pub fn fill(&self, out: &mut Mat<f64>) {
        let mut centres = vec![0.0; self.genes.len()];
        let roots: Vec<f64> = self.genes.iter().map(|(_, weight)| weight.sqrt()).collect();
        vectorised(
            #[inline(always)]
            || {
                for (at, values) in self.values.iter().enumerate() {
                    let own = out.col_as_slice_mut(at);
                    own.iter_mut().zip(self.genes).for_each(|(out, &(gene, _))| *out = values[gene]);
                    add_scaled(&mut centres, f64::from(at < self.units) / self.units.max(1) as f64, own);
                }
                for at in 0..self.values.len() {
                    let centred = f64::from(at < self.units);
                    for ((out, centre), root) in out.col_as_slice_mut(at).iter_mut().zip(&centres).zip(&roots)
                    {
                        *out = (*out - centred * centre) * root;
                    }
                }
            },
        );
    }
}
