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
    let is_free = bytes < WORTH_ASKING || available().is_none_or(|available| bytes < available);
    let mut trial = Vec::<u8>::new();
    let fits = is_free && trial.try_reserve_exact(bytes).is_ok();
    std::hint::black_box(trial);
    if fits { Ok(()) } else { Err(Error::Memory { bytes: Some(bytes) }) }
}

/// What Linux could still give this process: the machine's memory and swap, within the limit of its
/// container or job. Other systems grow their swap, or refuse the allocation itself.
pub fn available() -> Option<usize> {
    let read = |path: &str| std::fs::read_to_string(path).ok();
    let field = |text: &str, name: &str| -> Option<usize> {
        text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
    };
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
