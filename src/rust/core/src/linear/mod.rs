//! Principal components and linear mixed models.

mod covariance;
mod criterion;
mod cross_products;
mod factor;
mod lanczos;
mod pca;
mod reml;
mod slices;

pub use cross_products::{CrossProducts, MixedModel, Response, Responses};
pub use factor::Factor;
pub use pca::{Pca, embed, pca};
pub use reml::{Coefficient, MixedFit, fit_each};
