//! A saved model: a safetensors file, with a manifest, a version and a checksum in its metadata.

use std::collections::HashMap;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensorError, SafeTensors};

const FORMAT: &str = "cellshift-model";
/// Version 2 adds tensors of bytes, which hold TorchScript modules. Version 3 adds the densities that
/// tell unknown cells, which an older release would silently ignore.
const VERSION: u32 = 3;
const DENSITIES: &str = "densities.";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it is damaged, cut short or not a safetensors file ({0})")]
    Container(#[from] SafeTensorError),
    #[error("it is a safetensors file, but not a cellshift model")]
    Foreign,
    #[error("it has format version {0}, and this release reads up to {VERSION}; update cellshift")]
    Newer(u32),
    #[error("it is damaged: its contents do not match its checksum")]
    Checksum,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Numbers {
    Single(Vec<f32>),
    Double(Vec<f64>),
    Integer(Vec<i32>),
    Bytes(Vec<u8>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    pub name: String,
    /// Slowest index first.
    pub shape: Vec<usize>,
    pub numbers: Numbers,
}

#[derive(Debug, PartialEq)]
pub struct Model {
    /// JSON that says how the tensors make up the model.
    pub manifest: String,
    pub tensors: Vec<Tensor>,
}

impl Model {
    /// The oldest that can hold it, so that older releases read all that they can.
    fn version(&self) -> u32 {
        if self.tensors.iter().any(|tensor| tensor.name.starts_with(DENSITIES)) {
            3
        } else if self.tensors.iter().any(|tensor| matches!(tensor.numbers, Numbers::Bytes(_))) {
            2
        } else {
            1
        }
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        let encoded: Vec<_> = self.tensors.iter().map(|tensor| encode(&tensor.numbers)).collect();
        let views = self.tensors.iter().zip(&encoded).map(|(tensor, (dtype, bytes))| {
            Ok((tensor.name.clone(), TensorView::new(*dtype, tensor.shape.clone(), bytes)?))
        });
        let mut views = views.collect::<Result<Vec<_>, Error>>()?;
        let metadata = [
            ("format", FORMAT.to_owned()),
            ("version", self.version().to_string()),
            ("checksum", checksum(&self.manifest, &mut views)),
            ("manifest", self.manifest.clone()),
        ];
        Ok(safetensors::serialize(views, Some(metadata.map(|(key, value)| (key.to_owned(), value)).into()))?)
    }

    /// Tensors come back in order of name.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let metadata: HashMap<_, _> =
            SafeTensors::read_metadata(bytes)?.1.metadata().clone().unwrap_or_default();
        let field = |key: &str| metadata.get(key).ok_or(Error::Foreign);
        if field("format")? != FORMAT {
            return Err(Error::Foreign);
        }
        let version = match field("version")?.parse() {
            Ok(version @ 1..=VERSION) => version,
            Ok(version) if version > VERSION => return Err(Error::Newer(version)),
            _ => return Err(Error::Foreign),
        };
        let (manifest, mut views) = (field("manifest")?.clone(), SafeTensors::deserialize(bytes)?.tensors());
        if *field("checksum")? != checksum(&manifest, &mut views) {
            return Err(Error::Checksum);
        }
        let tensor = |(name, view): (String, TensorView)| {
            Ok(Tensor { name, shape: view.shape().to_vec(), numbers: decode(&view)? })
        };
        let model = Self { manifest, tensors: views.into_iter().map(tensor).collect::<Result<_, Error>>()? };
        // Version 1 promises to hold no code.
        if model.version() > version { Err(Error::Foreign) } else { Ok(model) }
    }
}

/// CRC-32 of the manifest, then of each tensor's name, type and bytes in order of name.
fn checksum(manifest: &str, views: &mut [(String, TensorView)]) -> String {
    views.sort_by(|a, b| a.0.cmp(&b.0));
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(manifest.as_bytes());
    for (name, view) in &*views {
        hasher.update(name.as_bytes());
        hasher.update(view.dtype().to_string().as_bytes());
        hasher.update(view.data());
    }
    format!("{:08x}", hasher.finalize())
}

fn encode(numbers: &Numbers) -> (Dtype, Vec<u8>) {
    match numbers {
        Numbers::Single(values) => {
            (Dtype::F32, values.iter().flat_map(|value| value.to_le_bytes()).collect())
        }
        Numbers::Double(values) => {
            (Dtype::F64, values.iter().flat_map(|value| value.to_le_bytes()).collect())
        }
        Numbers::Integer(values) => {
            (Dtype::I32, values.iter().flat_map(|value| value.to_le_bytes()).collect())
        }
        Numbers::Bytes(values) => (Dtype::U8, values.clone()),
    }
}

fn decode(view: &TensorView) -> Result<Numbers, Error> {
    fn each<T, const N: usize>(bytes: &[u8], convert: fn([u8; N]) -> T) -> Vec<T> {
        bytes.as_chunks().0.iter().copied().map(convert).collect()
    }
    match view.dtype() {
        Dtype::F32 => Ok(Numbers::Single(each(view.data(), f32::from_le_bytes))),
        Dtype::F64 => Ok(Numbers::Double(each(view.data(), f64::from_le_bytes))),
        Dtype::I32 => Ok(Numbers::Integer(each(view.data(), i32::from_le_bytes))),
        Dtype::U8 => Ok(Numbers::Bytes(view.data().to_vec())),
        _ => Err(Error::Foreign),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn model() -> Model {
        let tensor = |name: &str, shape: &[usize], numbers| Tensor {
            name: name.into(),
            shape: shape.to_vec(),
            numbers,
        };
        let tensors = vec![
            tensor("a", &[2, 1], Numbers::Single(vec![1.5, -2.0])),
            tensor("b", &[1], Numbers::Double(vec![0.1])),
            tensor("c", &[2], Numbers::Integer(vec![i32::MIN, 7])),
        ];
        Model { manifest: r#"{"µ": "x"}"#.into(), tensors }
    }

    #[test]
    fn no_flipped_bit_or_cut_gives_another_model() {
        let bytes = model().to_bytes().unwrap();
        assert_eq!(Model::from_bytes(&bytes).unwrap(), model());
        for at in 0..bytes.len() {
            assert!(Model::from_bytes(&bytes[..at]).is_err());
            for bit in 0..8 {
                let mut damaged = bytes.clone();
                damaged[at] ^= 1 << bit;
                assert!(
                    Model::from_bytes(&damaged).map_or(true, |read| read == model()),
                    "byte {at}, bit {bit}"
                );
            }
        }
    }

    fn relabelled(model: &Model, from: char, to: u8) -> Result<Model, Error> {
        let mut bytes = model.to_bytes().unwrap();
        let key = format!(r#""version":"{from}""#);
        let at = bytes.windows(key.len()).position(|window| window == key.as_bytes()).unwrap();
        bytes[at + key.len() - 2] = to;
        Model::from_bytes(&bytes)
    }

    #[test]
    fn a_newer_version_is_named() {
        assert!(matches!(relabelled(&model(), '1', b'4'), Err(Error::Newer(4))));
    }

    #[test]
    fn densities_make_version_3() {
        let mut model = model();
        model.tensors[2].name = "densities.1.means".into();
        assert_eq!(relabelled(&model, '3', b'3').unwrap(), model);
        assert!(matches!(relabelled(&model, '3', b'2'), Err(Error::Foreign)));
    }

    #[test]
    fn version_1_holds_no_bytes() {
        let mut model = model();
        model.tensors.push(Tensor {
            name: "d".into(),
            shape: vec![2],
            numbers: Numbers::Bytes(vec![0, 255]),
        });
        assert_eq!(relabelled(&model, '2', b'2').unwrap(), model);
        assert!(matches!(relabelled(&model, '2', b'1'), Err(Error::Foreign)));
    }
}
