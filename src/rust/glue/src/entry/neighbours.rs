//! The entry point of `individuality()`.

use cellshift_core::Error;
use cellshift_core::neighbours::{Points, Posteriors, Reach, Samples};
use extendr_api::prelude::*;

use crate::bridge::convert::{count, field, flag, indices, integers, optional, outcome, reals, to_matrix};
use crate::bridge::source::with_panel;

#[extendr]
fn sample_posteriors(source: Robj, panel: Robj, options: Robj, control: Robj) -> Robj {
    let option = |name: &str| field(&options, name);
    let samples =
        Samples { of_cell: indices(&option("samples")), weights: reals(&option("weights")).to_vec() };
    let graph =
        optional(option("graph")).map(|graph| ["starts", "rows"].map(|name| integers(&field(&graph, name))));
    let reach = optional(option("radius"))
        .map_or_else(|| Reach::Nearest(count(&option("k"))), |radius| Reach::Within(reals(&radius)[0]));
    let (cosine, median) = (flag(&option("cosine")), flag(&option("median")));

    let found = with_panel(&source, &panel, &control, |panel, monitor| {
        let posteriors = if let Some([starts, neighbours]) = graph {
            Posteriors::from_graph(starts, neighbours, &samples)?
        } else {
            let rows = panel.exact_rows(monitor)?;
            let points = match cosine {
                false => Points::new(panel.width(), rows),
                true => Points::on_sphere(panel.width(), rows).map_err(|_| {
                    Error::Source("a cell is zero in every marker, so it has no cosine distance".into())
                })?,
            };
            Posteriors::from_points(points, &samples, reach, monitor)?
        };
        Ok((posteriors.similarity(median), posteriors))
    });
    outcome(found, |(similarity, posteriors)| {
        let (mut rows, mut values) =
            (Robj::from(Integers::new(posteriors.entries())), Robj::from(Doubles::new(posteriors.entries())));
        let starts = posteriors.write_columns(
            rows.as_integer_slice_mut().expect("integers"),
            values.as_real_slice_mut().expect("doubles"),
        );
        let isolated = posteriors.cells_without_neighbours() as i32;
        list!(
            similarity = to_matrix(similarity.as_ref()),
            starts = starts,
            rows = rows,
            values = values,
            isolated = isolated
        )
        .into()
    })
}

extendr_module! {
    mod neighbours;
    fn sample_posteriors;
}
