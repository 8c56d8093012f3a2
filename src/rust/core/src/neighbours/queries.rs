//! Shortlists of neighbours in single precision, for a tile of points at a time.

use pulp::Simd;

use super::Reach;
use super::tree::{BOX_AXES, Bounds, positive};
use crate::numeric::order::pair;
use crate::numeric::tile::{TILE, Tile, weighted_sums};

/// A possible neighbour. The high 32 bits are its squared distance and the low 32 are its point's number, so
/// sorting the integers sorts by distance.
pub type Candidate = u64;

#[inline(always)]
pub fn candidate(squared: f32, point: usize) -> Candidate {
    pair(positive(squared).to_bits(), point as u32)
}

#[inline(always)]
fn squared_of(candidate: Candidate) -> f32 {
    f32::from_bits((candidate >> 32) as u32)
}

/// The searches for the neighbours of one leaf's points, which run side by side in the lanes of a tile.
pub struct Queries<'a> {
    pub tiles: &'a [Tile],
    /// For each point `x`, the coordinates of `-2 x` and then a one. Its product with a point
    /// `y` of a leaf is `|y|² - 2 x·y`.
    rows: Vec<f32>,
    /// For each point, the squared distance beyond which no neighbour can lie. It is negative in unused lanes.
    pub limits: Tile,
    lists: &'a mut [Vec<Candidate>],
    /// How many candidates to keep, counting the point itself. `cut_at` is the length at which each list is next cut.
    kept: usize,
    cut_at: [usize; TILE],
}

impl<'a> Queries<'a> {
    /// Starts searches for the first `lists.len()` points of a leaf. Their coordinates were multiplied by `scale`.
    pub fn new(tiles: &'a [Tile], reach: Reach, scale: f64, lists: &'a mut [Vec<Candidate>]) -> Self {
        let (count, axes) = (lists.len(), &tiles[..tiles.len() - 1]);
        let row = |lane: usize| axes.iter().map(move |tile| -2.0 * tile.0[lane]).chain([1.0]);
        let kept = match reach {
            Reach::Nearest(k) | Reach::Distinct(k) => k + 1,
            Reach::Within(_) => usize::MAX,
        };
        lists.iter_mut().for_each(Vec::clear);
        let rows = (0..count).flat_map(row).collect();
        let mut queries = Self { tiles, rows, limits: Tile([-1.0; TILE]), lists, kept, cut_at: [kept; TILE] };
        for lane in 0..count {
            queries.limits.0[lane] = match reach {
                Reach::Within(radius) => {
                    queries.with_margin(lane, (radius * scale).powi(2) as f32).min(f32::MAX)
                }
                _ => f32::MAX,
            };
        }
        queries
    }

    /// Brings the lists and their limits up to date with all that has been compared.
    pub fn tighten(&mut self) {
        (0..self.lists.len()).for_each(|lane| self.cut(lane));
    }

    /// `squared` plus twice the most that rounding can move a squared distance of that size.
    fn with_margin(&self, lane: usize, squared: f32) -> f32 {
        let norms = self.tiles[self.tiles.len() - 1].0[lane].sqrt() * 2.0 + squared.sqrt();
        squared + (self.tiles.len() + 8) as f32 * f32::EPSILON * norms * norms + f32::MIN_POSITIVE
    }

    /// Cuts a list down to the nearest candidates, and any others that may be as near once rounding is allowed for.
    fn cut(&mut self, lane: usize) {
        if self.lists[lane].len() >= self.kept {
            let last = *self.lists[lane].select_nth_unstable(self.kept - 1).1;
            let limit = self.with_margin(lane, squared_of(last));
            let list = &mut self.lists[lane];
            let mut end = self.kept;
            for at in self.kept..list.len() {
                list[end] = list[at];
                end += usize::from(squared_of(list[at]) <= limit);
            }
            list.truncate(end);
            self.limits.0[lane] = limit;
            self.cut_at[lane] = end + (end / 2).max(16);
        }
    }

    /// A bit for each point whose limit reaches into the box.
    #[inline(always)]
    pub fn reaching(&self, bounds: &Bounds) -> u64 {
        let mut gaps = Tile::ZERO;
        for (axis, tile) in self.tiles[..self.tiles.len() - 1].iter().take(BOX_AXES).enumerate() {
            let (low, high) = (bounds.low[axis], bounds.high[axis]);
            gaps.update_with(tile, |sum, x| {
                let gap = positive(if low - x > x - high { low - x } else { x - high });
                sum + gap * gap
            });
        }
        gaps.update_with(&self.limits, |gap, limit| gap - limit);
        gaps.at_most(0.0)
    }

    #[inline(always)]
    pub fn compare<S: Simd>(&mut self, simd: S, mut active: u64, leaf: &[Tile], first_point: usize) {
        let width = leaf.len();
        let mut squared = [Tile::ZERO; 4];
        while active != 0 {
            // A last group of fewer than four repeats a lane, whose result is then not read.
            let count = active.count_ones().min(4) as usize;
            let mut lanes = [active.trailing_zeros() as usize; 4];
            for lane in &mut lanes[..count] {
                *lane = active.trailing_zeros() as usize;
                active &= active - 1;
            }
            let [a, b, c, d] = lanes;
            let (rows, norms) = (&self.rows, &self.tiles[width - 1].0);
            let rows = [&rows[a * width..], &rows[b * width..], &rows[c * width..], &rows[d * width..]];
            weighted_sums(simd, rows, [norms[a], norms[b], norms[c], norms[d]], leaf, &mut squared);

            for (&lane, squared) in lanes[..count].iter().zip(&squared) {
                let mut near = squared.at_most(self.limits.0[lane]);
                if near == 0 {
                    continue;
                }
                while near != 0 {
                    let other = near.trailing_zeros() as usize;
                    self.lists[lane].push(candidate(squared.0[other], first_point + other));
                    near &= near - 1;
                }
                if self.lists[lane].len() >= self.cut_at[lane] {
                    self.cut(lane);
                }
            }
        }
    }
}
