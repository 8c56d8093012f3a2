//! A function that is given by a table of points.

/// Straight between its points, and beyond them along its first and last stretch.
#[derive(Clone, Copy)]
pub struct Curve<'a> {
    /// At least two values, which rise strictly.
    pub from: &'a [f64],
    pub to: &'a [f64],
}

impl Curve<'_> {
    #[inline(always)]
    pub fn at(&self, x: f64) -> f64 {
        let left = self.from[1..self.from.len() - 1].partition_point(|&knot| knot <= x);
        let slope = (self.to[left + 1] - self.to[left]) / (self.from[left + 1] - self.from[left]);
        self.to[left] + slope * (x - self.from[left])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_passes_through_its_points_and_goes_on_straight() {
        let curve = Curve { from: &[0.0, 1.0, 3.0], to: &[0.0, 2.0, 3.0] };
        assert_eq!([-1.0, 0.0, 1.0, 2.0, 5.0].map(|x| curve.at(x)), [-2.0, 0.0, 2.0, 2.5, 4.0]);
        assert!(curve.at(f64::NAN).is_nan());
    }
}
