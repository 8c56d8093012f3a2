//! The entry point of `plan_study()`.

use cellshift_core::summary::{Background, Rates};
use extendr_api::prelude::*;

use crate::bridge::convert::{field, optional, outcome, positions, reals, to_list, to_matrix};
use crate::bridge::session::Session;
use crate::bridge::summaries::summarised_types;

/// Each type's expression in each unit, with the noise that the tests would allow for.
#[extendr]
fn unit_rates(types: Robj, wanted: Robj, control: Robj) -> Robj {
    let (types, set_aside) = (summarised_types(&types), positions(&field(&wanted, "set_aside")));
    let pool = optional(field(&wanted, "pool")).map(|pool| reals(&pool));
    let background = Background { set_aside: &set_aside, pool, with_size_factors: true };
    let found = Session::new(&control).run(|_| {
        Ok(types
            .iter()
            .map(|own| Rates::new(&own.summary, &own.observations, background))
            .collect::<Vec<_>>())
    });
    let of_type = |rates: Rates| {
        list!(
            values = to_matrix(rates.values.transpose()),
            mean = rates.mean(),
            counting = rates.counting,
            sampling = rates.sampling,
            within = rates.within,
            detected = rates.detected
        )
        .into()
    };
    outcome(found, |found| to_list(found.into_iter().map(|own| outcome(own, of_type))))
}

extendr_module! {
    mod plan;
    fn unit_rates;
}
