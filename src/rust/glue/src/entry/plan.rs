//! The entry points of `plan_study()`.

use cellshift_core::comparison::{SummarisedType, with_rates};
use cellshift_core::parallel::Parallel;
use cellshift_core::plan::{Effect, Pilot, Power, Study, TTest, powers};
use extendr_api::prelude::*;

use crate::bridge::convert::{
    Element, elements, field, optional, outcome, positions, reals, to_list, to_reals,
};
use crate::bridge::session::Session;
use crate::bridge::summaries::{background, summarised_types};

/// Each type's power in each of the `studies`. A type has one contrast, or none if it is only a witness.
#[extendr]
fn plan_expression(types: Robj, wanted: Robj, control: Robj) -> Robj {
    let numbers = |name: &str| reals(&field(&wanted, name));
    let [rows, df, share, fraction, risk] = ["rows", "df", "share", "fraction", "risk"]
        .map(|name| reals(&field(&field(&wanted, "studies"), name)));
    let study = |at: usize| Study {
        rows: rows[at],
        df: df[at],
        share: share[at],
        fraction: fraction[at],
        risk: risk[at],
    };
    let studies: Vec<Study> = (0..rows.len()).map(study).collect();
    let plan = |own: &Element| {
        let contrast = elements(&field(own, "contrasts")).pop()?;
        let effect = match (optional(field(&contrast, "trust")), optional(field(&wanted, "changed"))) {
            (Some(trust), _) => Effect::Own { trust: reals(&trust)[0] },
            (None, Some(changed)) => Effect::Some { size: numbers("sizes")[0], genes: reals(&changed)[0] },
            (None, None) => Effect::ByGene(numbers("sizes")),
        };
        Some((positions(&field(&contrast, "like_plan")), effect))
    };
    let plans: Vec<_> = elements(&types).iter().map(plan).collect();
    let (types, background) = (summarised_types(&types), background(&wanted));
    let (genes, levels) = (positions(&field(&wanted, "genes")), [0, 1].map(|at| numbers("levels")[at]));

    let found = Session::new(&control).run(|monitor| {
        monitor.expect(types.len());
        let is_wanted = |own: &SummarisedType| !own.contrasts.is_empty();
        let pilots = with_rates(&types, (&background, &is_wanted), monitor, |own, rates| {
            Pilot::new(&rates, &own.contrasts[0].0, &genes, monitor)
        })?;
        Ok(pilots.into_iter().zip(&plans).par_map(|(pilot, plan)| {
            monitor.advance(1);
            let (pilot, (like_plan, effect)) = (pilot?, plan.as_ref().expect("a wanted type has a plan"));
            powers((&pilot, like_plan), effect, &studies, levels, monitor)
        }))
    });
    let of_type = |powers: Vec<Power>| {
        let each = |field: fn(&Power) -> f64| to_reals(powers.iter().map(field));
        list!(
            found = each(|own| own.found),
            level = each(|own| own.level),
            sparse = each(|own| own.sparse),
            df = each(|own| own.df),
            noncentrality = each(|own| own.noncentrality)
        )
        .into()
    };
    outcome(found, |found| to_list(found.into_iter().map(|own| outcome(own, of_type))))
}

/// The power of a t test for each true effect of `ratios` standard errors, with its own degrees of freedom.
#[extendr]
fn t_power(ratios: Robj, dfs: Robj, level: f64) -> Robj {
    to_reals(reals(&ratios).iter().zip(reals(&dfs)).map(|(&ratio, &df)| TTest::new(df, level).power(ratio)))
}

extendr_module! {
    mod plan;
    fn plan_expression;
    fn t_power;
}
