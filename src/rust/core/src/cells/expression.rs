use std::ops::Range;

use faer::{Mat, MatMut, MatRef};

use super::lanes::{
    LANES, Lanes, TOGETHER, as_matrix, as_matrix_mut, dense_values, gather, scatter, to_lanes,
};
use super::{Cell, Group};
use crate::numeric::dense::{add_product, add_scaled, contiguous, product, select_rows, times_vector};
use crate::numeric::vectorised;
use crate::parallel::Parallel;

/// The genes × cells matrix `per_gene * per_cell'`.
pub struct LowRank {
    pub per_gene: Mat<f64>,
    pub per_cell: Mat<f64>,
}

impl LowRank {
    pub fn none(genes: usize, cells: usize) -> Self {
        Self { per_gene: Mat::zeros(genes, 0), per_cell: Mat::zeros(cells, 0) }
    }
}

/// Normalised expression `Z`, genes × cells: stored values plus a smooth background.
pub struct Expression<'a> {
    pub cells: Group<'a>,
    pub background: LowRank,
}

pub struct Moments {
    /// Genes × groups.
    pub means: Mat<f64>,
    /// By gene, `Σ z²`, and the cells in which its stored value is not zero.
    pub squares: Vec<f64>,
    pub detected: Vec<f64>,
}

impl<'a> Expression<'a> {
    pub fn new(genes: usize, cells: Group<'a>) -> Self {
        let background = LowRank::none(genes, cells.count());
        Self { cells, background }
    }

    /// Takes the columns of a matrix for cells.
    pub fn of_matrix(matrix: &'a Mat<f64>) -> Self {
        Self::new(
            matrix.nrows(),
            Group::Held((0..matrix.ncols()).map(|cell| Cell::dense(matrix.col_as_slice(cell))).collect()),
        )
    }

    pub fn genes(&self) -> usize {
        self.background.per_gene.nrows()
    }

    /// Keeps the given genes, in the given order.
    pub fn select_genes(mut self, genes: &[usize]) -> Self {
        let mut destination = vec![None; self.genes()];
        for (to, &from) in genes.iter().enumerate() {
            destination[from] = Some(to);
        }
        let count = genes.len();
        self.cells = self.cells.map(move |_, cell| cell.renumber(&destination, count));
        self.background.per_gene = select_rows(self.background.per_gene.as_ref(), genes);
        self
    }

    /// `Z'` times each block of vectors over genes, in one pass over the cells.
    pub fn project_lanes(&self, blocks: &[Vec<Lanes>]) -> Vec<Vec<Lanes>> {
        let mut products = vec![Lanes::default(); self.cells.count() * blocks.len()];
        let chunk = self.chunk_length();
        products.chunks_mut(chunk * blocks.len()).enumerate().par_for_each(|(at, out)| {
            let start = at * chunk;
            self.cells.visit(start..start + out.len() / blocks.len(), |first, cells| {
                gather_all(cells, blocks, &mut out[(first - start) * blocks.len()..]);
            });
        });
        let LowRank { per_gene: left, per_cell: right } = &self.background;
        let finish = |(at, per_gene): (usize, &Vec<Lanes>)| {
            let mut per_cell: Vec<Lanes> = products[at..].iter().step_by(blocks.len()).copied().collect();
            add_through(&mut per_cell, right.as_ref(), left.as_ref(), per_gene);
            per_cell
        };
        blocks.iter().enumerate().map(finish).collect()
    }

    /// `Z * per_cell`
    pub fn combine_lanes(&self, per_cell: &[Lanes]) -> Vec<Lanes> {
        let mut per_gene = self.combine_stored(0..self.cells.count(), per_cell, self.chunk_length());
        let LowRank { per_gene: left, per_cell: right } = &self.background;
        add_through(&mut per_gene, left.as_ref(), right.as_ref(), per_cell);
        per_gene
    }

    pub fn project(&self, per_gene: MatRef<f64>) -> Mat<f64> {
        by_lanes(per_gene, self.cells.count(), |blocks| self.project_lanes(blocks))
    }

    pub fn combine(&self, per_cell: MatRef<f64>) -> Mat<f64> {
        by_lanes(per_cell, self.genes(), |blocks| {
            blocks.iter().map(|lanes| self.combine_lanes(lanes)).collect()
        })
    }

    pub fn gene_means(&self) -> Vec<f64> {
        let all: Vec<usize> = (0..self.cells.count()).collect();
        let chunks: Vec<Vec<usize>> = all.chunks(self.chunk_length()).map(<[usize]>::to_vec).collect();
        let shares: Vec<f64> = chunks.iter().map(|chunk| chunk.len() as f64 / all.len() as f64).collect();
        times_vector(self.group_means(&chunks).as_ref(), &shares)
    }

    /// The mean of each group of cells, genes × groups.
    pub fn group_means(&self, groups: &[Vec<usize>]) -> Mat<f64> {
        self.stored_moments(groups).means
    }

    /// The same, with each gene's `Σ z²`. The groups must hold every cell once.
    pub fn group_moments(&self, groups: &[Vec<usize>]) -> Moments {
        let Moments { means, mut squares, detected } = self.stored_moments(groups);
        // To the squares of S, a background A B' adds the diagonal of (2 S B + A B'B) A'.
        let (left, right) = (self.background.per_gene.as_ref(), self.background.per_cell.as_ref());
        let mut crossed = self.combine(right) * faer::Scale(2.0);
        add_product(crossed.as_mut(), -1.0, left, product(right.transpose(), right).as_ref());
        for (crossed, left) in crossed.col_iter().zip(left.col_iter()) {
            squares.iter_mut().zip(crossed.iter().zip(left.iter())).for_each(|(sum, (a, b))| *sum += a * b);
        }
        Moments { means, squares, detected }
    }

    /// Each gene's sum over some cells, each times its weight.
    pub fn weighted_sum(&self, members: &[usize], weights: &[f64]) -> Vec<f64> {
        let LowRank { per_gene, per_cell } = &self.background;
        let factors = times_vector(select_rows(per_cell.as_ref(), members).transpose(), weights);
        let (mut sums, mut weights) = (times_vector(per_gene.as_ref(), &factors), weights.iter());
        self.cells.visit_members(members, |cells| {
            cells.iter().zip(&mut weights).for_each(|(cell, &weight)| cell.add_to(&mut sums, weight));
        });
        sums
    }

    /// The squares leave out the background.
    fn stored_moments(&self, groups: &[Vec<usize>]) -> Moments {
        let mut means = Mat::zeros(self.genes(), groups.len());
        let mut columns: Vec<_> = means.col_iter_mut().map(contiguous).collect();
        let run = groups.len().div_ceil(8).max(1);
        let runs = columns.chunks_mut(run).zip(groups.chunks(run));
        let partial = runs.par_map(|(means, groups)| {
            let (mut squares, mut detected) = (vec![0.0; self.genes()], vec![0.0; self.genes()]);
            means
                .iter_mut()
                .zip(groups)
                .for_each(|(mean, members)| self.add_stored(members, mean, &mut squares, &mut detected));
            (squares, detected)
        });
        let (mut squares, mut detected) = (vec![0.0; self.genes()], vec![0.0; self.genes()]);
        for part in partial {
            add_scaled(&mut squares, 1.0, &part.0);
            add_scaled(&mut detected, 1.0, &part.1);
        }

        let LowRank { per_gene, per_cell } = &self.background;
        let mean_factor = Mat::from_fn(per_cell.ncols(), groups.len(), |k, group| {
            let members = &groups[group];
            members.iter().map(|&cell| per_cell[(cell, k)]).sum::<f64>() / members.len() as f64
        });
        add_product(means.as_mut(), 1.0, per_gene.as_ref(), mean_factor.as_ref());
        Moments { means, squares, detected }
    }

    /// Writes a rectangle of `Z` into `out`, which must be column-major.
    pub fn fill(&self, genes: Range<usize>, cells: Range<usize>, mut out: MatMut<f64>) {
        self.cells.visit(cells.clone(), |first, block| {
            for (column, cell) in out.as_mut().col_iter_mut().skip(first - cells.start).zip(block) {
                cell.fill(genes.clone(), contiguous(column));
            }
        });
        let LowRank { per_gene, per_cell } = &self.background;
        add_product(out, 1.0, per_gene.get(genes, ..), per_cell.get(cells, ..).transpose());
    }

    /// Cells per parallel task: enough that a task's own sum over genes is a small cost.
    fn chunk_length(&self) -> usize {
        const MOST_CHUNKS: usize = 32;
        let chunks = self.cells.stored_values() / (64 * self.genes()).max(1 << 16);
        self.cells.count().div_ceil(chunks.clamp(1, MOST_CHUNKS)).max(1)
    }

    fn combine_stored(&self, cells: Range<usize>, per_cell: &[Lanes], chunk: usize) -> Vec<Lanes> {
        if cells.len() > chunk {
            let middle = cells.start + cells.len() / 2;
            let (mut sum, second) = rayon::join(
                || self.combine_stored(cells.start..middle, per_cell, chunk),
                || self.combine_stored(middle..cells.end, per_cell, chunk),
            );
            for (sum, second) in sum.iter_mut().zip(&second) {
                sum.add_scaled(1.0, second);
            }
            return sum;
        }
        let mut per_gene = vec![Lanes::default(); self.genes()];
        self.cells.visit(cells, |first, cells| {
            vectorised(
                #[inline(always)]
                || {
                    for (cell, &weights) in cells.iter().zip(&per_cell[first..]) {
                        scatter(cell, weights, &mut per_gene);
                    }
                },
            )
        });
        per_gene
    }

    /// Adds the members' stored values to their mean, and to the sums that `Moments` has.
    fn add_stored(&self, members: &[usize], sums: &mut [f64], squares: &mut [f64], detected: &mut [f64]) {
        let share = 1.0 / members.len() as f64;
        self.cells.visit_members(members, |members| {
            vectorised(
                #[inline(always)]
                || {
                    for members in members.chunks(TOGETHER) {
                        let cells = members.iter().copied();
                        if let Some(cells) = dense_values(cells.clone()) {
                            add_dense(cells, share, sums, squares, detected);
                            continue;
                        }
                        for cell in cells {
                            cell.for_each(|gene, value| {
                                sums[gene] += share * value;
                                squares[gene] += value * value;
                                detected[gene] += f64::from(value != 0.0);
                            });
                        }
                    }
                },
            )
        });
    }
}

#[inline(always)]
fn add_dense(
    cells: [&[f64]; TOGETHER],
    share: f64,
    sums: &mut [f64],
    squares: &mut [f64],
    detected: &mut [f64],
) {
    let genes = sums.len();
    let (squares, detected) = (&mut squares[..genes], &mut detected[..genes]);
    let seen = |value: f64| if value == 0.0 { 0.0 } else { 1.0 };
    let [a, b, c, d] = cells;
    let (a, b, c, d) = (&a[..genes], &b[..genes], &c[..genes], &d[..genes]);
    for g in 0..genes {
        sums[g] += share * ((a[g] + b[g]) + (c[g] + d[g]));
        squares[g] += (a[g] * a[g] + b[g] * b[g]) + (c[g] * c[g] + d[g] * d[g]);
        detected[g] += (seen(a[g]) + seen(b[g])) + (seen(c[g]) + seen(d[g]));
    }
}

/// Each cell's product with each block, cell after cell.
fn gather_all(cells: &[Cell], blocks: &[Vec<Lanes>], out: &mut [Lanes]) {
    vectorised(
        #[inline(always)]
        || {
            for (out, cells) in out.chunks_mut(TOGETHER * blocks.len()).zip(cells.chunks(TOGETHER)) {
                for (block, per_gene) in blocks.iter().enumerate() {
                    let out = out[block..].iter_mut().step_by(blocks.len()).take(cells.len());
                    out.zip(gather(cells, per_gene)).for_each(|(out, sum)| *out = sum);
                }
            }
        },
    )
}

/// `out += near * (far' * input)`
fn add_through(out: &mut [Lanes], near: MatRef<f64>, far: MatRef<f64>, input: &[Lanes]) {
    if near.ncols() > 0 {
        let middle = product(as_matrix(input).transpose(), far);
        add_product(as_matrix_mut(out).transpose_mut(), 1.0, middle.as_ref(), near.transpose());
    }
}

fn by_lanes(input: MatRef<f64>, rows: usize, apply: impl Fn(&[Vec<Lanes>]) -> Vec<Vec<Lanes>>) -> Mat<f64> {
    let block = |first: usize| to_lanes(input.subcols(first, LANES.min(input.ncols() - first)));
    let images = apply(&(0..input.ncols()).step_by(LANES).map(block).collect::<Vec<_>>());
    Mat::from_fn(rows, input.ncols(), |i, j| images[j / LANES][i].0[j % LANES])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, uniform};

    #[test]
    fn every_operation_matches_the_formed_matrix() {
        let (genes, cells) = (37, 9000);
        let raw = uniform(genes, cells, 1);
        let stored = Mat::from_fn(genes, cells, |i, j| raw[(i, j)].max(0.0));
        let columns = (0..cells).map(|j| Cell::dense(stored.col_as_slice(j)));
        let mixed = columns.enumerate().map(|(j, cell)| if j % 2 == 0 { cell.into_sparse() } else { cell });
        let (per_gene, per_cell) = (uniform(genes, 3, 2), uniform(cells, 3, 3));
        let formed = &stored + &per_gene * per_cell.transpose();
        let expression =
            Expression { cells: Group::Held(mixed.collect()), background: LowRank { per_gene, per_cell } };

        let (left, right) = (uniform(genes, 11, 4), uniform(cells, 11, 5));
        assert!((expression.project(left.as_ref()) - formed.transpose() * &left).norm_max() < 1e-11);
        assert!((expression.combine(right.as_ref()) - &formed * &right).norm_max() < 1e-10);

        let mut corner = Mat::zeros(20, 5);
        expression.fill(7..27, 3..8, corner.as_mut());
        assert!((corner - formed.get(7..27, 3..8)).norm_max() < 1e-14);

        let groups = [vec![4], (0..cells).filter(|&cell| cell != 4).collect()];
        let weighted = expression.weighted_sum(&[3, 8], &[2.0, -1.0]);
        assert_close(weighted[6], 2.0 * formed[(6, 3)] - formed[(6, 8)], 1e-12);
        let Moments { means, squares, detected } = expression.group_moments(&groups);
        assert_eq!(detected[5] as usize, stored.row(5).iter().filter(|&&value| value != 0.0).count());
        assert!((means.col(0) - formed.col(4)).norm_max() < 1e-14);
        assert_close(squares[5], formed.row(5).squared_norm_l2(), 1e-12);
    }
}
