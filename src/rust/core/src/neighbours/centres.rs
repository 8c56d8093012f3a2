//! The centres of k-means, which divide space into regions. No result depends on the number of threads.

use pulp::Simd;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus, seq::SliceRandom};

use super::tree::pack;
use crate::numeric::order::{pair, sort_in_parallel, unpair};
use crate::numeric::tile::{TILE, Tile, weighted_sums, with_simd};
use crate::numeric::{runs, vectorised};
use crate::parallel::Parallel;
use crate::{Monitor, Result};

const CANDIDATES_PER_CENTRE: usize = 64;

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
        const STEPS: usize = 15;
        let (row, mut rng) = (row_of(points, dimensions), Xoshiro256PlusPlus::seed_from_u64(seed));
        let sample = draw(points.len() / dimensions, count * POINTS_PER_CENTRE, &mut rng);
        let candidates = &sample[..sample.len().min(count * CANDIDATES_PER_CENTRE)];
        spread_out(candidates, &row, count, 1, &mut rng, monitor)?.refined(&sample, &row, STEPS, monitor)
    }

    /// As `fit`, for when the clusters themselves are wanted, and not only regions of like size. Several starts
    /// take a few steps each, and the one that leaves the least variance is followed until it settles.
    pub fn fit_best(
        points: &[f32],
        dimensions: usize,
        count: usize,
        seed: u64,
        monitor: &Monitor,
    ) -> Result<Self> {
        const LEAST_SAMPLED: usize = 20_000;
        const STARTS: usize = 10;
        const FIRST_STEPS: usize = 4;
        const MOST_STEPS: usize = 100;
        let (row, mut rng) = (row_of(points, dimensions), Xoshiro256PlusPlus::seed_from_u64(seed));
        let most = LEAST_SAMPLED.max(count * CANDIDATES_PER_CENTRE);
        let sample = draw(points.len() / dimensions, most, &mut rng);
        // This is Arthur and Vassilvitskii's number of trials.
        let trials = 2 + (count as f64).ln() as usize;
        let start = |seed: u64| {
            let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
            let first = spread_out(&sample, &row, count, trials, &mut rng, monitor)?;
            let centres = first.refined(&sample, &row, FIRST_STEPS, monitor)?;
            let nearest = centres.nearest_to_each(&sample, &row, monitor)?.into_iter().zip(&sample);
            let squares = nearest.map(|(at, &point)| centres.squared_distance(at as usize, row(point)));
            monitor.advance(1);
            Ok((squares.map(f64::from).sum::<f64>(), centres))
        };
        monitor.expect(STARTS + 1);
        let starts: Vec<_> = rng.random::<[u64; STARTS]>().into_iter().par_try_map(start)?;
        let (_, best) = starts.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).expect("a start");
        best.refined(&sample, &row, MOST_STEPS, monitor)
    }

    /// The means of some `groups` of the points. None may be empty.
    pub fn of_groups(points: &[f32], dimensions: usize, groups: &[&[u32]]) -> Self {
        Self::means(groups, dimensions, &row_of(points, dimensions))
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

    /// Moves each centre to the mean of the members that are nearest to it, `steps` times or until none moves.
    pub(super) fn refined<'a>(
        mut self,
        members: &[u32],
        row: &(impl Fn(u32) -> &'a [f32] + Sync),
        steps: usize,
        monitor: &Monitor,
    ) -> Result<Self> {
        for _ in 0..steps {
            let (order, sizes) = self.divide(members, row, monitor)?;
            let moved = Self::means(&runs(&order, sizes), self.dimensions, row);
            if moved.rows == self.rows {
                break;
            }
            self = moved;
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

/// Up to `most` of the first `count` points, at random.
fn draw(count: usize, most: usize, rng: &mut Xoshiro256PlusPlus) -> Vec<u32> {
    (0..count as u32).collect::<Vec<_>>().partial_shuffle(rng, most).0.to_vec()
}

/// Chooses the first centres by k-means++ (Arthur and Vassilvitskii, 2007): each is drawn with a chance in
/// proportion to its squared distance from those already chosen. Of so many `trials`, the one is kept that
/// leaves the least of those distances.
fn spread_out<'a>(
    candidates: &[u32],
    row: &(impl Fn(u32) -> &'a [f32] + Sync),
    count: usize,
    trials: usize,
    rng: &mut Xoshiro256PlusPlus,
    monitor: &Monitor,
) -> Result<Centres> {
    let dimensions = row(candidates[0]).len();
    let leaves: Vec<Vec<Tile>> = candidates.chunks(TILE).par_map(|own| pack(own, dimensions, row));
    // Unused lanes have no gap, so they are never drawn.
    let mut gaps = vec![Tile::ZERO; leaves.len()];
    bytemuck::cast_slice_mut(&mut gaps)[..candidates.len()].fill(f32::INFINITY);
    let (mut chosen, mut drawn) = (Vec::new(), vec![candidates[0]]);
    // None is drawn when every candidate is at a centre already.
    while chosen.len() < count && !drawn.is_empty() {
        monitor.check()?;
        let narrowed =
            narrowed_gaps(&gaps, &leaves, &drawn.iter().map(|&point| row(point)).collect::<Vec<_>>());
        let totals = narrowed.iter().map(|gaps| gaps.iter().map(|tile| f64::from(tile.sum())).sum::<f64>());
        let (best, total) = totals.enumerate().min_by(|a, b| a.1.total_cmp(&b.1)).expect("a trial");
        chosen.push(drawn[best]);
        gaps.copy_from_slice(&narrowed[best]);
        let places = (0..trials).filter_map(|_| place_of(rng.random::<f64>() * total, &gaps));
        drawn = places.map(|place| candidates[place]).collect();
    }
    Ok(Centres::means(&chosen.chunks(1).collect::<Vec<_>>(), dimensions, row))
}

/// For each of some new `centres`, what would be left of the points' squared distances from their nearest.
fn narrowed_gaps(gaps: &[Tile], leaves: &[Vec<Tile>], centres: &[&[f32]]) -> Vec<Vec<Tile>> {
    let mut narrowed = vec![gaps.to_vec(); centres.len()];
    vectorised(
        #[inline(always)]
        || {
            for (at, leaf) in leaves.iter().enumerate() {
                for (gaps, centre) in narrowed.iter_mut().zip(centres) {
                    let mut squared = Tile::ZERO;
                    for (axis, own) in leaf.iter().zip(*centre) {
                        squared.update_with(axis, |sum, x| sum + (x - own) * (x - own));
                    }
                    gaps[at].update_with(&squared, |gap, new| if new < gap { new } else { gap });
                }
            }
        },
    );
    narrowed
}

/// The first place at which the running sum of the `gaps` passes `left`.
fn place_of(mut left: f64, gaps: &[Tile]) -> Option<usize> {
    let mut passes = |gap: f32| {
        let is_past = f64::from(gap) > left;
        left -= if is_past { 0.0 } else { f64::from(gap) };
        is_past
    };
    let tile = gaps.iter().position(|tile| passes(tile.sum()))?;
    // Rounding can leave a little over at the tile's end.
    let lanes = &gaps[tile].0;
    let lane = lanes.iter().position(|&gap| passes(gap)).or(lanes.iter().rposition(|&gap| gap > 0.0))?;
    Some(tile * TILE + lane)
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
    fn the_best_of_several_starts_finds_each_of_many_heaps_on_any_threads() {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
        let point = |at: usize| [at % 8, at % 64 / 8].map(|x| 4.0 * x as f32 + rng.random::<f32>() - 14.0);
        let points: Vec<f32> = (0..1281).flat_map(point).collect();
        let on = |threads: usize| {
            let (pool, monitor) = (rayon::ThreadPoolBuilder::new().num_threads(threads), Monitor::default());
            let assign = || Centres::fit_best(&points, 2, 64, 7, &monitor)?.assign(&points, &monitor);
            pool.build().unwrap().install(assign).unwrap()
        };
        let assigned = on(1);
        assert!((64..1281).all(|at| assigned[at] == assigned[at % 64]));
        assert!((0..64).all(|centre| assigned[..64].contains(&centre)));
        assert_eq!(on(3), assigned);
    }

    #[test]
    fn identical_points_share_one_centre() {
        assert_eq!(Centres::fit(&[2.0; 30], 3, 4, 1, &Monitor::default()).unwrap().count(), 1);
    }
}
