//! A fixed number of neighbours for each distinct point.

use super::approximate::search_approximately;
use super::search::search;
use super::{Points, Reach};
use crate::{Monitor, Result};

pub struct Nearest {
    pub k: usize,
    table: Vec<u32>,
    /// After an approximate search, the share of the exact neighbours that it found for its trial points.
    pub recall: Option<f64>,
}

impl Nearest {
    /// Finds `k` neighbours for each point, and renumbers the points. `k` must be less than their number. A
    /// tie for the last place is broken by the points' values, so the order of the cells does not matter.
    pub fn new(points: &mut Points, k: usize, exact: bool, monitor: &Monitor) -> Result<Self> {
        if !exact {
            let (table, recall) = search_approximately(points, k, monitor)?;
            return Ok(Self { k, table, recall: Some(recall) });
        }
        let parts = search(points, Reach::Distinct(k), monitor, Vec::new, |table, _, neighbours| {
            table.extend(neighbours[1..=k].iter().map(|&(other, _)| other as u32));
        })?;
        Ok(Self { k, table: parts.concat(), recall: None })
    }

    /// The neighbours of one point after another.
    pub fn table(&self) -> &[u32] {
        &self.table
    }

    pub fn of(&self, point: usize) -> &[u32] {
        &self.table[point * self.k..][..self.k]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::uniform;

    /// The share of the neighbours found that are as near as brute force's, and the reported one.
    fn recall(dimensions: usize, rows: Vec<f64>, k: usize, exact: bool) -> (f64, Option<f64>) {
        let mut points = Points::new(dimensions, rows);
        let nearest = Nearest::new(&mut points, k, exact, &Monitor::default()).unwrap();
        let mut right = 0;
        for point in 0..points.count() {
            let distance = |other: usize| points.squared_distance(point, other);
            let mut all: Vec<f64> = (0..points.count()).map(distance).collect();
            let edge = *all.select_nth_unstable_by(k, f64::total_cmp).1;
            let mut found = nearest.of(point).to_vec();
            found.sort_unstable();
            found.dedup();
            assert!(found.len() == k && !found.contains(&(point as u32)));
            right += found.iter().filter(|&&other| distance(other as usize) <= edge).count();
        }
        (right as f64 / (points.count() * k) as f64, nearest.recall)
    }

    fn shapes(count: usize, dimensions: usize) -> [Vec<f64>; 5] {
        let raw = uniform(count * dimensions, 1, dimensions as u64);
        let cloud = |value: &dyn Fn(usize, f64) -> f64| {
            (0..count * dimensions).map(|at| value(at / dimensions, raw[(at, 0)])).collect()
        };
        [
            cloud(&|_, u| u),
            cloud(&|cell, u| u * (1 + cell % 5).pow(2) as f64 + 20.0 * (cell % 5) as f64),
            cloud(&|_, u| (40.0 * u / dimensions as f64).round()),
            cloud(&|_, u| 1.0 / u),
            cloud(&|cell, u| 1e-3 * u + 1e3 * (cell % 3) as f64),
        ]
    }

    #[test]
    fn the_exact_search_finds_every_neighbour() {
        for rows in [1, 3, 30]
            .into_iter()
            .flat_map(|dimensions| shapes(500, dimensions).map(|rows| (dimensions, rows)))
        {
            assert_eq!(recall(rows.0, rows.1, 10, true), (1.0, None));
        }
    }

    #[test]
    fn the_approximate_search_keeps_its_recall_on_any_shape_and_reports_it() {
        for (count, dimensions, k) in [(3000, 1, 5), (3000, 4, 1), (3000, 30, 30), (700, 8, 300), (3, 2, 1)] {
            for (shape, rows) in shapes(count, dimensions).into_iter().enumerate() {
                let (actual, reported) = recall(dimensions, rows, k, false);
                assert!(actual >= 0.95, "{actual} for shape {shape} in {dimensions} dimensions");
                assert!((actual - reported.unwrap()).abs() < 0.02);
            }
        }
    }
}
