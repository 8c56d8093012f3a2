//! Trains and applies a TorchScript module in place of the built-in dense network.
//!
//! libtorch runs the module and its optimiser. The batches, the losses, the training loop and everything that
//! is done with a prediction come from `cellshift-core`.

mod inspect;
mod learner;
mod predictor;
mod runtime;
mod script;

pub use inspect::{Flaw, inspect};
pub use learner::ScriptLearner;
pub use predictor::ScriptPredictor;
pub use runtime::parse_device;
pub use script::Script;
