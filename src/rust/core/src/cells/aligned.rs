//! A source whose markers are mapped from their batch's scale to a common one as they are read.

use super::{Cell, CellSource};
use crate::Result;
use crate::numeric::curve::Curve;
use crate::parallel::Parallel;

pub struct Aligned<'a> {
    pub source: Box<dyn CellSource + 'a>,
    /// By batch and then by marker. A marker without a curve stays as it is.
    pub curves: Vec<Vec<Option<Curve<'a>>>>,
    /// Each cell's batch, counting from one. It is empty if there is only one.
    pub batches: &'a [i32],
}

impl Aligned<'_> {
    #[inline(always)]
    fn aligned(&self, cell: usize, marker: usize, value: f64) -> f64 {
        let batch = self.batches.get(cell).map_or(0, |&batch| batch as usize - 1);
        self.curves[batch][marker].map_or(value, |curve| curve.at(value))
    }
}

impl CellSource for Aligned<'_> {
    fn genes(&self) -> usize {
        self.source.genes()
    }

    fn cells(&self) -> usize {
        self.source.cells()
    }

    fn bytes_per_cell(&self) -> usize {
        size_of::<f64>() * self.genes()
    }

    fn is_remote(&self) -> bool {
        self.source.is_remote()
    }

    fn read(&self, cells: &[usize]) -> Result<Vec<Cell<'_>>> {
        // A zero that a sparse cell leaves out may be mapped to another value.
        Ok(self.source.read(cells)?.into_iter().zip(cells).par_map(|(stored, &cell)| {
            let mut values = vec![0.0; self.genes()];
            stored.fill(0..self.genes(), &mut values);
            Cell::dense(values).map(|marker, value| self.aligned(cell, marker, value))
        }))
    }

    fn visit_markers(
        &self,
        cells: &[usize],
        markers: &[usize],
        visit: &mut dyn FnMut(usize, &[f64]),
    ) -> Result<()> {
        let mut mapped = Vec::with_capacity(cells.len());
        self.source.visit_markers(cells, markers, &mut |at, values| {
            mapped.clear();
            match (self.batches, self.curves[0][markers[at]]) {
                (_, None) => return visit(at, values),
                ([], Some(curve)) => {
                    mapped.extend_from_slice(values);
                    curve.apply(&mut mapped);
                }
                _ => mapped
                    .extend(cells.iter().zip(values).map(|(&cell, &x)| self.aligned(cell, markers[at], x))),
            }
            visit(at, &mapped);
        })
    }
}
