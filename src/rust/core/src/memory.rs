//! Refusing work that cannot fit. Rust aborts when an allocation fails, and Linux kills a process
//! that touches more than there is, so both must be foreseen.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::{Error, Result};

/// Asking the system what is free takes time, so smaller needs are left to the watch that the caller keeps.
const WORTH_ASKING: usize = 1 << 26;

static SHORTAGES: AtomicUsize = AtomicUsize::new(0);

/// For an allocator that has run out. Every monitor that exists then ends its work.
pub fn report_shortage() {
    SHORTAGES.fetch_add(1, Relaxed);
}

/// How many shortages there had been when this was made.
#[derive(Debug)]
pub(crate) struct Watch(usize);

impl Default for Watch {
    fn default() -> Self {
        Self(SHORTAGES.load(Relaxed))
    }
}

impl Watch {
    pub fn check(&self) -> Result<()> {
        if SHORTAGES.load(Relaxed) == self.0 { Ok(()) } else { Err(Error::Memory { bytes: None }) }
    }
}

/// Fails unless `bytes` more could be allocated and used now.
pub fn require(bytes: usize) -> Result<()> {
    // Under a cap the trial comes last, since glibc takes more address space after every failed allocation.
    let is_free = |free: fn() -> Option<usize>| free().is_none_or(|free| bytes < free);
    let mut trial = Vec::<u8>::new();
    let fits = (bytes < WORTH_ASKING || is_free(available) && is_free(address_space))
        && trial.try_reserve_exact(bytes).is_ok();
    std::hint::black_box(trial);
    if fits { Ok(()) } else { Err(Error::Memory { bytes: Some(bytes) }) }
}

fn read(path: &str) -> Option<String> {
    std::fs::read_to_string(path).ok()
}

/// The number after `name`, in the first line of `text` that starts with it.
fn field(text: &str, name: &str) -> Option<usize> {
    text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
}

/// What is left of the address space, if Linux caps it as `ulimit -v` asks.
pub fn address_space() -> Option<usize> {
    let cap = field(&read("/proc/self/limits")?, "Max address space")?;
    Some(cap.saturating_sub(1024 * field(&read("/proc/self/status")?, "VmSize:")?))
}

/// What Linux could still give this process: the machine's memory and swap, within the limit of its
/// container or job. Other systems grow their swap, or refuse the allocation itself.
pub fn available() -> Option<usize> {
    let machine = read("/proc/meminfo")?;
    let swap = 1024 * field(&machine, "SwapFree:")?;
    let groups = read("/proc/self/cgroup").unwrap_or_default();
    let own = groups.lines().find_map(|line| line.strip_prefix("0::")).unwrap_or_default();
    let within = |group: &std::path::Path| {
        let file = |name: &str| read(&format!("/sys/fs/cgroup{}/{name}", group.display()));
        Some(field(&file("memory.max")?, "")?.saturating_sub(field(&file("memory.stat")?, "anon ")?))
    };
    let limits = std::path::Path::new(own).ancestors().filter_map(within);
    Some(swap + limits.fold(1024 * field(&machine, "MemAvailable:")?, usize::min))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_no_machine_has_is_refused() {
        assert_eq!(require(1 << 60), Err(Error::Memory { bytes: Some(1 << 60) }));
        assert_eq!(require(WORTH_ASKING), Ok(()));
    }
}
