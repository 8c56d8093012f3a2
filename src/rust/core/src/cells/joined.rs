//! Several sources side by side.

use super::{Block, Cell, CellSource, in_source_order};
use crate::Result;
use crate::numeric::starts;
use crate::parallel::Parallel;

pub struct Part<'a> {
    pub source: Box<dyn CellSource + 'a>,
    /// The joined gene that each of this part's rows is. `None` when they already agree.
    pub destination: Option<Vec<Option<usize>>>,
}

/// A gene that a part lacks is zero in its cells.
pub struct Joined<'a> {
    genes: usize,
    parts: Vec<Part<'a>>,
    /// Each part's first cell, and then the number of cells.
    starts: Vec<usize>,
    budget: usize,
}

impl<'a> Joined<'a> {
    pub fn new(genes: usize, parts: Vec<Part<'a>>, budget: usize) -> Self {
        let starts = starts(parts.iter().map(|part| part.source.cells()));
        Self { genes, parts, starts, budget }
    }

    fn part_of(&self, cell: usize) -> usize {
        self.starts.partition_point(|&start| start <= cell) - 1
    }

    /// Cuts ascending cells into each part's, counted from that part's first.
    fn by_part<'b>(&'b self, mut cells: &[usize]) -> impl Iterator<Item = (&'b Part<'a>, Vec<usize>)> {
        std::iter::from_fn(move || {
            let at = self.part_of(*cells.first()?);
            let own = cells.split_off(..cells.partition_point(|&cell| cell < self.starts[at + 1]))?;
            Some((&self.parts[at], own.iter().map(|cell| cell - self.starts[at]).collect()))
        })
    }
}

impl Part<'_> {
    fn visit_markers(
        &self,
        cells: &[usize],
        markers: &[usize],
        visit: &mut dyn FnMut(usize, &[f64]),
    ) -> Result<()> {
        let Some(destination) = &self.destination else {
            return self.source.visit_markers(cells, markers, visit);
        };
        let (mut places, mut rows) = (Vec::new(), Vec::new());
        for (at, &marker) in markers.iter().enumerate() {
            match destination.iter().position(|&to| to == Some(marker)) {
                Some(row) => {
                    places.push(at);
                    rows.push(row);
                }
                None => visit(at, &vec![0.0; cells.len()]),
            }
        }
        self.source.visit_markers(cells, &rows, &mut |at, values| visit(places[at], values))
    }
}

impl CellSource for Joined<'_> {
    fn genes(&self) -> usize {
        self.genes
    }

    fn cells(&self) -> usize {
        self.starts[self.parts.len()]
    }

    fn bytes_per_cell(&self) -> usize {
        let cost = |part: &Part| match (part.source.bytes_per_cell(), &part.destination) {
            (0, Some(_)) => size_of::<f64>() * self.genes,
            (own, _) => own,
        };
        self.parts.iter().map(cost).max().unwrap_or(0)
    }

    fn budget(&self) -> usize {
        self.budget
    }

    fn is_remote(&self) -> bool {
        self.parts.iter().any(|part| part.source.is_remote())
    }

    fn visit_markers(
        &self,
        cells: &[usize],
        markers: &[usize],
        visit: &mut dyn FnMut(usize, &[f64]),
    ) -> Result<()> {
        if let [only] = &self.parts[..] {
            return only.visit_markers(cells, markers, visit);
        }
        let (lowest, highest) =
            cells.iter().fold((usize::MAX, 0), |(low, high), &cell| (low.min(cell), high.max(cell)));
        let at = self.part_of(highest);
        if lowest >= self.starts[at] {
            let own: Vec<usize> = cells.iter().map(|cell| cell - self.starts[at]).collect();
            return self.parts[at].visit_markers(&own, markers, visit);
        }
        let (sorted, order) = in_source_order(cells.iter().copied());
        let (mut columns, mut done) = (vec![vec![0.0; cells.len()]; markers.len()], 0);
        for (part, own) in self.by_part(&sorted) {
            part.visit_markers(&own, markers, &mut |marker, values| {
                order[done..].iter().zip(values).for_each(|(&at, &value)| columns[marker][at] = value);
            })?;
            done += own.len();
        }
        columns.iter().enumerate().for_each(|(marker, values)| visit(marker, values));
        Ok(())
    }

    fn hold<'a>(&'a self, cells: &[usize], buffer: &'a mut Vec<u8>) -> Result<Box<dyn Block + 'a>> {
        match self.by_part(cells).next() {
            Some((part, own)) if own.len() == cells.len() && part.destination.is_none() => {
                part.source.hold(&own, buffer)
            }
            _ => Ok(Box::new(self.read(cells)?)),
        }
    }

    fn read(&self, cells: &[usize]) -> Result<Vec<Cell<'_>>> {
        let mut read = Vec::with_capacity(cells.len());
        for (part, own) in self.by_part(cells) {
            let block = part.source.read(&own)?;
            match &part.destination {
                None => read.extend(block),
                Some(to) => read.extend(block.into_iter().par_map(|cell| cell.renumber(to, self.genes))),
            }
        }
        Ok(read)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Monitor;
    use crate::cells::{InMemory, Values, map_groups};

    #[test]
    fn joined_parts_come_back_in_the_order_asked_with_genes_aligned() {
        let dense = InMemory::dense(2, 2, Values::Real(&[1.0, 2.0, 3.0, 4.0]));
        let sparse = InMemory::sparse(3, &[0, 3], &[0, 1, 2], Values::Integer(&[5, 6, 7]));
        let parts = vec![
            Part { source: Box::new(dense), destination: None },
            Part { source: Box::new(sparse.unwrap()), destination: Some(vec![Some(1), None, Some(0)]) },
        ];
        let joined = Joined::new(2, parts, 1 << 20);
        let values = map_groups(&joined, &[&[1], &[2, 0]], &Monitor::default(), |_, cells| {
            Ok(cells.each(|_, cell| cell.values.to_vec()))
        });
        let expected = [vec![vec![3.0, 4.0]], vec![vec![7.0, 5.0], vec![1.0, 2.0]]];
        assert_eq!(values.unwrap(), expected);

        let mut columns = vec![Vec::new(); 2];
        joined.visit_markers(&[2, 0, 1], &[1, 0], &mut |at, values| columns[at] = values.to_vec()).unwrap();
        assert_eq!(columns, [[5.0, 2.0, 4.0], [7.0, 1.0, 3.0]]);
    }
}
