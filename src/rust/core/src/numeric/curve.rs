//! A function that is given by a table of points.

use std::hint::select_unpredictable;

/// Straight between its points, and beyond them along its first and last stretch.
#[derive(Clone, Copy)]
pub struct Curve<'a> {
    /// At least two values, which rise strictly.
    pub from: &'a [f64],
    pub to: &'a [f64],
}

impl Curve<'_> {
    pub fn at(&self, x: f64) -> f64 {
        let mut values = [x];
        self.apply(&mut values);
        values[0]
    }

    /// Each step of a binary search waits for the last. So several values are sought side by side.
    #[inline(always)]
    pub fn apply(&self, values: &mut [f64]) {
        for values in values.chunks_mut(16) {
            let (mut lefts, mut stretches) = ([0; 16], self.from.len() - 1);
            while stretches > 1 {
                let half = stretches / 2;
                for (left, &x) in lefts.iter_mut().zip(&*values) {
                    *left = select_unpredictable(self.from[*left + half] <= x, *left + half, *left);
                }
                stretches -= half;
            }
            for (x, left) in values.iter_mut().zip(lefts) {
                let slope = (self.to[left + 1] - self.to[left]) / (self.from[left + 1] - self.from[left]);
                *x = self.to[left] + slope * (*x - self.from[left]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_passes_through_its_points_and_goes_on_straight() {
        let curve = Curve { from: &[0.0, 1.0, 3.0], to: &[0.0, 2.0, 3.0] };
        assert_eq!([-1.0, 0.0, 1.0, 2.0, 5.0].map(|x| curve.at(x)), [-2.0, 0.0, 2.0, 2.5, 4.0]);
        let squares: Vec<f64> = (0..23).map(|at| f64::from(at * at)).collect();
        let roots: Vec<f64> = (0..23).map(f64::from).collect();
        let mut values: Vec<f64> = squares.windows(2).map(|pair| (pair[0] + pair[1]) / 2.0).collect();
        Curve { from: &squares, to: &roots }.apply(&mut values);
        assert!(values.iter().zip(roots).all(|(found, root)| (found - root - 0.5).abs() < 1e-12));
        assert!(curve.at(f64::NAN).is_nan());
    }
}
