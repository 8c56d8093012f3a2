//! How much of the variance between samples some further terms explain, such as a batch.

use faer::{Mat, MatRef};

use super::{Design, Regression};
use crate::Result;
use crate::linear::Factor;
use crate::numeric::dense::{
    centre_columns, independent_columns, outer, select_columns, side_by_side, squared_norm,
};
use crate::numeric::tails::f_tail;

/// Both are `None` if the added terms only repeat the given ones, or if the values do not vary.
pub struct Added {
    pub share: Option<f64>,
    pub p: Option<f64>,
}

/// All matrices have a row for each sample, and `given` has the intercept. The test counts replicates: it compares
/// their means if the added terms are constant within them, and otherwise each replicate's own samples.
pub fn added_variance(
    values: MatRef<f64>,
    given: MatRef<f64>,
    added: MatRef<f64>,
    replicate: &Factor,
) -> Result<Added> {
    let mut centred = values.to_owned();
    centre_columns(&mut centred);
    let total = squared_norm(centred.as_ref());
    let of_samples = Gain::new(values, given, added)?;
    if of_samples.gained == 0 || total <= 1e-24 * squared_norm(values) {
        return Ok(Added { share: None, p: None });
    }
    let share = Some(of_samples.gain / total);
    if replicate.levels == values.nrows() {
        return Ok(Added { share, p: of_samples.p_value(0, total) });
    }
    let [values, given, added] = [values, given, added].map(|columns| {
        let (means, mut deviations) = replicate.split(columns);
        for (mut left, whole) in deviations.col_iter_mut().zip(columns.col_iter()) {
            if left.squared_norm_l2() <= 1e-20 * whole.squared_norm_l2() {
                left.fill(0.0);
            }
        }
        [means, deviations]
    });
    let part = usize::from(squared_norm(added[1].as_ref()) > 0.0);
    let of_rows = Gain::new(values[part].as_ref(), given[part].as_ref(), added[part].as_ref())?;
    Ok(Added { share, p: of_rows.p_value(part * replicate.levels, total) })
}

struct Gain {
    /// The residuals before the terms are added, and how much of their sum of squares those take.
    before: Mat<f64>,
    gain: f64,
    gained: usize,
    rank: usize,
}

impl Gain {
    fn new(values: MatRef<f64>, given: MatRef<f64>, added: MatRef<f64>) -> Result<Self> {
        let fit = |design: MatRef<f64>| -> Result<_> {
            let kept = independent_columns(design);
            let (mut residuals, ones) = (values.transpose().to_owned(), vec![1.0; design.nrows()]);
            let design = Design::new(select_columns(design, &kept).as_ref());
            Regression::new(&design, &ones)?.keep_residuals(&mut residuals, &ones);
            Ok((residuals, kept.len()))
        };
        let ((before, given_rank), (after, rank)) = (fit(given)?, fit(side_by_side(given, added).as_ref())?);
        let gain = (squared_norm(before.as_ref()) - squared_norm(after.as_ref())).max(0.0);
        Ok(Self { before, gain, gained: rank - given_rank, rank })
    }

    /// An F test with Box's correction, by which correlated columns count as fewer independent ones.
    fn p_value(&self, absorbed: usize, total: f64) -> Option<f64> {
        let (before, left) = (self.before.transpose(), squared_norm(self.before.as_ref()));
        let spare = before.nrows().checked_sub(self.rank + absorbed)? as f64;
        (spare > 0.0 && self.gained > 0 && left > 1e-12 * total).then(|| {
            let products = outer(if before.nrows() < before.ncols() { before } else { before.transpose() });
            let (dimensions, gained) = (left * left / squared_norm(products.as_ref()), self.gained as f64);
            let ratio = self.gain / gained / ((left - self.gain) / spare);
            if ratio.is_finite() { f_tail(ratio, gained * dimensions, spare * dimensions) } else { 0.0 }
        })
    }
}
