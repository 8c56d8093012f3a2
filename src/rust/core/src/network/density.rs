//! Novelty: how unlike the training cells a cell is, measured by a t distribution for each class or region.
//! `docs/cytometry.md` has the equations.

use faer::Mat;
use pulp::Simd;

use crate::cells::{Panel, Scaling};
use crate::numeric::dense::{Cholesky, outer};
use crate::numeric::fast;
use crate::numeric::tile::{TILE, Tile, with_simd};
use crate::parallel::Parallel;
use crate::{Monitor, Result};

/// The degrees of freedom. Real cells stray further from their mean than a Gaussian allows.
const FREEDOM: f32 = 20.0;
/// A component's covariance is shrunk towards the pooled one, which counts as this many cells per marker.
const POOLED_CELLS_PER_MARKER: f64 = 10.0;
/// Each pooled variance is raised by this share, and by a floor, so that the matrix has an inverse.
const RIDGE: f64 = 0.02;
const LEAST_VARIANCE: f64 = 1e-6;
/// If a fold leaves a component with fewer cells than this, the nearest other component takes its place.
const FEWEST_CELLS: usize = 3;

/// Transformed intensities below this are raised to it. They come from the noise of compensation, and do not
/// mean that a cell is dimmer.
const FLOOR: f32 = -0.5;

/// `FLOOR` on each marker's scaled axis. A marker that is not transformed has no floor.
pub fn floors(panel: &Panel, scaling: &Scaling) -> Vec<f32> {
    let of_marker = |marker: usize| {
        let is_transformed = panel.cofactors.as_ref().is_some_and(|cofactors| !cofactors[marker].is_nan());
        let (low, scale) = scaling.of(marker);
        if is_transformed { (FLOOR - low) * scale } else { f32::NEG_INFINITY }
    };
    (0..panel.width()).map(of_marker).collect()
}

/// A distribution for each component, which is a class or a region, over scaled markers.
#[derive(Default)]
pub struct Density {
    /// By component, the mean of each marker.
    pub means: Vec<f32>,
    /// The inverse of the Cholesky factor of each component's covariance, with a row for each marker. It makes the
    /// markers of a band uncorrelated, with variance one. Each row is padded to the length of a band.
    pub whiteners: Vec<f32>,
    /// By component, the novelty of a cell at its mean.
    pub offsets: Vec<f32>,
}

/// A band is a run of consecutive markers that may be correlated with each other. All the markers are one
/// band, unless the covariance matrices would then be huge.
fn band_length(width: usize) -> usize {
    if width <= 128 { width } else { 4 }
}

fn bands(width: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..width).step_by(band_length(width)).map(move |first| (first, band_length(width).min(width - first)))
}

/// The cells that densities are fitted to.
pub struct Members<'a> {
    /// The result of `floors()`, with one value for each marker.
    pub floors: &'a [f32],
    pub rows: &'a [f32],
    /// Each cell's component. Every number below `count` is some cell's.
    pub components: &'a [u32],
    pub count: usize,
    /// By cell, a bit for each fold that leaves it out.
    pub left_out: &'a [i32],
}

/// The number of a component's cells, their mean, and for each band their sums of products about it.
struct Moments {
    cells: usize,
    mean: Vec<f64>,
    scatter: Vec<Mat<f64>>,
}

impl Moments {
    fn new(rows: &[&[f32]], floors: &[f32]) -> Self {
        let width = floors.len();
        let value = |cell: usize, marker: usize| f64::from(rows[cell][marker].max(floors[marker]));
        let mut mean = vec![0.0; width];
        for cell in 0..rows.len() {
            mean.iter_mut().enumerate().for_each(|(marker, sum)| *sum += value(cell, marker));
        }
        mean.iter_mut().for_each(|sum| *sum /= rows.len().max(1) as f64);
        let of_band = |(first, size): (usize, usize)| {
            let centred = |i: usize, cell: usize| value(cell, first + i) - mean[first + i];
            outer(Mat::from_fn(size, rows.len(), centred).as_ref())
        };
        Self { cells: rows.len(), scatter: bands(width).map(of_band).collect(), mean }
    }

    fn squared_gap(&self, other: &Self) -> f64 {
        self.mean.iter().zip(&other.mean).map(|(a, b)| (a - b) * (a - b)).sum()
    }
}

impl Density {
    /// Fits one density to all the cells, and then one for each fold to the cells that it keeps.
    /// With `by_share`, a cell is also more novel for being in a component that holds few cells.
    pub fn fit(members: &Members, folds: usize, by_share: bool, monitor: &Monitor) -> Result<Vec<Self>> {
        let moments_without = |mask: i32| {
            let mut rows = vec![Vec::new(); members.count];
            for (cell, row) in members.rows.chunks_exact(members.floors.len()).enumerate() {
                if members.left_out[cell] & mask == 0 {
                    rows[members.components[cell] as usize].push(row);
                }
            }
            let of_component =
                |rows: &Vec<&[f32]>| monitor.check().map(|()| Moments::new(rows, members.floors));
            rows.iter().par_try_map(of_component)
        };
        let whole = moments_without(0)?;
        let mut densities = vec![Self::from_moments(&whole, &whole, by_share)?];
        for fold in 0..folds {
            densities.push(Self::from_moments(&moments_without(1 << fold)?, &whole, by_share)?);
        }
        Ok(densities)
    }

    fn from_moments(kept: &[Moments], whole: &[Moments], by_share: bool) -> Result<Self> {
        let width = kept[0].mean.len();
        let cells = kept.iter().map(|own| own.cells).sum::<usize>().max(1) as f64;
        let borrowed = POOLED_CELLS_PER_MARKER * band_length(width) as f64;
        // Large components count alike in the pooled covariance, so that it does not just copy the largest.
        let weight = |own: &Moments| (borrowed / own.cells as f64).min(1.0);
        let total = kept.iter().map(|own| weight(own) * own.cells as f64).sum::<f64>().max(1.0);
        let pool = |(band, (_, size)): (usize, (usize, usize))| {
            let add = |sum: Mat<f64>, own: &Moments| sum + &own.scatter[band] * (weight(own) / total);
            let mut pooled = kept.iter().fold(Mat::zeros(size, size), add);
            (0..size).for_each(|i| pooled[(i, i)] = pooled[(i, i)] * (1.0 + RIDGE) + LEAST_VARIANCE);
            pooled
        };
        let pooled: Vec<Mat<f64>> = bands(width).enumerate().map(pool).collect();
        let mut density = Self::default();
        for (own, place) in kept.iter().zip(whole) {
            let nearest = || {
                let large = kept.iter().filter(|other| other.cells >= FEWEST_CELLS);
                large.min_by(|a, b| a.squared_gap(place).total_cmp(&b.squared_gap(place)))
            };
            let own =
                if own.cells >= FEWEST_CELLS.min(place.cells) { own } else { nearest().unwrap_or(place) };
            let mut offset = if by_share { (cells / own.cells.max(1) as f64).ln() } else { 0.0 };
            for (scatter, pooled) in own.scatter.iter().zip(&pooled) {
                let covariance = (scatter + pooled * borrowed) / (own.cells as f64 + borrowed);
                let (factor, size) = (Cholesky::new(covariance.as_ref())?, scatter.nrows());
                let whitener = factor.half_solve(Mat::identity(size, size));
                offset += factor.log_determinant() / 2.0;
                for i in 0..size {
                    let entry = |j: usize| if j <= i { whitener[(i, j)] as f32 } else { 0.0 };
                    density.whiteners.extend((0..band_length(width)).map(entry));
                }
            }
            density.means.extend(own.mean.iter().map(|&mean| mean as f32));
            density.offsets.push((offset * std::f64::consts::LOG10_E) as f32);
        }
        Ok(density)
    }
}

const STRIP: usize = 16;

/// One marker of a few cells that share a component. It is shorter than a tile, which a small
/// component would leave mostly empty.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct Strip([f32; STRIP]);

/// The density of all training cells, followed by that of each fold.
#[derive(Clone, Copy)]
pub struct Densities<'a> {
    pub each: &'a [Density],
    /// For each cell of the panel, a bit for each fold that left it out. The cell is judged by the first such
    /// fold. A cell that every fold left out is new, and is judged by the density of all training cells. So
    /// is every cell if this is `None`.
    pub left_out: Option<&'a [i32]>,
}

impl Densities<'_> {
    pub fn components(&self) -> usize {
        self.each[0].offsets.len()
    }

    fn unseen_by(&self, cell: usize) -> usize {
        match self.left_out.map(|bits| bits[cell]) {
            Some(bits) if (bits.count_ones() as usize) < self.each.len() - 1 => {
                bits.trailing_zeros() as usize + 1
            }
            _ => 0,
        }
    }

    /// Minus the log10 density of each cell of `tiles` in its component, up to a constant.
    /// `first` is the number of the first cell in the panel.
    pub fn novelty(&self, tiles: &[Tile], floors: &[f32], first: usize, components: &[u32]) -> Vec<f32> {
        let (count, mut novelty) = (self.components(), vec![0.0; components.len()]);
        let mut centred = vec![Strip([0.0; STRIP]); floors.len()];
        let mut score = |key: usize, cells: &[u32; STRIP]| {
            let found =
                strip_novelty(&self.each[key / count], key % count, (tiles, cells), floors, &mut centred);
            cells.iter().zip(found).for_each(|(&cell, value)| novelty[cell as usize] = value);
        };
        // Cells are queued by density and component, and a queue is scored whenever it fills a strip.
        let mut waiting = vec![(0, [0; STRIP]); self.each.len() * count];
        for (cell, &component) in components.iter().enumerate() {
            let key = self.unseen_by(first + cell) * count + component as usize;
            let (size, cells) = &mut waiting[key];
            (cells[*size], *size) = (cell as u32, (*size + 1) % STRIP);
            if *size == 0 {
                score(key, cells);
            }
        }
        for (key, (size, cells)) in waiting.iter_mut().enumerate().filter(|(_, own)| own.0 > 0) {
            let last = cells[*size - 1];
            cells[*size..].fill(last);
            score(key, cells);
        }
        novelty
    }
}

with_simd! {
    /// The novelty of some `cells` of the tiles, which all lie in one component. `centred` is scratch space.
    fn strip_novelty<'a>(
        simd, density: &'a Density, component: usize, cells: (&'a [Tile], &'a [u32; STRIP]), floors: &'a [f32],
        centred: &'a mut [Strip],
    ) -> [f32; STRIP] {
        let ((tiles, cells), width, band) = (cells, centred.len(), band_length(centred.len()));
        for (quarter, cells) in cells.as_chunks::<4>().0.iter().enumerate() {
            let [a, b, c, d] = cells.map(|cell| &tiles[cell as usize / TILE * width..][..width]);
            let lanes = cells.map(|cell| cell as usize % TILE);
            for marker in 0..width {
                centred[marker].0.as_chunks_mut::<4>().0[quarter] =
                    [a[marker].0[lanes[0]], b[marker].0[lanes[1]], c[marker].0[lanes[2]], d[marker].0[lanes[3]]];
            }
        }
        for ((strip, &floor), mean) in centred.iter_mut().zip(floors).zip(&density.means[component * width..]) {
            let (floor, mean) = (simd.splat_f32s(floor), simd.splat_f32s(*mean));
            for values in bytemuck::cast_slice_mut(&mut strip.0) {
                *values = simd.sub_f32s(simd.max_f32s(*values, floor), mean);
            }
        }
        let mut squares = Strip([0.0; STRIP]);
        for (values, rows) in centred.chunks(band).zip(density.whiteners[component * width * band..].chunks(band * band)) {
            let mut top = 0;
            while top + 4 <= values.len() {
                add_squares::<S, 4>(simd, (&rows[top * band..], band), &values[..top + 4], &mut squares);
                top += 4;
            }
            for top in top..values.len() {
                add_squares::<S, 1>(simd, (&rows[top * band..], band), &values[..=top], &mut squares);
            }
        }
        let power = (FREEDOM + width as f32) / 2.0 * std::f32::consts::LOG10_E;
        let offset = density.offsets[component];
        for square in &mut squares.0 {
            // The limit keeps the novelty of an absurd value finite.
            *square = offset + power * fast::ln(1.0 + square.min(1e30) / FREEDOM);
        }
        squares.0
    }
}

/// Multiplies `values` by `R` rows of a whitening matrix, and adds the squared products to `squares`. The
/// rows start `band` entries apart.
#[inline(always)]
fn add_squares<S: Simd, const R: usize>(
    simd: S,
    (rows, band): (&[f32], usize),
    values: &[Strip],
    squares: &mut Strip,
) {
    let rows: [&[f32]; R] = std::array::from_fn(|r| &rows[r * band..][..values.len()]);
    let mut sums = [Strip([0.0; STRIP]); R];
    for (i, strip) in values.iter().enumerate() {
        let vectors: &[S::f32s] = bytemuck::cast_slice(&strip.0);
        for r in 0..R {
            let (weight, sums) = (simd.splat_f32s(rows[r][i]), bytemuck::cast_slice_mut(&mut sums[r].0));
            for v in 0..STRIP / S::F32_LANES {
                sums[v] = simd.mul_add_e_f32s(weight, vectors[v], sums[v]);
            }
        }
    }
    for sum in &sums {
        for (square, &sum) in
            bytemuck::cast_slice_mut(&mut squares.0).iter_mut().zip(bytemuck::cast_slice(&sum.0))
        {
            *square = simd.mul_add_e_f32s(sum, sum, *square);
        }
    }
}
