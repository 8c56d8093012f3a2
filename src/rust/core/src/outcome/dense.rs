//! Many weak features. Ridge regressions, on all blocks together and on each alone, are averaged by how well they
//! predict a replicate that is left out, which has a closed form.

use faer::Mat;

use super::Split;
use crate::numeric::dense::{Cholesky, add_scaled, dot, outer, product, select_rows, times_vector};
use crate::{Monitor, Result};

const PENALTIES: [f64; 7] = [0.0316, 0.1, 0.316, 1.0, 3.16, 10.0, 31.6];
/// Added to every kernel, so that the mean is fitted afresh without each replicate.
const FREE_MEAN: f64 = 100.0;

/// Adds the fit of the outcomes `left` to the held-out `scores`. Returns the first outcome's weights.
pub(super) fn fit(
    split: &Split,
    left: &Mat<f64>,
    scores: &mut Mat<f64>,
    monitor: &Monitor,
) -> Result<Vec<f64>> {
    let (learned, outcomes, blocks) = (left.nrows(), left.ncols(), split.blocks.len());
    let kernels: Vec<Mat<f64>> =
        split.blocks.iter().map(|own| outer(split.features.get(.., own.clone()))).collect();
    let alone = (0..blocks).filter(|_| blocks > 1).map(|block| block..block + 1);
    let (mut fitted, mut duals) = (Mat::zeros(scores.nrows(), outcomes), Mat::zeros(learned, blocks));
    // By outcome, the logarithm of the evidence for all the fits so far.
    let mut evidence = vec![f64::NEG_INFINITY; outcomes];
    for mix in std::iter::once(0..blocks).chain(alone) {
        let part = |block: usize| 1.0 / (mix.len() * split.blocks[block].len()) as f64;
        let entry = |row, at| mix.clone().map(|block| part(block) * kernels[block][(row, at)]).sum::<f64>();
        let kernel = Mat::from_fn(split.features.nrows(), learned, entry);
        for penalty in PENALTIES {
            monitor.check()?;
            let entry = |row, at| kernel[(row, at)] + FREE_MEAN + penalty * f64::from(row == at);
            let factor = Cholesky::new(Mat::from_fn(learned, learned, entry).as_ref())?;
            let inverse = factor.solve(Mat::identity(learned, learned));
            let held_out = product(kernel.get(learned.., ..), inverse.as_ref());
            let own = product(held_out.as_ref(), left.as_ref());
            let errors = product(without_own_replicate(split, &inverse)?.as_ref(), left.as_ref());
            for (at, total) in evidence.iter_mut().enumerate() {
                let squares = dot(errors.col_as_slice(at), errors.col_as_slice(at)).max(1e-300);
                // The mix of all blocks has half of the prior.
                let log = (mix.len() as f64).ln() - 0.5 * split.replicates.len() as f64 * squares.ln();
                *total = total.max(log) + (-(*total - log).abs()).exp().ln_1p();
                let share = (log - *total).exp();
                let pairs = fitted.col_as_slice_mut(at).iter_mut().zip(own.col_as_slice(at));
                pairs.for_each(|(mean, own): (&mut f64, _)| *mean += share * (own - *mean));
                if at == 0 {
                    let dual = times_vector(inverse.as_ref(), left.col_as_slice(0));
                    for block in 0..blocks {
                        let mean = duals.col_as_slice_mut(block);
                        mean.iter_mut().for_each(|value| *value *= 1.0 - share);
                        add_scaled(mean, share * part(block) * f64::from(mix.contains(&block)), &dual);
                    }
                }
            }
        }
    }
    (0..outcomes).for_each(|at| add_scaled(scores.col_as_slice_mut(at), 1.0, fitted.col_as_slice(at)));
    let of_block = |block: usize| {
        let features = split.features.get(..learned, split.blocks[block].clone());
        times_vector(features.transpose(), duals.col_as_slice(block))
    };
    Ok((0..blocks).flat_map(of_block).collect())
}

/// Takes an outcome to each sample's error under the fit that lacks its replicate.
fn without_own_replicate(split: &Split, inverse: &Mat<f64>) -> Result<Mat<f64>> {
    let mut errors =
        Mat::from_fn(inverse.nrows(), inverse.ncols(), |row, at| inverse[(row, at)] / inverse[(row, row)]);
    for rows in split.replicates.iter().filter(|rows| rows.len() > 1) {
        let among = Mat::from_fn(rows.len(), rows.len(), |i, j| inverse[(rows[i], rows[j])]);
        let own = Cholesky::new(among.as_ref())?.solve(select_rows(inverse.as_ref(), rows));
        for at in 0..own.ncols() {
            rows.iter().zip(own.col_as_slice(at)).for_each(|(&row, &value)| errors[(row, at)] = value);
        }
    }
    Ok(errors)
}
