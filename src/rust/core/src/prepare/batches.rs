//! Rising maps that bring one marker of each batch to a common scale.
//!
//! The quantiles of samples that should look alike are regressed on their batches, with a ridge that is set by
//! marginal likelihood. So a marker with no sign of a batch effect is left nearly as it is.

use faer::{Mat, MatRef};

use crate::numeric::dense::{Cholesky, product, squared_norm};
use crate::numeric::sum_to;
use crate::{Monitor, Result};

/// A gain, a background, and eight bumps for the rest.
const TERMS: usize = 10;
const KNOTS: usize = 64;

/// Samples that should look alike: one control's tubes, or one condition's samples.
pub struct Alike<'a> {
    /// Probabilities × samples, on the asinh scale.
    pub quantiles: Mat<f64>,
    /// The quantiles that they should have, if these are known. Otherwise they are compared with their mean.
    pub target: Option<&'a [f64]>,
    /// Samples × batches. Its columns are centred, unless there is a target.
    pub design: MatRef<'a, f64>,
    /// The harmonic mean of their numbers of cells.
    pub cells: f64,
}

pub struct BatchRequest<'a> {
    pub probabilities: &'a [f64],
    /// Whether each group is one donor's. If not, how much donors differ is estimated too.
    pub are_controls: bool,
}

/// Each batch's column of `own` has the values that go to the `common` ones.
pub struct BatchMap {
    pub common: Vec<f64>,
    pub own: Mat<f64>,
}

struct Basis {
    low: f64,
    high: f64,
    are_counts: bool,
}

impl Basis {
    /// On the asinh scale a gain adds tanh(y), and a background 1 / cosh(y). The bumps fade beyond the cells that
    /// were seen, so brighter cells get the gain alone and are not clipped. Counts of zero stay zero.
    fn at(&self, y: f64, term: usize) -> f64 {
        let centre = || self.low + (self.high - self.low) * (term - 2) as f64 / (TERMS - 3) as f64;
        let bump = match term {
            0 => return y.tanh(),
            1 => 1.0 / y.cosh(),
            _ => (-0.5 * (y - centre()).powi(2)).exp(),
        };
        if self.are_counts { bump * (2.0 * y).tanh() } else { bump }
    }
}

/// One group's part of the regression.
struct Block<'a> {
    group: &'a Alike<'a>,
    residuals: Mat<f64>,
    terms: Mat<f64>,
    /// The covariance of the quantiles of one cell. A quantile in the gap between two populations jumps when their
    /// shares change. It says little about the instrument, and this gives it little weight.
    shares: Mat<f64>,
}

impl<'a> Block<'a> {
    fn new(group: &'a Alike<'a>, p: &[f64], basis: &Basis) -> Self {
        let (q, samples) = (&group.quantiles, group.quantiles.ncols());
        let mean = || (0..p.len()).map(|i| sum_to(samples, |j| q[(i, j)]) / samples as f64).collect();
        let centre: Vec<f64> = group.target.map_or_else(mean, <[f64]>::to_vec);
        let slope = |i: usize| {
            let (below, above) = (i.saturating_sub(1), (i + 1).min(p.len() - 1));
            (centre[above] - centre[below]) / (p[above] - p[below])
        };
        Self {
            group,
            residuals: Mat::from_fn(p.len(), samples, |i, j| q[(i, j)] - centre[i]),
            terms: Mat::from_fn(p.len(), TERMS, |i, term| basis.at(centre[i], term)),
            shares: Mat::from_fn(p.len(), p.len(), |i, j| {
                (p[i].min(p[j]) - p[i] * p[j]) * slope(i) * slope(j)
            }),
        }
    }
}

/// The regression's cross-products, once the samples' own variation is given.
struct Products {
    xx: Mat<f64>,
    xy: Mat<f64>,
    deviance: f64,
}

/// `own` has the standard deviations of the samples' shares of populations, of their gains, of their shapes, and of
/// each quantile alone.
fn products(blocks: &[Block], own: [f64; 4]) -> Result<Products> {
    let size = TERMS * blocks[0].group.design.ncols();
    let mut all = Products { xx: Mat::zeros(size, size), xy: Mat::zeros(size, 1), deviance: 0.0 };
    for Block { group, residuals, terms, shares } in blocks {
        let spread = Mat::from_fn(terms.nrows(), TERMS, |i, term| terms[(i, term)] * own[1 + term.min(1)]);
        let mut noise = product(spread.as_ref(), spread.transpose());
        for i in 0..terms.nrows() {
            (0..terms.nrows())
                .for_each(|j| noise[(i, j)] += shares[(i, j)] * (1.0 / group.cells + own[0].powi(2)));
            noise[(i, i)] += own[3].powi(2);
        }
        let root = Cholesky::new(noise.as_ref())?;
        let (x, y) = (root.half_solve(terms.clone()), root.half_solve(residuals.clone()));
        let (xx, batches) =
            (product(x.transpose(), x.as_ref()), product(group.design.transpose(), group.design));
        let xy = product(product(x.transpose(), y.as_ref()).as_ref(), group.design);
        for j in 0..size {
            (0..size)
                .for_each(|i| all.xx[(i, j)] += batches[(i / TERMS, j / TERMS)] * xx[(i % TERMS, j % TERMS)]);
            all.xy[(j, 0)] += xy[(j % TERMS, j / TERMS)];
        }
        let free = y.ncols() - usize::from(group.target.is_none());
        all.deviance += squared_norm(y.as_ref()) + free as f64 * root.log_determinant();
    }
    Ok(all)
}

/// The deviance and the coefficients, given the standard deviations of the batches' gains and of their shapes.
fn ridge(products: &Products, prior: [f64; 2]) -> Result<(f64, Vec<f64>)> {
    let (size, sd) = (products.xy.nrows(), |at: usize| prior[(at % TERMS).min(1)]);
    let scaled = Mat::from_fn(size, size, |i, j| products.xx[(i, j)] * sd(i) * sd(j) + f64::from(i == j));
    let root = Cholesky::new(scaled.as_ref())?;
    let half = root.half_solve(Mat::from_fn(size, 1, |i, _| products.xy[(i, 0)] * sd(i)));
    let deviance = products.deviance - squared_norm(half.as_ref()) + root.log_determinant();
    let solved = root.finish_solve(half);
    Ok((deviance, (0..size).map(|i| solved[(i, 0)] * sd(i)).collect()))
}

/// Moves one log standard deviation at a time, in ever smaller steps, for as long as the deviance falls.
fn likeliest_shifts(blocks: &[Block], are_controls: bool, monitor: &Monitor) -> Result<Vec<f64>> {
    // The tubes of a control differ only a little, in their shares.
    let own = |logs: [f64; 5]| {
        if are_controls {
            [0.015, 0.0, 0.0, 0.015]
        } else {
            [logs[2].exp(), logs[3].exp(), logs[4].exp(), 0.03]
        }
    };
    let prior = |logs: [f64; 5]| [logs[0].exp(), logs[1].exp()];
    let mut logs = [-2.0; 5];
    let mut held = products(blocks, own(logs))?;
    let mut best = ridge(&held, prior(logs))?;
    for step in [1.0, 0.5, 0.25] {
        let mut has_moved = true;
        while std::mem::take(&mut has_moved) {
            for (at, by) in (0..if are_controls { 2 } else { 5 }).flat_map(|at| [(at, step), (at, -step)]) {
                monitor.check()?;
                let mut tried = logs;
                tried[at] = (logs[at] + by).clamp(-6.0, 1.0);
                let fresh = (at >= 2).then(|| products(blocks, own(tried))).transpose()?;
                let found = ridge(fresh.as_ref().unwrap_or(&held), prior(tried))?;
                if found.0 < best.0 - 1e-3 {
                    (logs, best, held, has_moved) = (tried, found, fresh.unwrap_or(held), true);
                    break;
                }
            }
        }
    }
    Ok(best.1)
}

pub fn fit_batch_maps(groups: &[Alike], request: &BatchRequest, monitor: &Monitor) -> Result<BatchMap> {
    let seen = groups.iter().flat_map(|group| group.quantiles.col_iter().flat_map(|column| column.iter()));
    let (low, high) =
        seen.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), &q| (low.min(q), high.max(q)));
    let basis = Basis { low, high, are_counts: low == 0.0 };
    let blocks: Vec<Block> =
        groups.iter().map(|group| Block::new(group, request.probabilities, &basis)).collect();
    let shifts = likeliest_shifts(&blocks, request.are_controls, monitor)?;

    // For counts, zero is a knot and the maps are pinned there. Other maps are pinned in the middle of the cells.
    let step = (high - low + 6.0) / (KNOTS - 1) as f64;
    let (anchor, pinned) =
        if basis.are_counts { ((3.0 / step) as usize, 0.0) } else { (KNOTS / 2, (low + high) / 2.0) };
    let common: Vec<f64> = (0..KNOTS).map(|knot| pinned + step * (knot as f64 - anchor as f64)).collect();
    let terms = Mat::from_fn(KNOTS, TERMS, |knot, term| basis.at(common[knot], term));
    let moves =
        product(terms.as_ref(), MatRef::from_column_major_slice(&shifts, TERMS, shifts.len() / TERMS));
    let mut own = Mat::zeros(KNOTS, moves.ncols());
    for batch in 0..moves.ncols() {
        // No stretch is squeezed or spread more than fourfold, so order is kept and no gap is invented.
        let mut climbed = vec![0.0];
        for knot in 1..KNOTS {
            let rise = step + moves[(knot, batch)] - moves[(knot - 1, batch)];
            climbed.push(climbed[knot - 1] + rise.clamp(step / 4.0, step * 4.0));
        }
        (0..KNOTS).for_each(|knot| {
            own[(knot, batch)] = climbed[knot] - climbed[anchor] + pinned + moves[(anchor, batch)]
        });
    }
    Ok(BatchMap { common, own })
}
