//! A division of nodes or cells into groups.

use faer::Mat;

use crate::neighbours::Points;
use crate::numeric::{order::median, starts};
use crate::parallel::{Parallel, largest_first};
use crate::{Monitor, Result};

/// Groups are numbered from zero, and none is empty.
#[derive(Clone, Debug, PartialEq)]
pub struct Labels {
    pub of: Vec<u32>,
    pub count: usize,
}

/// The members of each group, ascending.
pub struct Members {
    starts: Vec<usize>,
    members: Vec<u32>,
}

impl Members {
    pub fn of(&self, group: usize) -> &[u32] {
        &self.members[self.starts[group]..self.starts[group + 1]]
    }
}

impl Labels {
    /// Numbers the groups in order of appearance.
    pub fn new(mut of: Vec<u32>) -> Self {
        let mut numbers = vec![u32::MAX; of.iter().max().map_or(0, |&last| last as usize + 1)];
        let mut count = 0;
        for label in &mut of {
            let number = &mut numbers[*label as usize];
            if *number == u32::MAX {
                (*number, count) = (count, count + 1);
            }
            *label = *number;
        }
        Self { of, count: count as usize }
    }

    pub fn singletons(count: usize) -> Self {
        Self { of: (0..count as u32).collect(), count }
    }

    pub fn sizes(&self) -> Vec<usize> {
        let mut sizes = vec![0; self.count];
        self.of.iter().for_each(|&label| sizes[label as usize] += 1);
        sizes
    }

    pub fn members(&self) -> Members {
        let starts = starts(self.sizes());
        let (mut next, mut members) = (starts.clone(), vec![0; self.of.len()]);
        for (member, &label) in (0..).zip(&self.of) {
            members[next[label as usize]] = member;
            next[label as usize] += 1;
        }
        Members { starts, members }
    }

    /// For each member, its group and its place among that group's members.
    pub fn places(&self) -> Vec<(u32, u32)> {
        let mut sizes = vec![0; self.count];
        let place = |&label: &u32| {
            sizes[label as usize] += 1;
            (label, sizes[label as usize] - 1)
        };
        self.of.iter().map(place).collect()
    }

    /// Renumbers groups of points, from the one with most cells down.
    pub fn by_size(mut self, points: &Points) -> Self {
        let mut sizes = vec![0; self.count];
        self.of
            .iter()
            .enumerate()
            .for_each(|(point, &label)| sizes[label as usize] += points.cells_at(point).len());

        let mut ranks = vec![0; self.count];
        (0..).zip(largest_first(&sizes)).for_each(|(rank, label)| ranks[label] = rank);
        self.of.iter_mut().for_each(|label| *label = ranks[*label as usize]);
        self
    }

    /// Turns the labels of points into the labels of their cells.
    pub fn of_cells(&self, points: &Points) -> Vec<u32> {
        let mut labels = vec![0; points.cells()];
        for (point, &label) in self.of.iter().enumerate() {
            points.cells_at(point).iter().for_each(|&cell| labels[cell as usize] = label);
        }
        labels
    }

    /// A groups × dimensions matrix of medians. The labels are those of points, and every cell of a point counts.
    pub fn medians(&self, points: &Points, monitor: &Monitor) -> Result<Mat<f64>> {
        let members = self.members();
        let of_group = |group: usize| {
            let own = || members.of(group).iter().map(|&point| point as usize);
            let count = own().map(|point| points.cells_at(point).len()).sum();
            let mut columns: Vec<Vec<f64>> =
                (0..points.dimensions).map(|_| Vec::with_capacity(count)).collect();
            for point in own().flat_map(|point| std::iter::repeat_n(point, points.cells_at(point).len())) {
                monitor.check()?;
                columns.iter_mut().zip(points.row(point)).for_each(|(column, &value)| column.push(value));
            }
            columns.into_iter().par_try_map(|mut column| monitor.check().map(|()| median(&mut column)))
        };
        let rows: Vec<Vec<f64>> =
            (0..self.count).par_try_map_largest_first(|&group| members.of(group).len(), of_group)?;
        Ok(Mat::from_fn(self.count, points.dimensions, |group, axis| rows[group][axis]))
    }
}
