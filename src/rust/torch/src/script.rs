//! A module's archive, and the passage of cells through a loaded copy of it.

use cellshift_core::numeric::tile::{TILE, Tile};
use tch::{CModule, Device, Kind, TchError, Tensor};

use crate::runtime::{exclusive, prepare_thread};

pub struct Script {
    /// The bytes of a TorchScript file: code, weights and buffers.
    pub archive: Vec<u8>,
    pub device: Device,
    pub inputs: usize,
    pub outputs: usize,
}

impl Script {
    /// Loads a module from the bytes of its archive, and puts it in evaluation mode.
    pub(crate) fn load(&self, mut archive: &[u8]) -> Result<CModule, TchError> {
        prepare_thread();
        let _alone = exclusive();
        let mut module = CModule::load_data_on_device(&mut archive, self.device)?;
        module.f_set_eval()?;
        Ok(module)
    }

    /// The outputs for the first `cells` lanes of `inputs`, as cells × outputs.
    pub(crate) fn run(&self, module: &CModule, inputs: &[Tile], cells: usize) -> Result<Tensor, TchError> {
        let outputs = module.forward_ts(&[to_rows(inputs, cells, self.inputs, self.device)?])?;
        if outputs.size() != [cells as i64, self.outputs as i64] {
            return Err(TchError::Shape(format!(
                "for {cells} cells it gave the shape {:?}, not [{cells}, {}]",
                outputs.size(),
                self.outputs
            )));
        }
        outputs.f_to_kind(Kind::Float)
    }
}

/// Turns tiles into a cells × `width` tensor. Unused lanes are left out, or they would enter a batch's statistics.
pub fn to_rows(tiles: &[Tile], cells: usize, width: usize, device: Device) -> Result<Tensor, TchError> {
    let mut values = Vec::with_capacity(cells * width);
    for cell in 0..cells {
        values.extend(tiles[cell / TILE * width..][..width].iter().map(|tile| tile.0[cell % TILE]));
    }
    Tensor::f_from_slice(&values)?.f_view([cells as i64, width as i64])?.f_to_device(device)
}

/// Turns a tensor with a row for each cell into tiles, with zeros in the unused lanes.
pub fn to_tiles(rows: &Tensor) -> Result<Vec<Tile>, TchError> {
    let (cells, width) = rows.size2().map(|(cells, width)| (cells as usize, width as usize))?;
    let mut values = vec![0f32; cells * width];
    rows.f_copy_data(&mut values, cells * width)?;
    let mut tiles = vec![Tile::ZERO; cells.div_ceil(TILE) * width];
    for (cell, row) in values.chunks_exact(width).enumerate() {
        for (tile, &value) in tiles[cell / TILE * width..].iter_mut().zip(row) {
            tile.0[cell % TILE] = value;
        }
    }
    Ok(tiles)
}

/// The module's weights that training may change.
pub fn weights(module: &CModule) -> Result<Vec<Tensor>, TchError> {
    let mut weights: Vec<Tensor> = Vec::new();
    for (_, tensor) in module.named_parameters()? {
        // Tied weights are listed once for each layer that uses them, and must get only one step.
        if tensor.requires_grad() && weights.iter().all(|known| known.data_ptr() != tensor.data_ptr()) {
            weights.push(tensor);
        }
    }
    Ok(weights)
}

pub fn is_finite(tensor: &Tensor) -> Result<bool, TchError> {
    Ok(tensor.f_isfinite()?.f_all()?.f_int64_value(&[])? != 0)
}
