//! The parts of a `cell_set` that are in files.

use cellshift_formats::disk::Stamped;
use cellshift_formats::fcs::{Events, Unmixing, Values};
use cellshift_formats::hdf5::{Matrix, Shape};
use cellshift_formats::scratch::Packed;
use extendr_api::prelude::{Robj, list};

use super::convert::{count, field, flag, optional, positions, reals, text};

pub fn stamped(file: &Robj) -> Stamped {
    let [path, stamp] = ["path", "stamp"].map(|name| text(&field(file, name)).to_owned());
    Stamped { path, stamp }
}

pub fn from_stamped(file: Stamped) -> Robj {
    list!(path = file.path, stamp = file.stamp).into()
}

pub fn events(part: &Robj) -> Events {
    let unmixing = optional(field(part, "unmixing")).map(|unmixing| Unmixing {
        channels: positions(&field(&unmixing, "channels")),
        inverse: reals(&field(&unmixing, "inverse")).to_vec(),
    });
    let values = if flag(&field(part, "raw")) { Values::Stored } else { Values::Scaled(unmixing) };
    let shape = (count(&field(part, "genes")), count(&field(part, "cells")));
    Events::new(stamped(&field(part, "file")), reals(&field(part, "base"))[0] as u64, shape, values)
}

/// `axes` names the part's counts of values in a stored line, and of lines.
pub fn hdf5_matrix(part: &Robj, axes: [&str; 2]) -> Matrix {
    let [width, lines] = axes.map(|name| count(&field(part, name)));
    let (bytes_per_line, is_compressed) =
        (reals(&field(part, "bytes_per_line"))[0] as usize, flag(&field(part, "is_compressed")));
    let shape = Shape { width, lines, bytes_per_line, is_compressed };
    Matrix::new(stamped(&field(part, "file")), text(&field(part, "name")).to_owned(), shape)
}

pub fn packed(part: &Robj) -> Packed {
    let shape = (count(&field(part, "genes")), count(&field(part, "cells")));
    Packed::new(stamped(&field(part, "copy")), shape, reals(&field(part, "bytes_per_cell"))[0] as usize)
}
