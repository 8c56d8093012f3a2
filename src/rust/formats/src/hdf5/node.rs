//! Groups, attributes, and datasets that are small enough to read whole.

use std::fs::File;

use cellshift_core::Result;
use hdf5_pure::{AttrValue, CompoundMember, Dataset, Datatype};

use super::array::Number;
use super::heap;
use crate::disk::{Parsed, Stamped};

pub enum Attribute {
    Text(String),
    Texts(Vec<String>),
    Integers(Vec<i64>),
}

pub enum Column {
    Reals(Vec<f64>),
    Integers(Vec<i32>),
    Flags(Vec<bool>),
    Texts(Vec<String>),
    /// This many strings, numbered from "0". It is used only for writing, to spare R from making millions of names.
    Numbering(usize),
    /// The named columns of a compound dataset.
    Fields(Vec<(String, Column)>),
    Unsupported,
}

pub struct Node {
    pub attributes: Vec<(String, Attribute)>,
    /// A group's members.
    pub children: Option<Vec<String>>,
    pub shape: Vec<u64>,
    /// The values of a dataset with one dimension, if they were asked for.
    pub values: Option<Column>,
}

impl Node {
    /// `None` if the file has nothing of that name.
    pub fn read(file: &Stamped, name: &str, with_values: bool) -> Result<Option<Self>> {
        file.with(|bytes| {
            let opened = super::open(file)?;
            let (parent, own) = name.rsplit_once('/').unwrap_or(("", name));
            let group = |name: &str| if name.is_empty() { Ok(opened.root()) } else { opened.group(name) };
            let has = |names: Vec<String>| names.iter().any(|name| name == own);
            let (attributes, children, shape, values);
            if name.is_empty() || has(group(parent)?.groups()?) {
                let group = group(name)?;
                attributes = group.attrs()?;
                (children, shape, values) =
                    (Some([group.groups()?, group.datasets()?].concat()), Vec::new(), None);
            } else if has(group(parent)?.datasets()?) {
                let dataset = opened.dataset(name)?;
                (attributes, children, shape) = (dataset.attrs()?, None, dataset.shape()?);
                let read = || super::require_room(&opened, &dataset).and_then(|()| column(bytes, &dataset));
                values = (with_values && shape.len() == 1).then(read).transpose()?;
            } else {
                return Ok(None);
            }
            let attributes =
                attributes.into_iter().filter_map(|(name, value)| Some((name, attribute(&value)?)));
            Ok(Some(Self { attributes: attributes.collect(), children, shape, values }))
        })
    }
}

fn attribute(value: &AttrValue) -> Option<Attribute> {
    value
        .as_strings()
        .map(|texts| Attribute::Texts(texts.to_vec()))
        .or_else(|| value.to_i64s().map(Attribute::Integers))
}

fn column(file: &File, dataset: &Dataset) -> Parsed<Column> {
    Ok(match dataset.datatype()? {
        Datatype::Compound { size, members } => {
            let records = dataset.read_raw()?;
            let field = |member: &CompoundMember| {
                Ok((member.name.clone(), field(file, &records, size as usize, member)?))
            };
            Column::Fields(members.iter().map(field).collect::<Parsed<_>>()?)
        }
        datatype @ (Datatype::FixedPoint(_) | Datatype::FloatingPoint(_) | Datatype::Enumeration { .. }) => {
            match Number::of(&datatype) {
                Some(number) => decoded(&datatype, number, &dataset.read_raw()?),
                None => numbers(&datatype, dataset.read_f64()?),
            }
        }
        Datatype::String { .. } | Datatype::VariableLength(_) => Column::Texts(dataset.read_string()?),
        _ => Column::Unsupported,
    })
}

fn field(file: &File, records: &[u8], size: usize, member: &CompoundMember) -> Parsed<Column> {
    let own = |width: usize| {
        let start = member.byte_offset as usize;
        records.chunks_exact(size.max(1)).filter_map(move |record| record.get(start..)?.get(..width))
    };
    Ok(match (&member.datatype, Number::of(&member.datatype)) {
        (datatype, Some(number)) => {
            decoded(datatype, number, &own(number.size()).collect::<Vec<_>>().concat())
        }
        (&Datatype::String { size, .. }, _) => {
            let text = |bytes| String::from_utf8_lossy(bytes).trim_end_matches('\0').to_owned();
            Column::Texts(own(size as usize).map(text).collect())
        }
        (Datatype::VariableLength(_), _) => Column::Texts(heap::strings(file, own(heap::REFERENCE))?),
        _ => Column::Unsupported,
    })
}

fn decoded(datatype: &Datatype, number: Number, bytes: &[u8]) -> Column {
    let values = number.reals(bytes);
    let texts =
        |text: fn([u8; 8]) -> String| Column::Texts(bytes.as_chunks().0.iter().copied().map(text).collect());
    // Integers this large are identifiers. Doubles could merge them, so they are read as text.
    match Some(number).filter(|_| values.iter().any(|x| x.abs() >= 2f64.powi(53))) {
        Some(Number::I64) => texts(|item| i64::from_le_bytes(item).to_string()),
        Some(Number::U64) => texts(|item| u64::from_le_bytes(item).to_string()),
        _ => numbers(datatype, values),
    }
}

fn numbers(datatype: &Datatype, values: Vec<f64>) -> Column {
    match datatype {
        // h5py stores booleans as an enumeration with these two members.
        Datatype::Enumeration { members, .. }
            if members.iter().map(|member| member.name.as_str()).eq(["FALSE", "TRUE"])
                && values.iter().all(|&x| x == 0.0 || x == 1.0) =>
        {
            Column::Flags(values.iter().map(|&x| x != 0.0).collect())
        }
        Datatype::FixedPoint(_) if values.iter().all(|x| x.abs() <= i32::MAX.into()) => {
            Column::Integers(values.iter().map(|&x| x as i32).collect())
        }
        _ => Column::Reals(values),
    }
}
