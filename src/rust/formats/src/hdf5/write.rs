//! Writes a tree of small nodes, and then cells as AnnData's matrix `X`, a block at a time.

use std::io::Write;

use cellshift_core::Monitor;
use cellshift_core::cells::{CellSource, for_each_sparse};
use hdf5_pure::{
    AttrValue, CharacterSet, DatasetBuilder, Datatype, EnumTypeBuilder, File, FileAccessProperties,
    FileBuilder, FileLocking, GroupBuilder, MaxExtent, StringPadding, SyncPolicy, make_i8_type,
};

use super::{Attribute, Column};
use crate::disk::Parsed;

pub struct Tree {
    pub attributes: Vec<(String, Attribute)>,
    /// A dataset has values, and a group has children.
    pub values: Option<Column>,
    pub children: Vec<(String, Tree)>,
}

/// Writes `root` and the matrix. The root's children must be groups. The values are written in single
/// precision if that keeps all of them exact, and otherwise the file is written again in double precision.
pub fn write(
    path: &str,
    root: &Tree,
    source: &dyn CellSource,
    cells: &[usize],
    monitor: &Monitor,
) -> Parsed<()> {
    let attempt = |is_single: bool| {
        write_nodes(path, root, [cells.len(), source.genes()], is_single)?;
        append_cells(path, source, cells, is_single, monitor)
    };
    attempt(true).or_else(|fault| if fault.is::<Inexact>() { attempt(false) } else { Err(fault) })
}

#[derive(Debug, thiserror::Error)]
#[error("a value does not fit single precision")]
struct Inexact;

fn write_nodes(path: &str, root: &Tree, shape: [usize; 2], is_single: bool) -> Parsed<()> {
    let mut file = FileBuilder::new();
    root.attributes.iter().for_each(|(name, value)| file.set_attr(name, attribute(value)));
    for (name, tree) in &root.children {
        let group = filled(file.create_group(name), tree)?;
        file.add_group(group.finish());
    }
    let mut matrix = file.create_group("X");
    matrix.set_attr("encoding-type", AttrValue::VarLenString("csr_matrix".into()));
    matrix.set_attr("encoding-version", AttrValue::VarLenString("0.1.0".into()));
    matrix.set_attr("shape", AttrValue::I64Array(shape.map(|size| size as i64).to_vec()));
    let chunk = (shape[0] * shape[1] / 64).clamp(1 << 8, 1 << 17) as u64;
    let growing = |dataset: &mut DatasetBuilder| {
        dataset.with_shape(&[0]).with_maxshape(&[MaxExtent::Unlimited]).with_chunks(&[chunk]);
    };
    let data = matrix.create_dataset("data");
    growing(if is_single { data.with_f32_data(&[]) } else { data.with_f64_data(&[]) });
    growing(matrix.create_dataset("indices").with_i32_data(&[]));
    growing(matrix.create_dataset("indptr").with_i64_data(&[]));
    file.add_group(matrix.finish());
    Ok(file.write(path)?)
}

fn filled(mut group: GroupBuilder, tree: &Tree) -> Parsed<GroupBuilder> {
    tree.attributes.iter().for_each(|(name, value)| group.set_attr(name, attribute(value)));
    for (name, child) in &tree.children {
        let Some(values) = &child.values else {
            let inner = filled(group.create_group(name), child)?;
            group.add_group(inner.finish());
            continue;
        };
        let dataset = group.create_dataset(name);
        match values {
            Column::Reals(values) => dataset.with_f64_data(values),
            Column::Integers(values) => dataset.with_i32_data(values),
            Column::Texts(texts) => {
                dataset.with_vlen_strings(&texts.iter().map(String::as_str).collect::<Vec<_>>())
            }
            &Column::Numbering(count) => {
                let size = count.to_string().len();
                let mut bytes = vec![0; count * size];
                (0..)
                    .zip(bytes.chunks_mut(size))
                    .try_for_each(|(number, mut out)| write!(out, "{number}"))?;
                let text = Datatype::String {
                    size: size as u32,
                    padding: StringPadding::NullPad,
                    charset: CharacterSet::Utf8,
                };
                dataset.with_raw_data(text, bytes, count as u64)
            }
            Column::Flags(flags) => {
                let boolean =
                    EnumTypeBuilder::with_base(make_i8_type()).value("FALSE", 0).value("TRUE", 1).build()?;
                dataset.with_enum_u8_data(boolean, &flags.iter().map(|&flag| flag.into()).collect::<Vec<_>>())
            }
            Column::Fields(_) | Column::Unsupported => unreachable!("only plain columns are written"),
        };
        for (name, value) in &child.attributes {
            dataset.set_attr(name, attribute(value));
        }
    }
    Ok(group)
}

fn attribute(value: &Attribute) -> AttrValue {
    match value {
        Attribute::Text(text) => AttrValue::VarLenString(text.clone()),
        Attribute::Texts(texts) => AttrValue::VarLenStringArray(texts.clone()),
        Attribute::Integers(values) => AttrValue::I64(values[0]),
    }
}

fn append_cells(
    path: &str,
    source: &dyn CellSource,
    cells: &[usize],
    is_single: bool,
    monitor: &Monitor,
) -> Parsed<()> {
    // No other process knows of the new file, and many network disks have no locks.
    let access = FileAccessProperties::new().with_locking(FileLocking::Disabled);
    let file = File::open_rw_with_options(path, access.with_sync_policy(SyncPolicy::OnClose))?;
    let (mut data, mut indices) = (file.dataset("X/data")?, file.dataset("X/indices")?);
    let (mut starts, mut genes, mut bytes) = (vec![0i64], Vec::<i32>::new(), Vec::<u8>::new());
    for_each_sparse(source, cells, monitor, |own_genes, values| -> Parsed<()> {
        starts.push(starts[starts.len() - 1] + values.len() as i64);
        genes.extend_from_slice(own_genes);
        if !is_single {
            bytes.extend(values.iter().flat_map(|value| value.to_le_bytes()));
        } else if values.iter().all(|&value| f64::from(value as f32) == value || value.is_nan()) {
            bytes.extend(values.iter().flat_map(|&value| (value as f32).to_le_bytes()));
        } else {
            return Err(Inexact.into());
        }
        if !genes.is_empty() && (genes.len() >= 1 << 22 || starts.len() > cells.len()) {
            data.append_raw(&bytes)?;
            indices.append_raw(&genes.iter().flat_map(|gene| gene.to_le_bytes()).collect::<Vec<_>>())?;
            // Without this, closing the file would wait for all of it to reach the disk, even after Ctrl-C.
            file.sync()?;
            bytes.clear();
            genes.clear();
        }
        Ok(())
    })?;
    file.dataset("X/indptr")?.append(&starts)?;
    Ok(file.close()?)
}
