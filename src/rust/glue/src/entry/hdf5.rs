//! The entry points of `read_h5ad()`, `read_10x()` and `write_h5ad()`.

use cellshift_formats::disk::{Stamped, named};
use cellshift_formats::hdf5::{Attribute, Column, Matrix, Node, Tree, write};
use cellshift_formats::matrix_market;
use extendr_api::prelude::*;

use crate::bridge::convert::{
    Element, count, field, integers, optional, outcome, positions, reals, strings, text, to_reals,
};
use crate::bridge::files::{from_stamped, stamped};
use crate::bridge::source::with_source;

#[extendr]
fn stamp_file(path: &str) -> Robj {
    outcome(Stamped::new(path), from_stamped)
}

#[extendr]
fn read_node(file: Robj, name: &str, with_values: bool) -> Robj {
    outcome(Node::read(&stamped(&file), name, with_values), |node| {
        let Some(Node { attributes, children, shape, values }) = node else { return ().into() };
        let from_attribute = |value| match value {
            Attribute::Text(text) => text.into(),
            Attribute::Texts(texts) => to_strings(&texts),
            Attribute::Integers(values) => to_reals(values.into_iter().map(|value| value as f64)),
        };
        list!(
            attributes = named_list(attributes, from_attribute),
            children = children.map_or(r!(NULL), |names| to_strings(&names)),
            shape = to_reals(shape.into_iter().map(|size| size as f64)),
            values = values.map_or(r!(NULL), from_column)
        )
        .into()
    })
}

#[extendr]
fn inspect_matrix(file: Robj, name: &str, width: Robj, lines: Robj) -> Robj {
    outcome(Matrix::inspect(&stamped(&file), name, count(&width), count(&lines)), |shape| {
        list!(bytes_per_line = shape.bytes_per_line as f64, is_compressed = shape.is_compressed).into()
    })
}

#[extendr]
fn matrix_market_size(file: Robj) -> Robj {
    outcome(matrix_market::size(&stamped(&file)), |size| {
        list!(genes = f64::from(size.genes), cells = f64::from(size.cells), entries = size.entries as f64)
            .into()
    })
}

#[extendr]
fn write_anndata(source: Robj, cells: Robj, root: Robj, path: &str, control: Robj) -> Robj {
    let (cells, root) = (positions(&cells), tree(&root));
    let written = with_source(&source, &control, |source, monitor| {
        write(path, &root, source, &cells, monitor).map_err(|fault| named(path, fault))
    });
    outcome(written, |()| ().into())
}

/// R's strings cannot hold a zero byte.
fn to_strings(texts: &[String]) -> Robj {
    texts.iter().map(|text| text.split('\0').next().unwrap_or_default()).collect_robj()
}

fn named_list<T>(items: Vec<(String, T)>, convert: impl Fn(T) -> Robj) -> Robj {
    let (names, values): (Vec<String>, Vec<Robj>) =
        items.into_iter().map(|(name, item)| (name, convert(item))).unzip();
    List::from_names_and_values(names, values).expect("a name for each").into()
}

fn from_column(column: Column) -> Robj {
    match column {
        Column::Reals(values) => values.into(),
        Column::Integers(values) => values.into(),
        Column::Flags(flags) => flags.into_iter().collect_robj(),
        Column::Texts(texts) => to_strings(&texts),
        Column::Fields(fields) => named_list(fields, from_column),
        Column::Numbering(_) | Column::Unsupported => ().into(),
    }
}

fn tree(node: &Robj) -> Tree {
    fn named<T>(list: Element, convert: impl Fn(&Robj) -> T) -> Vec<(String, T)> {
        let list = list.as_list().unwrap_or_default();
        list.iter().map(|(name, value)| (name.to_owned(), convert(&value))).collect()
    }
    let attribute = |value: &Robj| match value.rtype() {
        Rtype::Strings if value.inherits("AsIs") => Attribute::Texts(strings(value)),
        Rtype::Strings => Attribute::Text(text(value).to_owned()),
        _ => Attribute::Integers(vec![integers(value)[0].into()]),
    };
    let values = optional(field(node, "values")).map(|values| match values.rtype() {
        Rtype::Doubles => Column::Reals(reals(&values).to_vec()),
        Rtype::Integers => Column::Integers(integers(&values).to_vec()),
        Rtype::Logicals => {
            Column::Flags(values.as_logical_slice().expect("flags").iter().map(Rbool::is_true).collect())
        }
        _ => Column::Texts(strings(&values)),
    });
    let values = values.or(optional(field(node, "numbering")).map(|cells| Column::Numbering(count(&cells))));
    Tree {
        attributes: named(field(node, "attributes"), attribute),
        values,
        children: named(field(node, "children"), tree),
    }
}

extendr_module! {
    mod hdf5;
    fn stamp_file;
    fn read_node;
    fn inspect_matrix;
    fn matrix_market_size;
    fn write_anndata;
}
