//! The entry points that compare cell types with each other, and that predict an outcome.

use cellshift_core::comparison::{SummarisedType, with_rates};
use cellshift_core::genes::{self, Among, Member};
use cellshift_core::outcome::{self, Fold, Study};
use extendr_api::prelude::*;

use crate::bridge::convert::{
    Element, count, elements, field, matrix, optional, outcome, positions, to_list,
};
use crate::bridge::session::Session;
use crate::bridge::summaries::{background, contrast, from_effects, summarised_types};

fn among(own: Element) -> Among {
    Among { units: positions(&field(&own, "units")), contrast: contrast(&own) }
}

/// The types that have a contrast are compared. Each gets the fits of all of them, of the rest, and of its difference.
#[extendr]
fn across_types(types: Robj, wanted: Robj, control: Robj) -> Robj {
    let (types, background, all) =
        (summarised_types(&types), background(&wanted), among(field(&wanted, "all")));
    let describe = |own: &Element| {
        let [rest, difference] = ["rest", "difference"].map(|name| optional(field(own, name)).map(among));
        (positions(&field(own, "genes")), rest, difference)
    };
    let members: Vec<_> = elements(&field(&wanted, "members")).iter().map(describe).collect();
    let is_wanted = |own: &SummarisedType| !own.contrasts.is_empty();
    let found = Session::new(&control).run(|monitor| {
        let rates = with_rates(&types, (&background, &is_wanted), monitor, |_, rates| Ok(rates))?;
        let mut compared = Vec::new();
        for ((own, rates), (genes, rest, difference)) in
            types.iter().zip(rates).filter(|own| is_wanted(own.0)).zip(members)
        {
            let (units, contrast) = (&own.observations.shared, &own.contrasts[0].0);
            compared.push(Member { rates: rates?, genes, units, contrast, rest, difference });
        }
        genes::across_types(&compared, &all, monitor)
    });
    outcome(found, |found| {
        let mut fits = found.into_iter().map(|own| own.map_or(r!(NULL), from_effects));
        let mut next = || fits.next().expect("two fits for each type");
        let all = next();
        let of_type = |own| match is_wanted(own) {
            true => list!(all = all.clone(), rest = next(), difference = next()).into(),
            false => r!(NULL),
        };
        to_list(types.iter().map(of_type))
    })
}

#[extendr]
fn cross_validate(study: Robj, held_out: Robj, control: Robj) -> Robj {
    let run = |start: &mut usize, size: &Element| {
        *start += count(size);
        Some(*start - count(size)..*start)
    };
    let study = Study {
        features: matrix(&field(&study, "features")),
        blocks: elements(&field(&study, "sizes")).iter().scan(0, run).collect(),
        replicate: positions(&field(&study, "replicate")),
        outcomes: matrix(&field(&study, "outcomes")),
        events: optional(field(&study, "events")).map(|events| matrix(&events)),
    };
    let held_out: Vec<Vec<usize>> = elements(&held_out).iter().map(positions).collect();
    let found = Session::new(&control).run(|monitor| outcome::cross_validate(&study, &held_out, monitor));
    let of_fold = |Fold { pairs, agreeing, scores, weights, intercept }| {
        list!(pairs = pairs, agreeing = agreeing, scores = scores, weights = weights, intercept = intercept)
            .into()
    };
    outcome(found, |folds| to_list(folds.into_iter().map(of_fold)))
}

extendr_module! {
    mod findings;
    fn across_types;
    fn cross_validate;
}
