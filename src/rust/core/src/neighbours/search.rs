//! An exact search for nearest neighbours. Candidates are listed in single precision, with a margin for its
//! rounding. Any that this leaves in doubt are then compared in double precision.

use super::Points;
use super::queries::{Candidate, Queries};
use super::tree::Tree;
use crate::numeric::order::sort_keyed;
use crate::numeric::tile::{TILE, with_simd};
use crate::parallel::Parallel;
use crate::{Monitor, Result};

/// Which cells count as a point's neighbours.
#[derive(Clone, Copy)]
pub enum Reach {
    /// This many other cells. Those tied for the last places share them equally.
    Nearest(usize),
    /// As `Nearest`, but a point counts once however many cells it has.
    Distinct(usize),
    Within(f64),
}

/// Squared distances are tied if their relative difference is no more than this.
const TIED: f64 = 1e-12;

/// Calls `visit(state, points, neighbours)` for every point. Each parallel run of points has its own state,
/// and the states are returned in order. `points` is renumbered.
///
/// Each neighbour is a point, with the weight that each of its cells counts for. The first is the point
/// itself, which stands for a cell's duplicates.
pub fn search<S: Send>(
    points: &mut Points,
    reach: Reach,
    monitor: &Monitor,
    new_state: impl Fn() -> S + Sync,
    visit: impl Fn(&mut S, &Points, &[(usize, f64)]) + Sync,
) -> Result<Vec<S>> {
    const LEAVES_PER_TASK: usize = 16;
    let tree = Tree::new(points, monitor)?;
    let (points, leaves) = (&*points, tree.root().leaves);
    monitor.expect(points.count());
    let task = |first: usize| {
        let (mut state, mut neighbours) = (new_state(), Vec::new());
        let mut lists = vec![Vec::new(); TILE];
        for leaf in first..leaves.min(first + LEAVES_PER_TASK) {
            monitor.check()?;
            shortlist(&tree, leaf, reach, &mut lists);
            for (point, list) in tree.members(leaf).zip(&lists) {
                settle(points, point, list, reach, &mut neighbours);
                visit(&mut state, points, &neighbours);
            }
            monitor.advance(tree.members(leaf).len());
        }
        Ok(state)
    };
    (0..leaves).step_by(LEAVES_PER_TASK).par_try_map(task)
}

with_simd! {
    /// For each point of the leaf, every point that might be among its neighbours.
    fn shortlist<'a>(simd, tree: &'a Tree, leaf: usize, reach: Reach, lists: &'a mut [Vec<Candidate>]) -> () {
        let mut queries = Queries::new(tree.leaf(leaf), reach, tree.scale, &mut lists[..tree.members(leaf).len()]);

        // Nearer boxes first, so that the limits shrink early.
        let own = tree.leaf_bounds(leaf);
        let mut stack = vec![(tree.root(), 0f32)];
        while let Some((node, gap)) = stack.pop() {
            if queries.limits.at_most(gap.next_down()) == u64::MAX {
                continue;
            }
            if node.leaves == 1 {
                let active = queries.reaching(&tree.bounds[node.at]);
                queries.compare(simd, active, tree.leaf(node.first_leaf), node.first_leaf * TILE);
                continue;
            }
            let [first, second] = node.children();
            let (a, b) = (&tree.bounds[first.at], &tree.bounds[second.at]);
            let pair = [(first, own.squared_gap(a)), (second, own.squared_gap(b))];
            let first_is_nearer = own.squared_offset(a) <= own.squared_offset(b);
            stack.extend(if first_is_nearer { [pair[1], pair[0]] } else { pair });
        }
        queries.tighten();
    }
}

/// Turns a shortlist into the point's neighbours.
pub fn settle(
    points: &Points,
    point: usize,
    list: &[Candidate],
    reach: Reach,
    neighbours: &mut Vec<(usize, f64)>,
) {
    let cells = |point: usize| if let Reach::Distinct(_) = reach { 1 } else { points.cells_at(point).len() };
    let others = || list.iter().map(|&candidate| candidate as u32 as usize).filter(|&other| other != point);
    neighbours.clear();
    neighbours.push((point, 1.0));
    let k = match reach {
        Reach::Nearest(k) | Reach::Distinct(k) => k,
        Reach::Within(radius) => {
            let is_within =
                |&other: &usize| points.squared_distance(point, other) <= radius * radius * (1.0 + TIED);
            return neighbours.extend(others().filter(is_within).map(|other| (other, 1.0)));
        }
    };
    let duplicates = cells(point) - 1;
    if duplicates >= k {
        neighbours[0].1 = k as f64 / duplicates as f64;
        return;
    }
    let mut places = k - duplicates;
    if others().map(cells).sum::<usize>() <= places {
        return neighbours.extend(others().map(|other| (other, 1.0)));
    }

    let mut ranked: Vec<(f64, usize)> =
        others().map(|other| (points.squared_distance(point, other), other)).collect();
    sort_keyed(&mut ranked);
    for tie in ranked.chunk_by(|a, b| b.0 <= a.0 * (1.0 + TIED)) {
        let tied: usize = tie.iter().map(|&(_, other)| cells(other)).sum();
        let weight = (places as f64 / tied as f64).min(1.0);
        neighbours.extend(tie.iter().map(|&(_, other)| (other, weight)));
        places = places.saturating_sub(tied);
        if places == 0 {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::uniform;

    /// Every cell's weight for the first cell of each point, by search and by brute force.
    fn assert_equals_brute_force(dimensions: usize, rows: Vec<f64>, reach: Reach) {
        let count = rows.len() / dimensions;
        let row = |cell: usize| &rows[cell * dimensions..][..dimensions];
        let check = |visited: &mut usize, points: &Points, neighbours: &[(usize, f64)]| {
            let own = points.cells_at(neighbours[0].0);
            *visited += own.len();
            let mut found = vec![0.0; count];
            for &(point, weight) in neighbours {
                points.cells_at(point).iter().for_each(|&cell| found[cell as usize] = weight);
            }
            let own = own[0] as usize;
            let distance =
                |cell: usize| row(own).iter().zip(row(cell)).map(|(a, b)| (a - b) * (a - b)).sum::<f64>();
            let mut sorted: Vec<f64> = (0..count).filter(|&cell| cell != own).map(distance).collect();
            sorted.sort_by(f64::total_cmp);
            let (edge, share) = match reach {
                Reach::Within(radius) => (radius * radius, 1.0),
                Reach::Nearest(k) | Reach::Distinct(k) => {
                    let [below, through] = [
                        sorted.partition_point(|&d| d < sorted[k - 1]),
                        sorted.partition_point(|&d| d <= sorted[k - 1]),
                    ];
                    (sorted[k - 1], (k - below) as f64 / (through - below) as f64)
                }
            };
            for cell in (0..count).filter(|&cell| cell != own) {
                let expected = if distance(cell) == edge { share } else { f64::from(distance(cell) < edge) };
                assert_eq!(found[cell], expected, "cell {cell} for {own} in {dimensions} dimensions");
            }
        };
        let visited =
            search(&mut Points::new(dimensions, rows.clone()), reach, &Monitor::default(), || 0, check);
        assert_eq!(visited.unwrap().iter().sum::<usize>(), count);
    }

    fn cloud(count: usize, dimensions: usize, seed: u64, value: impl Fn(usize, f64) -> f64) -> Vec<f64> {
        let raw = uniform(count * dimensions, 1, seed);
        (0..count * dimensions).map(|at| value(at / dimensions, raw[(at, 0)])).collect()
    }

    #[test]
    fn equals_brute_force_in_any_dimension() {
        for (seed, dimensions) in [1, 2, 5, 17, 40].into_iter().enumerate() {
            let rows = cloud(700, dimensions, seed as u64, |cell, u| u + (cell % 4) as f64);
            for reach in [Reach::Nearest(1), Reach::Nearest(100), Reach::Nearest(699), Reach::Within(1.5)] {
                assert_equals_brute_force(dimensions, rows.clone(), reach);
            }
        }
    }

    #[test]
    fn ties_and_duplicates_share_their_places() {
        for dimensions in [1, 3, 8] {
            let rows = cloud(600, dimensions, 1, |_, u| (2.0 * u).round());
            for reach in [Reach::Nearest(7), Reach::Nearest(200), Reach::Within(2.0)] {
                assert_equals_brute_force(dimensions, rows.clone(), reach);
            }
        }
        assert_equals_brute_force(2, vec![3.0; 40], Reach::Nearest(5));
    }

    #[test]
    fn tight_clusters_far_apart_are_beyond_single_precision() {
        let rows = cloud(500, 6, 2, |cell, u| 1e-3 * u + 1e3 * (cell % 3) as f64);
        assert_equals_brute_force(6, rows, Reach::Nearest(10));
    }
}
