//! The shapes that gates are made of, and the axes that they are drawn on.

use crate::numeric::{curve::Curve, vectorised};

/// A weighted sum of a panel's markers, such as one compensated channel.
pub struct Sum<'a> {
    /// By marker.
    pub weights: &'a [f64],
    pub offset: f64,
}

/// A sum, or the ratio of two.
pub struct Axis<'a> {
    pub sum: Sum<'a>,
    pub over: Option<Sum<'a>>,
}

/// A position among the axes, and the scale on which a shape's edges are straight, unless that is linear.
type Scaled<'a> = (usize, Option<Curve<'a>>);

pub enum Region<'a> {
    /// Includes `low` and not `high`. A bound that is infinite leaves that side open.
    Range {
        axis: usize,
        low: f64,
        high: f64,
    },
    /// By the even-odd rule, with the edges included.
    Polygon {
        axes: Vec<Scaled<'a>>,
        x: &'a [f64],
        y: &'a [f64],
    },
    /// Where the quadratic form of `precision` about the centre is at most one.
    Ellipsoid {
        axes: Vec<Scaled<'a>>,
        centre: &'a [f64],
        precision: &'a [f64],
    },
    All(Vec<Region<'a>>),
    Any(Vec<Region<'a>>),
    Not(Box<Region<'a>>),
    /// An earlier gate.
    Gate(usize),
}

impl Region<'_> {
    /// Takes the events that lie outside the region out of `kept`. `values` are by axis, and `gates` by earlier gate.
    pub(super) fn narrow(&self, kept: &mut [bool], values: &[Vec<f64>], gates: &[Vec<bool>]) {
        let within = |region: &Self, kept: &[bool]| {
            let mut inside = kept.to_vec();
            region.narrow(&mut inside, values, gates);
            inside
        };
        match self {
            &Self::Range { axis, low, high } => {
                let is_open = high == f64::INFINITY;
                combine(kept, &values[axis], |kept, x| kept & (x >= low) & ((x < high) | is_open))
            }
            Self::Polygon { axes, x, y } => narrow_on_scales(kept, axes, values, |at| in_polygon(at, x, y)),
            Self::Ellipsoid { axes, centre, precision } => {
                narrow_on_scales(kept, axes, values, |at| in_ellipsoid(at, centre, precision))
            }
            Self::All(regions) => regions.iter().for_each(|region| region.narrow(kept, values, gates)),
            Self::Any(regions) => {
                let mut any = vec![false; kept.len()];
                regions.iter().for_each(|region| combine(&mut any, &within(region, kept), |a, b| a | b));
                kept.copy_from_slice(&any);
            }
            Self::Not(region) => combine(kept, &within(region, kept), |kept, inside| kept & !inside),
            &Self::Gate(gate) => combine(kept, &gates[gate], |kept, inside| kept & inside),
        }
    }
}

#[inline(always)]
fn combine<T: Copy>(flags: &mut [bool], others: &[T], with: impl Fn(bool, T) -> bool) {
    vectorised(
        #[inline(always)]
        || flags.iter_mut().zip(others).for_each(|(flag, &other)| *flag = with(*flag, other)),
    )
}

/// Only the events that are still kept are put on the scales, which is the costly step.
fn narrow_on_scales(
    kept: &mut [bool],
    axes: &[Scaled],
    values: &[Vec<f64>],
    test: impl Fn(&[Vec<f64>]) -> Vec<bool>,
) {
    let (mut events, mut count) = (vec![0; kept.len()], 0);
    for (event, &is_kept) in kept.iter().enumerate() {
        events[count] = event;
        count += usize::from(is_kept);
    }
    events.truncate(count);
    let place = |&(axis, scale): &Scaled| {
        let mut own: Vec<f64> = events.iter().map(|&event| values[axis][event]).collect();
        if let Some(curve) = scale {
            own.iter_mut().for_each(|x| *x = x.clamp(curve.from[0], curve.from[curve.from.len() - 1]));
            curve.apply(&mut own);
        }
        own
    };
    let inside = test(&axes.iter().map(place).collect::<Vec<_>>());
    events.iter().zip(inside).for_each(|(&event, inside)| kept[event] = inside);
}

fn in_polygon(points: &[Vec<f64>], x: &[f64], y: &[f64]) -> Vec<bool> {
    // The lowest bit says whether the edges to one side are odd in number, and the next whether the point is on one.
    let mut states = vec![0u64; points[0].len()];
    for from in 0..x.len() {
        let to = (from + 1) % x.len();
        let (x0, y0, x1, y1) = (x[from], y[from], x[to], y[to]);
        let (left, right, bottom, top) = (x0.min(x1), x0.max(x1), y0.min(y1), y0.max(y1));
        vectorised(
            #[inline(always)]
            || {
                for ((state, &x), &y) in states.iter_mut().zip(&points[0]).zip(&points[1]) {
                    let side = (x1 - x0) * (y - y0) - (y1 - y0) * (x - x0);
                    let crosses = ((y0 > y) != (y1 > y)) & (side * (y1 - y0) > 0.0);
                    let touches = (side == 0.0) & (x >= left) & (x <= right) & (y >= bottom) & (y <= top);
                    *state = (*state ^ u64::from(crosses)) | u64::from(touches) << 1;
                }
            },
        );
    }
    states.into_iter().map(|state| state != 0).collect()
}

fn in_ellipsoid(points: &[Vec<f64>], centre: &[f64], precision: &[f64]) -> Vec<bool> {
    let mut forms = vec![0.0; points[0].len()];
    for (at, &weight) in precision.iter().enumerate() {
        let (i, j) = (at / centre.len(), at % centre.len());
        for ((form, a), b) in forms.iter_mut().zip(&points[i]).zip(&points[j]) {
            *form += weight * (a - centre[i]) * (b - centre[j]);
        }
    }
    forms.into_iter().map(|form| form <= 1.0).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_polygon_holds_its_edges_and_not_its_notch() {
        let (x, y) = ([0.0, 4.0, 4.0, 2.0, 0.0], [0.0, 0.0, 4.0, 2.0, 4.0]);
        let points = [vec![1.0, 2.0, 4.0, 3.0, -1.0, 1.0, f64::NAN], vec![1.0, 3.0, 4.0, 3.0, 2.0, 2.0, 1.0]];
        assert_eq!(in_polygon(&points, &x, &y), [true, false, true, true, false, true, false]);
    }
}
