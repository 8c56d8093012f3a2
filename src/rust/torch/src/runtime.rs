//! libtorch's global state: threads, random numbers and devices.

use std::cell::Cell;
use std::sync::{Mutex, MutexGuard, PoisonError};

use cellshift_core::Error;
use tch::{Cuda, Device, TchError};

/// A lock to hold while using libtorch's one random generator, or while changing any of its global state.
pub fn exclusive() -> MutexGuard<'static, ()> {
    static LOCK: Mutex<()> = Mutex::new(());
    LOCK.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Must be called on each thread before it uses libtorch. The settings belong to the thread, and last as long as it.
pub fn prepare_thread() {
    thread_local!(static IS_PREPARED: Cell<bool> = const { Cell::new(false) });
    if !IS_PREPARED.replace(true) {
        let _alone = exclusive();
        // libtorch's own threads would make sums depend on their number, and can hang after a fork.
        tch::set_num_threads(1);
        // libtorch would otherwise rewrite a graph after its first runs, so the last digits
        // would depend on their order.
        tch::jit::set_graph_executor_optimize(false);
    }
}

/// `name` is `cpu`, `mps`, `cuda` or `cuda:` and a number. R has checked that.
pub fn parse_device(name: &str) -> Device {
    match name.strip_prefix("cuda") {
        Some(rest) => Device::Cuda(rest.trim_start_matches(':').parse().unwrap_or(0)),
        None if name == "mps" => Device::Mps,
        None => Device::Cpu,
    }
}

pub fn is_available(device: Device) -> bool {
    match device {
        Device::Cuda(index) => (index as i64) < Cuda::device_count(),
        Device::Mps => tch::utils::has_mps(),
        _ => true,
    }
}

/// Extracts the cause of an error. libtorch puts the script's traceback before it, and its own traceback after it.
pub fn cause(error: &TchError) -> String {
    let text = match error {
        TchError::Torch(text) | TchError::Shape(text) => text.clone(),
        other => other.to_string(),
    };
    let own = text.split("Exception raised from").next().unwrap_or_default();
    own.trim().lines().last().unwrap_or_default().trim().trim_end_matches('.').to_owned()
}

pub fn failure(error: TchError) -> Error {
    Error::Source(format!("the module failed: {}", cause(&error)))
}
