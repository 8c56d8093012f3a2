use std::sync::Mutex;

use cellshift_core::network::{Outputs, Predictor};
use cellshift_core::numeric::tile::{TILE, Tile};
use cellshift_core::{Error, Monitor, Result};
use tch::{CModule, Device};

use crate::runtime::{failure, is_available, prepare_thread};
use crate::script::{Script, to_tiles};

/// The cells in each call of the module: enough to outweigh the cost of a call, and few enough to notice Ctrl-C soon.
const TOGETHER: usize = 16 * TILE;

pub struct ScriptPredictor {
    script: Script,
    /// A module may write to its own attributes, so threads never share a copy.
    idle: Mutex<Vec<CModule>>,
}

impl ScriptPredictor {
    /// Falls back to the CPU, so that a model works away from the machine that trained it.
    pub fn new(script: Script) -> Self {
        let device = if is_available(script.device) { script.device } else { Device::Cpu };
        Self { script: Script { device, ..script }, idle: Mutex::default() }
    }
}

impl Predictor for ScriptPredictor {
    fn outputs(&self, inputs: &[Tile], cells: usize, monitor: &Monitor) -> Result<Outputs<'_>> {
        prepare_thread();
        let script = &self.script;
        let idle = self.idle.lock().expect("no holder panics").pop();
        let module = idle.map_or_else(|| script.load(&script.archive), Ok).map_err(failure)?;
        let mut tiles = Vec::new();
        for first in (0..cells).step_by(TOGETHER) {
            monitor.check()?;
            let (inputs, count) = (&inputs[first / TILE * script.inputs..], TOGETHER.min(cells - first));
            tiles.extend(tch::no_grad(|| to_tiles(&script.run(&module, inputs, count)?)).map_err(failure)?);
        }
        self.idle.lock().expect("no holder panics").push(module);

        // A cell whose outputs are not finite would silently be given the first class, so that is an error.
        let is_finite = |tiles: &[Tile], width: usize, cell: usize| {
            tiles[cell / TILE * width..][..width].iter().all(|tile| tile.0[cell % TILE].is_finite())
        };
        if (0..cells)
            .any(|cell| !is_finite(&tiles, script.outputs, cell) && is_finite(inputs, script.inputs, cell))
        {
            return Err(Error::Source(
                "the module gave NaN or an infinity for a cell with no missing value".into(),
            ));
        }
        Ok(Outputs::Ready { tiles, width: script.outputs })
    }
}
