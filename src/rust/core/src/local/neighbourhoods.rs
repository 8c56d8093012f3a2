//! Places neighbourhoods among the cells, and counts each unit's cells in them.

use faer::Mat;

use crate::neighbours::{Centres, Space};
use crate::numeric::vectorised;
use crate::parallel::Parallel;
use crate::{Monitor, Result};

pub struct Neighbourhoods {
    pub centres: usize,
    /// The first coordinate of every centre, then the second, and so on.
    pub coordinates: Vec<f32>,
    /// The squared radius of each neighbourhood.
    pub squared_radii: Vec<f32>,
}

impl Neighbourhoods {
    /// Places at most `count` centres by k-means. Each gets a neighbourhood for each of `shares`, which must
    /// be increasing, with a radius that takes in that share of the cells.
    pub fn new(space: &Space, count: usize, shares: &[f64], seed: u64, monitor: &Monitor) -> Result<Self> {
        let by_centre = Centres::fit(&space.rows, space.dimensions, count, seed, monitor)?.coordinates();
        let centres = by_centre.len() / space.dimensions;
        let coordinate = |at: usize| by_centre[at % centres * space.dimensions + at / centres];
        let coordinates = (0..by_centre.len()).map(coordinate).collect();
        let mut found = Self { centres, coordinates, squared_radii: Vec::new() };

        let sample = space.sample();
        let mut distances = vec![0.0; sample.len() * centres];
        distances
            .chunks_mut(centres)
            .zip(&sample)
            .par_for_each(|(out, &cell)| found.distances(space, cell, out));
        let radii_of = |centre: usize| {
            // Floats that are not negative sort in the same order as their bits do.
            let mut own: Vec<u32> =
                distances[centre..].iter().step_by(centres).map(|own| own.to_bits()).collect();
            let mut radii = vec![0.0; shares.len()];
            for (radius, share) in radii.iter_mut().zip(shares).rev() {
                let held = ((share * sample.len() as f64).ceil() as usize).clamp(1, own.len());
                *radius = f32::from_bits(*own.select_nth_unstable(held - 1).1);
                own.truncate(held);
            }
            radii
        };
        let radii: Vec<Vec<f32>> = (0..centres).par_map(radii_of);
        found.squared_radii =
            (0..centres * shares.len()).map(|at| radii[at % centres][at / centres]).collect();
        monitor.check().map(|()| found)
    }

    /// The number of neighbourhoods that are tested, which is all but the largest of each centre.
    pub fn tested(&self) -> usize {
        self.squared_radii.len() - self.centres
    }

    /// Writes a cell's squared distance from each centre.
    pub(super) fn distances(&self, space: &Space, cell: usize, out: &mut [f32]) {
        let row = &space.rows[cell * space.dimensions..][..space.dimensions];
        vectorised(
            #[inline(always)]
            || {
                out.fill(0.0);
                for (value, centres) in row.iter().zip(self.coordinates.chunks_exact(self.centres)) {
                    out.iter_mut()
                        .zip(centres)
                        .for_each(|(sum, centre)| *sum += (value - centre) * (value - centre));
                }
            },
        );
    }

    /// The tested neighbourhoods that hold a cell with these squared `distances`.
    pub(super) fn holding(&self, distances: &[f32]) -> Vec<u32> {
        let widest = &self.squared_radii[self.tested() - self.centres..];
        let mut found = Vec::with_capacity(self.centres / 4);
        for centre in (0..self.centres).filter(|&centre| distances[centre] <= widest[centre]) {
            let sizes = (centre..self.tested()).step_by(self.centres);
            found.extend(sizes.filter(|&at| distances[centre] <= self.squared_radii[at]).map(|at| at as u32));
        }
        found
    }

    /// Counts each unit's cells in each neighbourhood. The result is units × neighbourhoods.
    pub fn count(&self, space: &Space, units: &[Vec<usize>], monitor: &Monitor) -> Result<Mat<f64>> {
        let of_unit = |cells: &Vec<usize>| {
            let (mut counts, mut distances) =
                (vec![0_u32; self.squared_radii.len()], vec![0.0; self.centres]);
            for &cell in cells {
                monitor.check()?;
                self.distances(space, cell, &mut distances);
                for (counts, radii) in
                    counts.chunks_mut(self.centres).zip(self.squared_radii.chunks(self.centres))
                {
                    let is_inside = distances.iter().zip(radii).map(|(distance, radius)| distance <= radius);
                    counts
                        .iter_mut()
                        .zip(is_inside)
                        .for_each(|(count, is_inside)| *count += u32::from(is_inside));
                }
            }
            Ok(counts)
        };
        let counts: Vec<Vec<u32>> = units.iter().par_try_map(of_unit)?;
        Ok(Mat::from_fn(units.len(), self.squared_radii.len(), |unit, at| f64::from(counts[unit][at])))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbourhoods_hold_their_shares_and_counts_agree_with_membership() {
        let points = Mat::from_fn(1000, 3, |i, j| 1e6 + ((i * (j + 2)) as f64).powf(1.1).sin());
        let (cells, monitor) = ((0..1000).collect::<Vec<_>>(), Monitor::default());
        let space = Space::new(points.as_ref(), &cells).unwrap();
        let found = Neighbourhoods::new(&space, 20, &[0.05, 0.2, 0.5], 1, &monitor).unwrap();
        let counts = found.count(&space, &[cells[..400].to_vec(), cells[400..].to_vec()], &monitor).unwrap();
        assert!((0..60).all(|at| counts[(0, at)] + counts[(1, at)] == [50.0, 200.0, 500.0][at / 20]));

        let (mut held, mut distances) = ([0.0; 40], [0.0; 20]);
        for cell in 0..400 {
            found.distances(&space, cell, &mut distances);
            found.holding(&distances).into_iter().for_each(|at| held[at as usize] += 1.0);
        }
        assert!((0..40).all(|at| held[at] == counts[(0, at)]));
    }
}
