//! Entry points that look at cells or normalise them.

use cellshift_core::cells::pearson::{self, GeneModel};
use cellshift_core::cells::{for_each_sparse, form_matrix, relative_means, survey};
use cellshift_core::linear::embed;

use extendr_api::prelude::*;

use crate::bridge::convert::{count, matrix_mut, outcome, positions, reals, to_list, to_matrix, to_reals};
use crate::bridge::recipe::recipe;

use crate::bridge::source::{with_groups, with_source};

#[extendr]
fn mean_counts(source: Robj, groups: Robj, depth: Robj, control: Robj) -> Robj {
    let depth = reals(&depth);
    let means = with_groups((&source, &groups, &control), |source, groups, monitor| {
        relative_means(source, groups, depth, monitor)
    });
    outcome(means, Robj::from)
}

#[extendr]
fn embed_cells(
    source: Robj,
    basis: Robj,
    groups: Robj,
    steps: Robj,
    components: Robj,
    control: Robj,
) -> Robj {
    let (basis, recipe, wanted) = (positions(&basis), recipe(&steps), count(&components));
    let scores = with_groups((&source, &groups, &control), |source, groups, monitor| {
        embed(source, &recipe, (&basis, groups), wanted, monitor)
    });
    outcome(scores, |scores| to_list(scores.iter().map(|group| to_matrix(group.as_ref()))))
}

#[extendr]
fn survey_cells(source: Robj, groups: Robj, control: Robj) -> Robj {
    let surveys = with_groups((&source, &groups, &control), survey);
    outcome(surveys, |surveys| {
        to_list(surveys.into_iter().map(|group| {
            list!(
                whole_numbers = group.whole_numbers,
                smallest = group.smallest,
                largest = group.largest,
                depth = group.depth,
                ordinary_depth = group.ordinary_depth
            )
            .into()
        }))
    })
}

#[extendr]
fn fit_pearson(source: Robj, cells: Robj, depth: Robj, control: Robj) -> Robj {
    let (cells, depth) = (positions(&cells), reals(&depth));
    let model =
        with_source(&source, &control, |source, monitor| pearson::fit(source, &cells, depth, monitor));
    outcome(model, |model| {
        let each = |parameter: fn(GeneModel) -> f64| {
            to_reals(model.genes.iter().map(|gene| gene.map_or(f64::na(), parameter)))
        };
        list!(
            intercept = each(|gene| gene.intercept),
            slope = each(|gene| gene.slope),
            theta = each(|gene| gene.theta),
            clip = model.clip
        )
        .into()
    })
}

/// Fills `out`, genes × cells.
#[extendr]
fn fill_matrix(source: Robj, cells: Robj, steps: Robj, mut out: Robj, control: Robj) -> Robj {
    let (cells, recipe) = (positions(&cells), recipe(&steps));
    let target = matrix_mut(&mut out);
    let filled = with_source(&source, &control, |source, monitor| {
        form_matrix(source, &cells, &recipe, target, monitor)
    });
    outcome(filled, |()| ().into())
}

/// Each cell's number of values that are not zero.
#[extendr]
fn count_entries(source: Robj, cells: Robj, control: Robj) -> Robj {
    let cells = positions(&cells);
    let counts = with_source(&source, &control, |source, monitor| {
        let mut counts = Vec::with_capacity(cells.len());
        let count = |genes: &[i32], _: &[f64]| {
            counts.push(genes.len() as f64);
            Ok(())
        };
        for_each_sparse(source, &cells, monitor, count).map(|()| counts)
    });
    outcome(counts, Robj::from)
}

/// Fills the slots of a sparse matrix, whose lengths `count_entries` gave.
#[extendr]
fn fill_entries(source: Robj, cells: Robj, mut rows: Robj, mut values: Robj, control: Robj) -> Robj {
    let cells = positions(&cells);
    let mut rows = rows.as_integer_slice_mut().unwrap_or_default();
    let mut values = values.as_real_slice_mut().unwrap_or_default();
    let filled = with_source(&source, &control, |source, monitor| {
        for_each_sparse(source, &cells, monitor, |genes, own| {
            rows.split_off_mut(..genes.len()).expect("room for the cell").copy_from_slice(genes);
            values.split_off_mut(..genes.len()).expect("room for the cell").copy_from_slice(own);
            Ok(())
        })
    });
    outcome(filled, |()| ().into())
}

#[extendr]
fn require_memory(bytes: f64) -> Robj {
    outcome(cellshift_core::memory::require(bytes as usize), |()| ().into())
}

extendr_module! {
    mod cells;
    fn survey_cells;
    fn mean_counts;
    fn embed_cells;
    fn fit_pearson;
    fn fill_matrix;
    fn count_entries;
    fn fill_entries;

    fn require_memory;
}
