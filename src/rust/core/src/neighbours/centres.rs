//! The centres of k-means, which divide space into regions. No result depends on the number of threads.

use pulp::Simd;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus, seq::SliceRandom};

use super::tree::pack;
use crate::numeric::order::{pair, sort_in_parallel, unpair};
use crate::numeric::runs;
use crate::numeric::tile::{TILE, Tile, weighted_sums, with_simd};
use crate::parallel::Parallel;
use crate::{Monitor, Result};

pub struct Centres {
    dimensions: usize,
    /// For each centre `c`, the coordinates of `-2 c` and then a one, as in `Queries`.
    rows: Vec<f32>,
    norms: Vec<f32>,
}

impl Centres {
    /// Takes the coordinates of one centre after another. It uses no thread pool, so R's thread may call it.
    pub fn new(coordinates: &[f32], dimensions: usize) -> Self {
        let each = || coordinates.chunks_exact(dimensions);
        Self {
            dimensions,
            rows: each().flat_map(|centre| centre.iter().map(|x| -2.0 * x).chain([1.0])).collect(),
            norms: each().map(|centre| centre.iter().map(|x| x * x).sum()).collect(),
        }
    }

    /// Runs k-means on a random sample of `points`, which holds the finite coordinates of one point after
    /// another. There are fewer than `count` centres if some would have no points. Distances are in single
    /// precision, so the points should not lie far from the origin compared with their spread.
    pub fn fit(
        points: &[f32],
        dimensions: usize,
        count: usize,
        seed: u64,
        monitor: &Monitor,
    ) -> Result<Self> {
        const POINTS_PER_CENTRE: usize = 512;
        const CANDIDATES_PER_CENTRE: usize = 64;
        const STEPS: usize = 15;
        let (row, mut rng) = (row_of(points, dimensions), Xoshiro256PlusPlus::seed_from_u64(seed));
        let mut all: Vec<u32> = (0..(points.len() / dimensions) as u32).collect();
        let (sample, _) = all.partial_shuffle(&mut rng, count * POINTS_PER_CENTRE);
        let candidates = &sample[..sample.len().min(count * CANDIDATES_PER_CENTRE)];
        let first = spread_out(candidates, &row, count, &mut rng, monitor)?;
        Self::means(&first.chunks(1).collect::<Vec<_>>(), dimensions, &row)
            .refined(sample, &row, STEPS, monitor)
    }

    /// The number of the nearest centre to each of `points`, which lie one after another.
    pub fn assign(&self, points: &[f32], monitor: &Monitor) -> Result<Vec<u32>> {
        let all: Vec<u32> = (0..(points.len() / self.dimensions) as u32).collect();
        self.nearest_to_each(&all, &row_of(points, self.dimensions), monitor)
    }

    /// The number of the nearest centre to each point of a block, which has a tile per dimension.
    pub fn nearest(&self, block: &[Tile]) -> [u32; TILE] {
        nearest_centres(self, block)
    }

    /// The coordinates of one centre after another.
    pub fn coordinates(&self) -> Vec<f32> {
        (0..self.count()).flat_map(|centre| self.doubled(centre)).map(|doubled| doubled / -2.0).collect()
    }

    /// Moves each centre to the mean of the members that are nearest to it, `steps` times.
    pub(super) fn refined<'a>(
        mut self,
        members: &[u32],
        row: &(impl Fn(u32) -> &'a [f32] + Sync),
        steps: usize,
        monitor: &Monitor,
    ) -> Result<Self> {
        for _ in 0..steps {
            let (order, sizes) = self.divide(members, row, monitor)?;
            self = Self::means(&runs(&order, sizes), self.dimensions, row);
        }
        Ok(self)
    }

    pub(super) fn means<'a>(
        groups: &[&[u32]],
        dimensions: usize,
        row: &(impl Fn(u32) -> &'a [f32] + Sync),
    ) -> Self {
        let mut rows = vec![0.0; groups.len() * (dimensions + 1)];
        let mean = |(out, members): (&mut [f32], &&[u32])| {
            let scale = -2.0 / members.len() as f32;
            for &point in *members {
                out.iter_mut().zip(row(point)).for_each(|(sum, value)| *sum += scale * value);
            }
            let norm = out.iter().map(|value| value * value).sum::<f32>() / 4.0;
            out[dimensions] = 1.0;
            norm
        };
        let norms = rows.chunks_mut(dimensions + 1).zip(groups).par_map(mean);
        Self { dimensions, rows, norms }
    }

    pub fn count(&self) -> usize {
        self.norms.len()
    }

    #[inline(always)]
    fn doubled(&self, centre: usize) -> &[f32] {
        &self.rows[centre * (self.dimensions + 1)..][..self.dimensions]
    }

    /// Four times the squared distance between two centres.
    #[inline(always)]
    pub fn squared_offset(&self, a: usize, b: usize) -> f32 {
        self.doubled(a).iter().zip(self.doubled(b)).map(|(a, b)| (a - b) * (a - b)).sum()
    }

    pub fn squared_distance(&self, centre: usize, row: &[f32]) -> f32 {
        self.doubled(centre).iter().zip(row).map(|(doubled, x)| (x + doubled / 2.0).powi(2)).sum()
    }

    /// The squared distances of a leaf's points from up to four centres. A leaf's last tile holds its points'
    /// squared lengths. If that tile is left off, each distance is too small by its point's squared length.
    #[inline(always)]
    pub fn distances<S: Simd>(&self, simd: S, centres: &[u32], leaf: &[Tile], out: &mut [Tile; 4]) {
        let at: [usize; 4] = std::array::from_fn(|i| centres[i.min(centres.len() - 1)] as usize);
        let rows = at.map(|centre| &self.rows[centre * (self.dimensions + 1)..]);
        weighted_sums(simd, rows, at.map(|centre| self.norms[centre]), leaf, out);
    }

    /// Sorts `members` by their nearest centre. Also returns the number of members of each centre that has any.
    pub(super) fn divide<'a>(
        &self,
        members: &[u32],
        row: &(impl Fn(u32) -> &'a [f32] + Sync),
        monitor: &Monitor,
    ) -> Result<(Vec<u32>, Vec<usize>)> {
        let nearest = self.nearest_to_each(members, row, monitor)?;
        let mut keyed: Vec<u64> =
            nearest.into_iter().zip(members).map(|(centre, &point)| pair(centre, point)).collect();
        sort_in_parallel(&mut keyed);
        let sizes = keyed.chunk_by(|&a, &b| unpair(a).0 == unpair(b).0).map(<[_]>::len).collect();
        Ok((keyed.into_iter().map(|key| unpair(key).1 as u32).collect(), sizes))
    }

    fn nearest_to_each<'a>(
        &self,
        members: &[u32],
        row: &(impl Fn(u32) -> &'a [f32] + Sync),
        monitor: &Monitor,
    ) -> Result<Vec<u32>> {
        let mut nearest = vec![0; members.len()];
        nearest.chunks_mut(TILE).zip(members.chunks(TILE)).par_try_for_each(|(out, members)| {
            out.copy_from_slice(&self.nearest(&pack(members, self.dimensions, row))[..members.len()]);
            monitor.check()
        })?;
        Ok(nearest)
    }
}

fn row_of<'a>(points: &'a [f32], dimensions: usize) -> impl Fn(u32) -> &'a [f32] + Sync {
    move |point| &points[point as usize * dimensions..][..dimensions]
}

/// Chooses the first centres by k-means++ (Arthur and Vassilvitskii, 2007): each is drawn with a
/// chance in proportion to its squared distance from those already chosen.
fn spread_out<'a>(
    candidates: &[u32],
    row: &(impl Fn(u32) -> &'a [f32] + Sync),
    count: usize,
    rng: &mut Xoshiro256PlusPlus,
    monitor: &Monitor,
) -> Result<Vec<u32>> {
    let (mut chosen, mut gaps) = (vec![candidates[0]], vec![f32::INFINITY; candidates.len()]);
    while chosen.len() < count {
        monitor.check()?;
        let last = row(chosen[chosen.len() - 1]);
        gaps.chunks_mut(4096).zip(candidates.chunks(4096)).par_for_each(|(gaps, points)| {
            for (gap, &point) in gaps.iter_mut().zip(points) {
                *gap = gap.min(row(point).iter().zip(last).map(|(a, b)| (a - b) * (a - b)).sum());
            }
        });
        let mut left = rng.random::<f64>() * gaps.iter().map(|&gap| f64::from(gap)).sum::<f64>();
        let drawn = gaps.iter().position(|&gap| {
            left -= f64::from(gap);
            left < 0.0
        });
        // None is drawn when every candidate is at a centre already.
        let Some(drawn) = drawn else { break };
        chosen.push(candidates[drawn]);
    }
    Ok(chosen)
}

with_simd! {
    fn nearest_centres<'a>(simd, centres: &'a Centres, leaf: &'a [Tile]) -> [u32; TILE] {
        let (mut nearest, mut least, mut squared) = ([0; TILE], Tile([f32::INFINITY; TILE]), [Tile::ZERO; 4]);
        let last = centres.count() as u32 - 1;
        for first in (0..=last).step_by(4) {
            let four = [0, 1, 2, 3].map(|step| last.min(first + step));
            centres.distances(simd, &four, leaf, &mut squared);
            for (&centre, squared) in four.iter().zip(&squared) {
                for (lane, nearest) in nearest.iter_mut().enumerate() {
                    *nearest = if squared.0[lane] < least.0[lane] { centre } else { *nearest };
                }
                least.update_with(squared, |least, squared| if squared < least { squared } else { least });
            }
        }
        nearest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn separate_heaps_each_get_a_centre_and_points_get_the_nearest() {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
        let point =
            |at: usize| [(at % 3) as f32 * 50.0, (at % 2) as f32 * 50.0].map(|x| x + rng.random::<f32>());
        let points: Vec<f32> = (0..6001).flat_map(point).collect();
        let monitor = Monitor::default();
        let assigned = Centres::fit(&points, 2, 6, 7, &monitor).unwrap().assign(&points, &monitor).unwrap();
        assert!((6..6001).all(|at| assigned[at] == assigned[at % 6]));
        assert!((0..6).all(|centre| assigned[..6].contains(&centre)));

        let centres = Centres::new(&Centres::fit(&points, 2, 13, 7, &monitor).unwrap().coordinates(), 2);
        for (row, found) in points.chunks(2).zip(centres.assign(&points, &monitor).unwrap()) {
            let least = (0..13).map(|centre| centres.squared_distance(centre, row)).fold(f32::MAX, f32::min);
            assert!(centres.squared_distance(found as usize, row) < least + 0.01);
        }
    }

    #[test]
    fn identical_points_share_one_centre() {
        assert_eq!(Centres::fit(&[2.0; 30], 3, 4, 1, &Monitor::default()).unwrap().count(), 1);
    }
}
