//! The interface that prediction needs from a network.

use std::ops::Range;

use pulp::Simd;

use super::layers::{Network, Workspace};
use crate::cells::{Panel, Scaling};
use crate::numeric::tile::Tile;
use crate::{Monitor, Result};

pub trait Predictor: Sync {
    /// `inputs` has a tile per marker for each block. Lanes past the last of `cells` are arbitrary.
    fn outputs(&self, inputs: &[Tile], cells: usize, monitor: &Monitor) -> Result<Outputs<'_>>;
}

/// A network's outputs for some blocks of cells.
pub enum Outputs<'a> {
    /// The built-in network. Each block's outputs are computed when asked for, so they stay in the nearest cache.
    Deferred(&'a Network),
    /// Outputs that were computed all at once, because each call of the network is costly.
    /// There are `width` tiles for each block.
    Ready { tiles: Vec<Tile>, width: usize },
}

impl Outputs<'_> {
    /// Puts the outputs for block number `at` in `work.output()`.
    #[inline(always)]
    pub(super) fn load<S: Simd>(&self, simd: S, at: usize, block: &[Tile], work: &mut Workspace) {
        match self {
            Self::Deferred(network) => network.forward(simd, block, work),
            Self::Ready { tiles, width } => work.set_output(&tiles[at * width..][..*width]),
        }
    }
}

/// Calls `work` with the tiles of some of the panel's cells, and with each network's outputs for them.
pub(super) fn with_outputs(
    panel: &Panel,
    cells: Range<usize>,
    scaling: &Scaling,
    networks: &[&dyn Predictor],
    monitor: &Monitor,
    work: impl FnOnce(&[Tile], &[Outputs]),
) -> Result<()> {
    let (count, mut outcome) = (cells.len(), Ok(()));
    panel.with_tiles(cells, scaling, |tiles| {
        let each = networks.iter().map(|network| network.outputs(tiles, count, monitor));
        outcome = each.collect::<Result<Vec<_>>>().map(|outputs| work(tiles, &outputs));
    })?;
    outcome
}

impl Predictor for Network {
    fn outputs(&self, _: &[Tile], _: usize, _: &Monitor) -> Result<Outputs<'_>> {
        Ok(Outputs::Deferred(self))
    }
}
