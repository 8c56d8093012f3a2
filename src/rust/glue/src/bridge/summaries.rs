//! R's summaries of cell types, the contrasts between their units, and the genes' effects that go back.

use cellshift_core::comparison::SummarisedType;
use cellshift_core::genes::GeneEffect;
use cellshift_core::rows::{Contrast, Design, Rows};
use cellshift_core::summary::{Background, Observations, Summary};
use extendr_api::prelude::*;
use faer::Mat;

use super::convert::{
    Element, count, elements, factor, field, flag, integers, matrix, optional, positions, reals, to_matrix,
    to_reals,
};
use super::matrices::values;

/// From the `group`, position `at` and `weight` of each entry.
fn weighted_groups(entries: &Element) -> Vec<Vec<(usize, f64)>> {
    let [groups, members] = ["group", "at"].map(|name| positions(&field(entries, name)));
    let mut found = vec![Vec::new(); groups.iter().max().map_or(0, |last| last + 1)];
    for ((group, at), &weight) in groups.into_iter().zip(members).zip(reals(&field(entries, "weight"))) {
        found[group].push((at, weight));
    }
    found
}

pub fn rows(rows: &Robj) -> Rows {
    let replicate = |&code: &i32| (code > 0).then(|| code as usize - 1);
    Rows {
        weights: weighted_groups(&field(rows, "weights")),
        design: Design::new(matrix(&field(rows, "design"))),
        between: reals(&field(rows, "between")).to_vec(),
        kind: factor(&field(rows, "kind")),
        replicate: integers(&field(rows, "replicate")).iter().map(replicate).collect(),
    }
}

pub fn contrast(contrast: &Robj) -> Contrast {
    Contrast {
        rows: rows(contrast),
        class: factor(&field(contrast, "class")),
        family: factor(&field(contrast, "family")),
        stratum: factor(&field(contrast, "stratum")),
        is_flipped: integers(&field(contrast, "flipped")).iter().map(|&own| own == 1).collect(),
        arms: weighted_groups(&field(contrast, "arms")),
        has_many_arms: flag(&field(contrast, "has_many_arms")),
        is_testable: flag(&field(contrast, "is_testable")),
    }
}

fn with_samples(own: &Element) -> (Contrast, Option<Rows>) {
    (contrast(own), optional(field(own, "samples")).map(|samples| rows(&samples)))
}

pub fn summarised_types(types: &Robj) -> Vec<SummarisedType<'_>> {
    elements(types).iter().map(summarised_type).collect()
}

fn summarised_type<'a>(own: &Element<'a>) -> SummarisedType<'a> {
    let numbers = |name: &str| reals(&field(own, name));
    // A sample that is in no unit has the code zero.
    let mut samples = vec![Vec::new(); count(&field(own, "units"))];
    for (sample, &unit) in integers(&field(own, "unit_of_sample")).iter().enumerate().filter(|own| *own.1 > 0)
    {
        samples[unit as usize - 1].push(sample);
    }
    let [cells, size, sampling] = ["cells", "size", "sampling"].map(|name| numbers(name).to_vec());
    SummarisedType {
        summary: Summary {
            are_counts: flag(&field(own, "are_counts")),
            sums: values(&field(own, "sums")),
            squares: numbers("squares"),
            detected: numbers("detected"),
            slopes: numbers("slopes"),
        },
        observations: Observations {
            samples,
            shared: positions(&field(own, "shared")),
            cells,
            size,
            sampling,
        },
        is_pooled: flag(&field(own, "is_pooled")),
        witnesses: positions(&field(own, "witnesses")),
        contrasts: elements(&field(own, "contrasts")).iter().map(with_samples).collect(),
        groups: optional(field(own, "groups")).map(|groups| factor(&groups)),
    }
}

pub fn background(request: &Robj) -> Background {
    Background {
        set_aside: positions(&field(request, "set_aside")),
        removes_ambient: flag(&field(request, "ambient")),
        with_size_factors: flag(&field(request, "size_factors")),
    }
}

pub fn from_effects((effects, residuals): (Vec<GeneEffect>, Mat<f64>)) -> Robj {
    let each = |read: fn(&GeneEffect) -> f64| to_reals(effects.iter().map(read));
    list!(
        genes = effects.iter().map(|effect| effect.gene as i32 + 1).collect_robj(),
        estimate = each(|effect| effect.estimate),
        low = each(|effect| effect.low),
        high = each(|effect| effect.high),
        se = each(|effect| effect.standard_error),
        statistic = each(|effect| effect.statistic),
        df = each(|effect| effect.df),
        p = each(|effect| effect.p),
        residuals = to_matrix(residuals.transpose())
    )
    .into()
}
