//! The entry points of `read_fcs()` and `write_fcs()`.

use cellshift_core::cells::Panel;
use cellshift_formats::fcs::{DataSet, Layout, Output, write};
use extendr_api::prelude::*;

use crate::bridge::convert::{
    elements, field, flag, optional, outcome, positions, reals, strings, text, to_reals,
};
use crate::bridge::files::stamped;
use crate::bridge::matrices::values;
use crate::bridge::source::with_source;

/// Describes the data set that begins at `base`.
#[extendr]
fn open_fcs(file: Robj, base: f64) -> Robj {
    let opened = stamped(&file).with(|file| {
        let set = DataSet::parse(file, base as u64)?;
        set.require_complete(file).map(|()| set)
    });
    outcome(opened, |set| {
        let tops = |scaled| to_reals(set.channels.iter().map(|channel| channel.top(scaled).unwrap_or(1.0)));
        let channels = || set.channels.iter();
        list!(
            next_base = set.next.map(|next| next as f64),
            events = set.events as f64,
            uncounted = set.uncounted as f64,
            has_logarithmic_floats = channels().any(|channel| channel.has_doubtful_scale()),
            channels = channels().map(|channel| channel.name.as_str()).collect_robj(),
            antigens = channels().map(|channel| channel.antigen.as_deref().unwrap_or("")).collect_robj(),
            stored_ranges = tops(false),
            scaled_ranges = tops(true),
            keywords = set.keywords.0.keys().map(String::as_str).collect_robj(),
            values = set.keywords.0.values().map(String::as_str).collect_robj()
        )
        .into()
    })
}

/// Whether the files were written, which they are not if single precision would change a whole number.
#[extendr]
fn write_fcs(source: Robj, files: Robj, ranges: Robj, double: Robj, control: Robj) -> Robj {
    let layout = Layout { ranges: reals(&ranges).to_vec(), double: flag(&double) };
    let files = elements(&files);
    let described = files.iter().map(|file| {
        let [keywords, texts] = ["keywords", "values"].map(|name| strings(&field(file, name)));
        (
            text(&field(file, "path")).to_owned(),
            optional(field(file, "cells")).as_ref().map(positions),
            elements(&field(file, "added")).iter().map(values).collect(),
            keywords.into_iter().zip(texts).collect(),
        )
    });
    let described: Vec<_> = described.collect();
    let written = with_source(&source, &control, |source, monitor| {
        let output = |(path, cells, added, keywords)| {
            let panel = Panel { source, cells, markers: (0..source.genes()).collect(), cofactors: None };
            Output { path, panel, added, keywords }
        };
        write(&described.into_iter().map(output).collect::<Vec<_>>(), layout, monitor)
    });
    outcome(written, Robj::from)
}

extendr_module! {
    mod fcs;
    fn open_fcs;
    fn write_fcs;
}
