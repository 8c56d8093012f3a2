//! Shares strength between genes: each parameter becomes a smooth function of abundance.
//!
//! Abundance is the log10 of a gene's geometric mean count.

use statrs::statistics::{Data, OrderStatistics, Statistics};

use super::GeneModel;
use crate::numeric::order;

const FITTED_GENES: usize = 2000;
/// Fits further than this many robust standard deviations from their neighbours are ignored.
const OUTLIER: f64 = 10.0;
const CURVE_POINTS: usize = 256;

/// At most `FITTED_GENES` genes that cover the range of abundance evenly, least abundant first.
pub(super) fn representative_genes(abundance: &[Option<f64>]) -> Vec<usize> {
    let seen = abundance.iter().enumerate();
    let mut genes: Vec<(f64, usize)> = seen.filter_map(|(gene, x)| Some(((*x)?, gene))).collect();
    order::sort_keyed(&mut genes);
    let Some(&(highest, _)) = genes.last().filter(|_| genes.len() > FITTED_GENES) else {
        return genes.into_iter().map(|(_, gene)| gene).collect();
    };
    // From the top, where genes are scarce, take each gene that is a fair share of the remaining
    // range below the last. Once the genes left are all needed, take them all.
    let lowest = genes[0].0;
    let (mut chosen, mut next) = (Vec::new(), highest);
    for (left, &(x, gene)) in genes.iter().enumerate().rev() {
        let wanted = FITTED_GENES - chosen.len();
        if wanted > 0 && (x <= next || left < wanted) {
            chosen.push(gene);
            next = x - (x - lowest) / wanted as f64;
        }
    }
    chosen.reverse();
    chosen
}

/// The model of every seen gene, from the fits of the `chosen` ones.
pub(super) fn smooth(
    abundance: &[Option<f64>],
    chosen: &[usize],
    fitted: &[GeneModel],
) -> Vec<Option<GeneModel>> {
    let x: Vec<f64> = chosen.iter().filter_map(|&gene| abundance[gene]).collect();
    // Theta runs off to infinity for Poisson-like genes; the factor by which it inflates the
    // variance does not, so that is what is averaged.
    let parameters: Vec<[f64; 3]> = (fitted.iter().zip(&x))
        .map(|(fit, x)| [fit.intercept, fit.slope, (10f64.powf(*x) / fit.theta).ln_1p()])
        .collect();
    let width = bandwidth(&x);
    let points = without_outliers(x.into_iter().zip(parameters).collect(), width);

    let (low, high) = (points[0].0, points[points.len() - 1].0);
    let step = ((high - low) / (CURVE_POINTS - 1) as f64).max(f64::MIN_POSITIVE);
    let curve: Vec<[f64; 3]> =
        (0..=CURVE_POINTS).map(|at| kernel_average(&points, low + step * at as f64, width)).collect();
    let model = |x: f64| {
        let position = (x.clamp(low, high) - low) / step;
        let (at, share) = (position as usize, position.fract());
        let [intercept, slope, inflation] =
            [0, 1, 2].map(|k| (1.0 - share) * curve[at][k] + share * curve[at + 1][k]);
        GeneModel { intercept, slope, theta: 10f64.powf(x) / inflation.exp_m1() }
    };
    abundance.iter().map(|x| x.map(model)).collect()
}

/// Two thirds of Silverman's rule, which oversmooths a distribution with edges.
fn bandwidth(x: &[f64]) -> f64 {
    let spread = x.std_dev().min(Data::new(x.to_vec()).interquartile_range() / 1.34);
    (0.6 * spread * (x.len() as f64).powf(-0.2)).max(1e-3)
}

type Point = (f64, [f64; 3]);

/// `points` ascend in abundance. Each bin keeps at least its less extreme half.
fn without_outliers(points: Vec<Point>, bandwidth: f64) -> Vec<Point> {
    let low = points[0].0;
    let bin = |point: &Point| ((point.0 - low) / (2.0 * bandwidth)) as usize;
    let mut kept = Vec::with_capacity(points.len());
    for neighbours in points.chunk_by(|a, b| bin(a) == bin(b)) {
        let median =
            |f: &dyn Fn(&Point) -> f64| order::median(&mut neighbours.iter().map(f).collect::<Vec<_>>());
        let centre = [0, 1, 2].map(|k| median(&|point| point.1[k]));
        let spread = [0, 1, 2].map(|k| 1.4826 * median(&|point| (point.1[k] - centre[k]).abs()));
        kept.extend(neighbours.iter().filter(|(_, values)| {
            (0..3).all(|k| (values[k] - centre[k]).abs() <= OUTLIER * spread[k].max(1e-3))
        }));
    }
    if kept.is_empty() { points } else { kept }
}

fn kernel_average(points: &[Point], at: f64, bandwidth: f64) -> [f64; 3] {
    let distance = |point: &Point| ((point.0 - at) / bandwidth).powi(2);
    // Relative to the nearest point, so that a wide gap does not underflow to 0 / 0.
    let nearest = points.iter().map(distance).fold(f64::INFINITY, f64::min);
    let (mut sums, mut total) = ([0.0; 3], 0.0);
    for point in points.iter().filter(|point| distance(point) < nearest + 36.0) {
        let weight = (0.5 * (nearest - distance(point))).exp();
        total += weight;
        sums = [0, 1, 2].map(|k| sums[k] + weight * point.1[k]);
    }
    sums.map(|sum| sum / total)
}
