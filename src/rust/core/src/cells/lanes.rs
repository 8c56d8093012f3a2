//! Products of one cell with eight vectors at once: the inner loops of PCA.

use bytemuck::{Pod, Zeroable};
use faer::{MatMut, MatRef};

use super::Cell;
use crate::numeric::tile::with_simd;

/// Eight doubles fill a cache line, so a sparse product costs little more for eight than for one.
pub const LANES: usize = 8;

/// One row of a matrix with `LANES` columns.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Lanes(pub [f64; LANES]);

impl Lanes {
    #[inline(always)]
    pub fn add_scaled(&mut self, scale: f64, other: &Self) {
        for lane in 0..LANES {
            self.0[lane] += scale * other.0[lane];
        }
    }
}

pub fn as_matrix(rows: &[Lanes]) -> MatRef<'_, f64> {
    MatRef::from_row_major_slice(bytemuck::cast_slice(rows), rows.len(), LANES)
}

pub fn as_matrix_mut(rows: &mut [Lanes]) -> MatMut<'_, f64> {
    let count = rows.len();
    MatMut::from_row_major_slice_mut(bytemuck::cast_slice_mut(rows), count, LANES)
}

/// Pads a matrix of at most `LANES` columns with zeros.
pub fn to_lanes(matrix: MatRef<f64>) -> Vec<Lanes> {
    let mut rows = vec![Lanes::default(); matrix.nrows()];
    as_matrix_mut(&mut rows).get_mut(.., ..matrix.ncols()).copy_from(matrix);
    rows
}

/// Dense cells are read this many at a time, which shares loads and keeps more of them in flight.
pub const TOGETHER: usize = 4;

/// The values of `TOGETHER` cells, if there are that many and all are dense.
#[inline(always)]
pub fn dense_values<'a>(mut cells: impl Iterator<Item = &'a Cell<'a>>) -> Option<[&'a [f64]; TOGETHER]> {
    let mut next = || cells.next().filter(|cell| cell.genes.is_none()).map(|cell| &*cell.values);
    Some([next()?, next()?, next()?, next()?])
}

/// `cell' * per_gene`, for each of up to `TOGETHER` cells.
#[inline(always)]
pub fn gather(cells: &[Cell], per_gene: &[Lanes]) -> [Lanes; TOGETHER] {
    if let Some(values) = dense_values(cells.iter()) {
        return gather_dense(values, per_gene);
    }
    let mut sums = [Lanes::default(); TOGETHER];
    for (sum, cell) in sums.iter_mut().zip(cells) {
        match &cell.genes {
            Some(genes) => *sum = gather_sparse(genes, &cell.values, per_gene),
            None => cell.for_each(|gene, value| sum.add_scaled(value, &per_gene[gene])),
        }
    }
    sums
}

with_simd! {
    /// The vector instructions are written out, because the compiler finds them only for AVX-512.
    fn gather_dense<'a>(simd, cells: [&'a [f64]; TOGETHER], per_gene: &'a [Lanes]) -> [Lanes; TOGETHER] {
        let (vectors, cells) = (LANES / S::F64_LANES, cells.map(|values| &values[..per_gene.len()]));
        let mut sums = [[simd.splat_f64s(0.0); LANES]; TOGETHER];
        for (gene, row) in per_gene.iter().enumerate() {
            let row: &[S::f64s] = bytemuck::cast_slice(&row.0);
            for cell in 0..TOGETHER {
                let value = simd.splat_f64s(cells[cell][gene]);
                for v in 0..vectors {
                    sums[cell][v] = simd.add_f64s(sums[cell][v], simd.mul_f64s(value, row[v]));
                }
            }
        }
        let mut out = [Lanes::default(); TOGETHER];
        for cell in 0..TOGETHER {
            bytemuck::cast_slice_mut(&mut out[cell].0).copy_from_slice(&sums[cell][..vectors]);
        }
        out
    }
}

#[inline(always)]
fn gather_sparse(genes: &[i32], values: &[f64], per_gene: &[Lanes]) -> Lanes {
    // Independent sums hide the latency of addition.
    const SUMS: usize = 4;
    let mut sums = [Lanes::default(); SUMS];
    let ((whole_genes, rest_genes), (whole, rest)) = (genes.as_chunks::<SUMS>(), values.as_chunks::<SUMS>());
    for (values, genes) in whole.iter().zip(whole_genes) {
        for k in 0..SUMS {
            sums[k].add_scaled(values[k], &per_gene[genes[k] as usize]);
        }
    }
    let mut total = Lanes::default();
    for (&value, &gene) in rest.iter().zip(rest_genes) {
        total.add_scaled(value, &per_gene[gene as usize]);
    }
    sums.iter().for_each(|sum| total.add_scaled(1.0, sum));
    total
}

/// `per_gene += cell * weights`
#[inline(always)]
pub fn scatter(cell: &Cell, weights: Lanes, per_gene: &mut [Lanes]) {
    cell.for_each(
        #[inline(always)]
        |gene, value| per_gene[gene].add_scaled(value, &weights),
    );
}
