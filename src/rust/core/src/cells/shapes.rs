//! The spread of each marker's stored values, from which its transformation is chosen.

use super::Panel;
use crate::numeric::order::quantile;
use crate::parallel::Parallel;
use crate::{Monitor, Result};

/// A summary of a marker's finite values. A marker that has none is taken to be zero.
pub struct Shape {
    /// The 5th, 50th, 90th and 99.9th percentiles.
    pub quantiles: [f64; 4],
    /// How far below zero the negative values reach, or zero if too few of them show it.
    pub noise: f64,
    pub is_whole: bool,
}

pub fn marker_shapes(panel: &Panel, monitor: &Monitor) -> Result<Vec<Shape>> {
    let rows = panel.exact_rows(monitor)?;
    let column = |marker: usize| rows.iter().skip(marker).step_by(panel.width()).copied();
    Ok((0..panel.width()).par_map(|marker| shape(column(marker).filter(|value| value.is_finite()).collect())))
}

fn shape(mut values: Vec<f64>) -> Shape {
    values.resize(values.len().max(1), 0.0);
    let count = values.len() as f64;
    let mut negative: Vec<f64> = values.iter().copied().filter(|&value| value < 0.0).collect();
    let is_noisy = negative.len() as f64 >= (0.02 * count).max(10.0);
    Shape {
        quantiles: [0.05, 0.5, 0.9, 0.999].map(|share| quantile(&mut values, share, |value| value)),
        noise: if is_noisy { -quantile(&mut negative, 0.05, |value| value) } else { 0.0 },
        is_whole: values.iter().all(|value| value.fract() == 0.0),
    }
}
