//! From an effect on a logarithm with an offset, to the log2 fold change that users read.

use std::f64::consts::LN_2;

/// Added to both sides of a fold change, in counts, so that something which one arm lacks has one.
const PRIOR_COUNT: f64 = 0.125;

/// A level `x` is fitted as `(mean + offset) / mean * log((x + offset) / (mean + offset))`.
#[derive(Clone, Copy)]
pub struct Ratio {
    pub mean: f64,
    pub offset: f64,
    /// Midway between the two sides of the contrast, and how far apart they are for an effect of one. If `span` is
    /// zero the contrast has no two sides, and the fitted scale is read as a logarithm.
    pub middle: f64,
    pub span: f64,
    /// What one count adds to a typical level.
    pub count: f64,
    /// The part of the effect that corrects for a factor, and so applies to the ratio itself.
    pub factor: f64,
}

pub struct FoldChange {
    pub estimate: f64,
    pub low: f64,
    pub high: f64,
    pub error: f64,
}

/// The level at a point of the fitted scale.
pub fn level_at(fitted: f64, mean: f64, offset: f64) -> f64 {
    (mean + offset) * (fitted * mean / (mean + offset)).exp() - offset
}

impl Ratio {
    fn log2(&self, effect: f64, prior: f64) -> f64 {
        if self.span == 0.0 {
            return effect / LN_2;
        }
        let side = |sign: f64| {
            level_at(self.middle + 0.5 * sign * (effect - self.factor) * self.span, self.mean, self.offset)
                .max(0.0)
                + prior * self.count
        };
        (side(1.0) / side(-1.0)).log2() / self.span + self.factor / LN_2
    }

    /// The interval reaches so many errors to each side on the fitted scale. Its far bound is infinite if that lets one
    /// side have nothing at all.
    pub fn read(&self, effect: f64, error: f64, reach: f64) -> FoldChange {
        let estimate = self.log2(effect, PRIOR_COUNT);
        let bound = |away: f64| {
            let (near, far) = (self.log2(effect + away, PRIOR_COUNT), self.log2(effect + away, 0.0));
            if far.is_nan() {
                near
            } else if away < 0.0 {
                near.min(far)
            } else {
                near.max(far)
            }
        };
        // The scale bends, so the error is carried over by its mean slope between no change and this one.
        let step = if effect.abs() > 0.01 * error { effect } else { 0.01 * error };
        let slope = (self.log2(step, PRIOR_COUNT) - self.log2(0.0, PRIOR_COUNT)) / step;
        FoldChange { estimate, low: bound(-reach * error), high: bound(reach * error), error: error * slope }
    }
}
