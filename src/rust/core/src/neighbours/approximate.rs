//! An approximate search for nearest neighbours.
//!
//! The points are divided into regions around k-means centres. A point searches another region only if its
//! squared distance to that region's centre exceeds its squared distance to its own centre by no more than
//! `slack` times the squared radius of its search.
//!
//! The slack is the smallest that finds a set share of the exact neighbours of some trial points. So the shape of the
//! data changes the time that the search takes, and hardly the share of neighbours that it finds.

use std::ops::Range;

use super::queries::{Candidate, Queries, candidate};
use super::regions::Regions;
use super::search::settle;
use super::tree::pack;
use super::{Points, Reach};
use crate::numeric::tile::{TILE, Tile, with_simd};
use crate::numeric::{order, runs_mut};
use crate::parallel::Parallel;
use crate::{Monitor, Result};

const RECALL: f64 = 0.97;
const TRIALS: usize = 1024;

/// Returns `k` neighbours for each point, and the share of the trial points' exact neighbours that were found.
pub fn search_approximately(points: &mut Points, k: usize, monitor: &Monitor) -> Result<(Vec<u32>, f64)> {
    const LEAVES_PER_TASK: usize = 12;
    let regions = Regions::new(points, monitor)?;
    let points = &*points;
    let trials = exact_trials(points, &regions, k, monitor)?;
    let slack = least_slack(&regions, &trials);

    let mut table = vec![0; points.count() * k];
    let mut tasks = Vec::new();
    for region in 0..regions.centres.count() {
        let leaves = regions.leaves(region);
        let firsts = leaves.clone().step_by(LEAVES_PER_TASK);
        tasks.extend(firsts.map(|first| (region, first..leaves.end.min(first + LEAVES_PER_TASK))));
    }
    let count =
        |leaves: &Range<usize>| regions.members(leaves.end - 1).end - regions.members(leaves.start).start;
    let outs = runs_mut(&mut table, tasks.iter().map(|(_, leaves)| k * count(leaves)));
    monitor.expect(points.count());
    tasks.into_iter().zip(outs).par_try_map_with(Vec::new, |lists, ((region, leaves), out)| {
        lists.resize(lists.len().max(out.len() / k), Vec::new());
        let lists = &mut lists[..out.len() / k];
        let begin =
            |(leaf, lists)| Queries::new(regions.leaf(leaf), Reach::Distinct(k), regions.scale, lists);
        let queries = leaves.clone().zip(lists.chunks_mut(TILE)).map(begin).collect();
        shortlist(&regions, region, slack, queries, monitor)?;
        write_nearest(points, regions.members(leaves.start).start.., lists, out);
        monitor.advance(lists.len());
        Ok(())
    })?;

    let found = |trial: &Trial| {
        let radius = trial.squared_radius(points);
        let is_exact = |&&other: &&u32| points.squared_distance(trial.point, other as usize) <= radius;
        table[trial.point * k..][..k].iter().filter(is_exact).count()
    };
    let recall = trials.iter().par_map(found).iter().sum::<usize>() as f64 / (trials.len() * k) as f64;
    Ok((table, recall))
}

fn write_nearest(
    points: &Points,
    which: impl Iterator<Item = usize>,
    lists: &[Vec<Candidate>],
    out: &mut [u32],
) {
    let (k, mut neighbours) = (out.len() / lists.len(), Vec::new());
    for ((point, list), out) in which.zip(lists).zip(out.chunks_mut(k)) {
        settle(points, point, list, Reach::Distinct(k), &mut neighbours);
        out.iter_mut().zip(&neighbours[1..=k]).for_each(|(out, &(other, _))| *out = other as u32);
    }
}

with_simd! {
    /// Fills the lists of candidate neighbours for `queries`, which are leaves of `region`. They are searched
    /// together, so that each other leaf is fetched only once.
    fn shortlist<'a>(
        simd,
        regions: &'a Regions,
        region: usize,
        slack: f32,
        queries: Vec<Queries<'a>>,
        monitor: &'a Monitor,
    ) -> Result<()> {
        let (mut queries, mut squared) = (queries, [Tile::ZERO; 4]);
        let mut own = Vec::new();
        for queries in &queries {
            regions.centres.distances(simd, &[region as u32], queries.tiles, &mut squared);
            own.push(squared[0]);
        }

        // Nearer regions first, so that the limits shrink early.
        let mut order: Vec<Candidate> = Vec::new();
        for other in 0..regions.centres.count() {
            order.push(candidate(regions.centres.squared_offset(region, other), other));
        }
        order.sort_unstable();
        let order: Vec<u32> = order.into_iter().map(|other| other as u32).collect();

        let mut active = vec![[0; 4]; queries.len()];
        for four in order.chunks(4) {
            monitor.check()?;
            for ((queries, own), active) in queries.iter().zip(&own).zip(&mut active) {
                regions.centres.distances(simd, four, queries.tiles, &mut squared);
                for (excess, active) in squared.iter_mut().zip(active) {
                    excess.update_with(own, |squared, own| squared - own);
                    excess.update_with(&queries.limits, |excess, limit| excess - slack * limit);
                    *active = excess.at_most(0.0);
                }
            }
            for (at, &other) in four.iter().enumerate() {
                for leaf in regions.leaves(other as usize) {
                    for (queries, active) in queries.iter_mut().zip(&active) {
                        queries.compare(simd, active[at], regions.leaf(leaf), regions.members(leaf).start);
                    }
                }
            }
        }
        queries.iter_mut().for_each(Queries::tighten);
        Ok(())
    }
}

struct Trial {
    point: usize,
    neighbours: Vec<u32>,
    /// The point's coordinates, rotated and scaled as those of the regions are.
    row: Vec<f32>,
    scaled_squared_radius: f32,
}

impl Trial {
    fn squared_radius(&self, points: &Points) -> f64 {
        self.neighbours
            .iter()
            .map(|&other| points.squared_distance(self.point, other as usize))
            .fold(0.0, f64::max)
    }
}

/// Chooses evenly spaced trial points, and finds their exact neighbours by comparing each with all the points.
fn exact_trials(points: &Points, regions: &Regions, k: usize, monitor: &Monitor) -> Result<Vec<Trial>> {
    let begin = |point: usize| {
        let leaf = regions.leaf_of(point);
        let lane = point - regions.members(leaf).start;
        let row = regions.leaf(leaf)[..points.dimensions].iter().map(|tile| tile.0[lane]).collect();
        Trial { point, neighbours: Vec::new(), row, scaled_squared_radius: 0.0 }
    };
    let mut trials: Vec<_> =
        (0..points.count()).step_by(points.count().div_ceil(TRIALS)).map(begin).collect();
    trials.chunks_mut(TILE).par_try_for_each(|trials| {
        let lanes: Vec<u32> = (0..trials.len() as u32).collect();
        let tiles = pack(&lanes, points.dimensions, &|lane| &trials[lane as usize].row);
        let (mut lists, mut nearest) = (vec![Vec::new(); trials.len()], vec![0; trials.len() * k]);
        let queries = Queries::new(&tiles, Reach::Distinct(k), regions.scale, &mut lists);
        shortlist(regions, regions.region_of(trials[0].point), f32::INFINITY, vec![queries], monitor)?;
        write_nearest(points, trials.iter().map(|trial| trial.point), &lists, &mut nearest);
        for (trial, nearest) in trials.iter_mut().zip(nearest.chunks(k)) {
            trial.neighbours = nearest.to_vec();
            trial.scaled_squared_radius = (trial.squared_radius(points) * regions.scale.powi(2)) as f32;
        }
        Ok(())
    })?;
    Ok(trials)
}

fn least_slack(regions: &Regions, trials: &[Trial]) -> f32 {
    // The slack must be above zero, so that a point keeps searching until it has `k` neighbours.
    const FLOOR: f32 = 0.05;
    let of_trial = |trial: &Trial| {
        let to_centre = |point: usize| regions.centres.squared_distance(regions.region_of(point), &trial.row);
        let own = to_centre(trial.point);
        let slack = |&other: &u32| (to_centre(other as usize) - own) / trial.scaled_squared_radius;
        trial.neighbours.iter().map(slack).map(|slack| f64::from(slack.max(FLOOR))).collect::<Vec<_>>()
    };
    let mut needed = trials.iter().par_map(of_trial).concat();
    let place = (RECALL * needed.len() as f64) as usize;
    order::select(&mut needed, place).0 as f32
}
