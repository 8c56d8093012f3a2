//! R's description of a normalisation.

use cellshift_core::cells::pearson::{GeneModel, PearsonModel};
use cellshift_core::cells::{Normalisation, Recipe};
use extendr_api::prelude::Robj;

use super::convert::{field, optional, positions, reals, text};

pub fn recipe(recipe: &Robj) -> Recipe<'_> {
    let normalisation = match text(&field(recipe, "method")) {
        "none" => Normalisation::None,
        "relative" => {
            Normalisation::Relative(optional(field(recipe, "means")).map(|means| reals(&means).to_vec()))
        }
        "log" => Normalisation::Log,
        "pearson" => Normalisation::Pearson(pearson_model(&field(recipe, "model"))),
        "asinh" => Normalisation::Asinh(reals(&field(recipe, "cofactor")).to_vec()),
        other => panic!("unknown normalisation {other}"),
    };
    Recipe {
        normalisation,
        depth: reals(&field(recipe, "depth")),
        features: optional(field(recipe, "features")).as_ref().map(positions),
    }
}

fn pearson_model(model: &Robj) -> PearsonModel {
    let [intercept, slope, theta, clip] =
        ["intercept", "slope", "theta", "clip"].map(|name| reals(&field(model, name)));
    let gene = |at: usize| {
        (!theta[at].is_nan()).then(|| GeneModel {
            intercept: intercept[at],
            slope: slope[at],
            theta: theta[at],
        })
    };
    PearsonModel { genes: (0..theta.len()).map(gene).collect(), clip: clip[0] }
}
