//! One training loop and one way to predict, for the classifier and the autoencoder.
//!
//! A small dense network is built in. Another kind implements `Learner` and `Predictor`.

mod adam;
mod annealing;
mod batches;
mod census;
mod classify;
mod density;
mod layers;
mod learner;
mod loss;
mod predictor;
mod ranges;
mod reconstruct;
mod train;

pub use annealing::Annealing;
pub use batches::{Batch, Examples};
pub use census::{Census, GroupSums, Reference};
pub use classify::{Classified, Decision, Known, classify};
pub use density::{Densities, Density, Members, floors};
pub use layers::{Activation, Layer, Network};
pub use learner::{DenseLearner, Learner, Random};
pub use loss::Loss;
pub use predictor::{Outputs, Predictor};
pub use ranges::Ranges;
pub use reconstruct::{Ensemble, Reconstruction, Sums, Wanted, reconstruct};
pub use train::{Settings, Task, Trained, train};
