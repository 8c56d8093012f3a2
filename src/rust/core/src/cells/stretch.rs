//! One pass through a source, for work that takes the cells of each stretch in an order of its own.

use super::{Block, Cell, CellSource, cells_in_budget};
use crate::parallel::Parallel;
use crate::{Monitor, Result};

/// Cells that lie near each other in the source, and have been read.
pub struct Stretch<'a> {
    columns: &'a [usize],
    per_block: usize,
    blocks: Vec<Box<dyn Block + 'a>>,
}

impl Stretch<'_> {
    pub fn last_column(&self) -> usize {
        self.columns[self.columns.len() - 1]
    }

    /// The column must be one of the stretch's own.
    pub fn cell(&self, column: usize) -> Result<Cell<'_>> {
        let at = self.columns.binary_search(&column).expect("a column of this stretch");
        self.blocks[at / self.per_block].cell(at % self.per_block)
    }
}

/// Visits the ascending `columns` of a source, as many at a time as a share of its budget holds.
pub fn for_each_stretch(
    source: &dyn CellSource,
    columns: &[usize],
    monitor: &Monitor,
    mut visit: impl FnMut(&Stretch) -> Result<()>,
) -> Result<()> {
    // These serve every stretch, since fresh memory costs more to touch than a file's bytes do to copy.
    let mut buffers: Vec<Vec<u8>> = Vec::new();
    for columns in columns.chunks((cells_in_budget(source) / 8).max(1)) {
        let per_block = columns.len().div_ceil(2 * rayon::current_num_threads()).max(source.cells_per_read());
        buffers.resize(columns.len().div_ceil(per_block), Vec::new());
        let blocks = columns.chunks(per_block).zip(&mut buffers);
        let blocks =
            blocks.par_try_map(|(own, buffer)| monitor.check().and_then(|()| source.hold(own, buffer)))?;
        let stretch = Stretch { columns, per_block, blocks };
        visit(&stretch)?;
        stretch.blocks.into_iter().par_for_each(drop);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cells::{InMemory, Joined, Part, Values};

    #[test]
    fn every_column_comes_with_its_own_cell_under_any_budget() {
        let values: Vec<i32> = (0..200).collect();
        let part = |range: std::ops::Range<usize>| Part {
            source: Box::new(InMemory::dense(1, range.len(), Values::Integer(&values[range]))),
            destination: None,
        };
        let columns: Vec<usize> = (1..200).filter(|column| column % 3 > 0).collect();
        for budget in [1, 5000, 1 << 30] {
            let (source, mut seen) = (Joined::new(1, vec![part(0..70), part(70..200)], budget), Vec::new());
            let visit = |stretch: &Stretch| {
                for &column in columns[seen.len()..].iter().take_while(|&&own| own <= stretch.last_column()) {
                    seen.push(stretch.cell(column)?.get(0) as usize);
                }
                Ok(())
            };
            for_each_stretch(&source, &columns, &Monitor::default(), visit).unwrap();
            assert_eq!(seen, columns);
        }
    }
}
