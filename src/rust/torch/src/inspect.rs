//! Tries a module on made-up cells, so that a mistake in it is named before any training.

use std::collections::BTreeSet;

use tch::{CModule, Kind, TchError, Tensor};

use crate::runtime::{cause, is_available};
use crate::script::{Script, is_finite, weights};

pub enum Flaw {
    NoDevice,
    Unreadable(String),
    NoWeights,
    /// The module takes this many inputs, which is not the number of markers.
    Inputs(usize),
    /// For `cells` cells its outputs have this shape.
    Outputs {
        cells: usize,
        shape: Vec<i64>,
    },
    Fails(String),
    NotFinite,
    /// In evaluation mode a cell's outputs depend on chance, or on the other cells.
    Unsteady,
    /// It gives probabilities where logits are wanted.
    Softmax,
}

impl From<TchError> for Flaw {
    fn from(error: TchError) -> Self {
        Self::Fails(cause(&error))
    }
}

const CELLS: usize = 7;

/// Checks the module, and returns the number of weights that training may change.
pub fn inspect(script: &Script, wants_logits: bool) -> Result<usize, Flaw> {
    if !is_available(script.device) {
        return Err(Flaw::NoDevice);
    }
    let module = script.load(&script.archive).map_err(|error| Flaw::Unreadable(cause(&error)))?;
    tch::no_grad(|| check_outputs(script, &module, wants_logits))?;
    match weights(&module)?.iter().map(Tensor::numel).sum() {
        0 => Err(Flaw::NoWeights),
        count => Ok(count),
    }
}

fn check_outputs(script: &Script, module: &CModule, wants_logits: bool) -> Result<(), Flaw> {
    // The made-up values are spread over 0 to 1 by the golden ratio. A cell gets the same ones in a batch of any size.
    let run = |cells: usize, width: usize| {
        let values: Vec<f32> =
            (1..=cells * width).map(|at| (at as f64 * 0.618_033_988_7).fract() as f32).collect();
        let rows = Tensor::f_from_slice(&values)?.f_view([cells as i64, width as i64])?;
        module.forward_ts(&[rows.f_to_device(script.device)?])?.f_to_kind(Kind::Float)
    };
    let check_shape = |outputs: Tensor, cells: usize| match outputs.size() {
        shape if shape == [cells as i64, script.outputs as i64] => Ok(outputs),
        shape => Err(Flaw::Outputs { cells, shape }),
    };

    let all = match run(CELLS, script.inputs) {
        Ok(outputs) => check_shape(outputs, CELLS)?,
        Err(error) => {
            // An archive does not state its input width, but some weight nearly always has that size.
            let parameters = module.named_parameters()?;
            let sizes: BTreeSet<i64> = parameters.iter().flat_map(|(_, tensor)| tensor.size()).collect();
            let fitting = sizes.into_iter().map(|size| size as usize).find(|&size| run(CELLS, size).is_ok());
            return Err(fitting.map_or_else(|| error.into(), Flaw::Inputs));
        }
    };
    if !is_finite(&all)? {
        return Err(Flaw::NotFinite);
    }
    let largest = |tensor: &Tensor| tensor.f_abs()?.f_max()?.f_double_value(&[]);
    for cells in [3, 1] {
        let few = check_shape(run(cells, script.inputs)?, cells)?;
        if largest(&few.f_sub(&all.f_narrow(0, 0, cells as i64)?)?)? > 1e-4 * largest(&all)?.max(1.0) {
            return Err(Flaw::Unsteady);
        }
    }
    let totals = all.f_abs()?.f_sum_dim_intlist(1, false, Kind::Float)?;
    if wants_logits && largest(&totals.f_sub_scalar(1.0)?)? < 1e-5 {
        return Err(Flaw::Softmax);
    }
    Ok(())
}
