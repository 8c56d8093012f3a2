//! Entry points between a model's parts and the bytes of its file.

use cellshift_core::Error;
use cellshift_formats::model::{Model, Numbers, Tensor};
use extendr_api::prelude::*;

use crate::bridge::convert::{
    Element, elements, field, flag, integers, outcome, reals, singles, text, to_list, widen,
};

#[extendr]
fn encode_model(manifest: Robj, tensors: Robj) -> Robj {
    let tensor = |tensor: &Element| {
        let values = field(tensor, "values");
        Tensor {
            name: text(&field(tensor, "name")).to_owned(),
            shape: integers(&field(tensor, "shape")).iter().map(|&size| size as usize).collect(),
            numbers: match (values.is_real(), flag(&field(tensor, "single"))) {
                _ if values.is_raw() => Numbers::Bytes(values.as_raw_slice().expect("raw bytes").to_vec()),
                (false, _) => Numbers::Integer(integers(&values).to_vec()),
                (true, true) => Numbers::Single(singles(&values)),
                (true, false) => Numbers::Double(reals(&values).to_vec()),
            },
        }
    };
    let model = Model {
        manifest: text(&manifest).to_owned(),
        tensors: elements(&tensors).iter().map(tensor).collect(),
    };
    outcome(model.to_bytes().map_err(|cause| Error::Source(cause.to_string())), |bytes| {
        Raw::from_bytes(&bytes).into()
    })
}

#[extendr]
fn decode_model(bytes: Robj) -> Robj {
    let model = Model::from_bytes(bytes.as_raw_slice().expect("raw bytes"));
    outcome(model.map_err(|cause| Error::Source(cause.to_string())), |model| {
        let names: Vec<String> = model.tensors.iter().map(|tensor| tensor.name.clone()).collect();
        let values = model.tensors.into_iter().map(|tensor| match tensor.numbers {
            Numbers::Single(values) => widen(&values),
            Numbers::Double(values) => values.into(),
            Numbers::Integer(values) => values.into(),
            Numbers::Bytes(values) => Raw::from_bytes(&values).into(),
        });
        list!(manifest = model.manifest, names = names, values = to_list(values)).into()
    })
}

extendr_module! {
    mod model_file;
    fn encode_model;
    fn decode_model;
}
