//! The entry points of `read_fcs()` and `write_fcs()`.

use std::fs::File;

use cellshift_formats::disk::named;
use cellshift_formats::fcs::{DataSet, Output, write};
use extendr_api::prelude::*;

use crate::bridge::convert::{elements, field, flag, outcome, strings, text};
use crate::bridge::files::stamped;
use crate::bridge::matrices::values;
use crate::bridge::source::with_panel;

/// Describes the data set that begins at `base`.
#[extendr]
fn open_fcs(file: Robj, base: f64) -> Robj {
    outcome(stamped(&file).with(|file| DataSet::parse(file, base as u64)), |set| {
        let channels = || set.channels.iter();
        list!(
            next_base = set.next.map(|next| next as f64),
            events = set.events as f64,
            uncounted = set.uncounted as f64,
            has_logarithmic_floats = channels().any(|channel| channel.has_doubtful_scale()),
            channels = channels().map(|channel| channel.name.as_str()).collect_robj(),
            antigens = channels().map(|channel| channel.antigen.as_deref().unwrap_or("")).collect_robj(),
            keywords = set.keywords.0.keys().map(String::as_str).collect_robj(),
            values = set.keywords.0.values().map(String::as_str).collect_robj()
        )
        .into()
    })
}

#[extendr]
fn write_fcs(source: Robj, panel: Robj, contents: Robj, control: Robj) -> Robj {
    let path = text(&field(&contents, "path")).to_owned();
    let output = Output {
        added: elements(&field(&contents, "added")).iter().map(values).collect(),
        keywords: strings(&field(&contents, "keywords"))
            .into_iter()
            .zip(strings(&field(&contents, "values")))
            .collect(),
        double: flag(&field(&contents, "double")),
    };
    let written = with_panel(&source, &panel, &control, |panel, monitor| {
        let file = File::create(&path).map_err(Into::into);
        file.and_then(|mut file| write(&mut file, panel, &output, monitor))
            .map_err(|fault| named(&path, fault))
    });
    outcome(written, |()| ().into())
}

extendr_module! {
    mod fcs;
    fn open_fcs;
    fn write_fcs;
}
