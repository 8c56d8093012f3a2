//! The system's allocator, with a reserve against running out, and huge pages on Linux.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::Mutex;
use std::time::Duration;

use cellshift_core::{Error, Result, memory};

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

/// Address space that is never touched. Where that is limited, giving it up lets the allocation in
/// hand succeed, so that the work can stop at its next check instead of aborting.
static RESERVE: Mutex<Option<Block>> = Mutex::new(None);
const MOST_RESERVED: usize = 1 << 29;
/// glibc takes address space 64 MB at a time for each thread, so a smaller reserve would not last until the work stops.
const LEAST_RESERVED: usize = 1 << 27;

/// Memory straight from the system, so that failing to get it is not a shortage.
struct Block(*mut u8, Layout);

// SAFETY: a block is only ever allocated and freed, which any thread may do.
unsafe impl Send for Block {}

impl Block {
    fn new(size: usize) -> Option<Self> {
        let layout = Layout::array::<u8>(size).ok()?;
        // SAFETY: no caller asks for an empty block.
        let start = unsafe { System.alloc(layout) };
        (!start.is_null()).then(|| Self(start, layout))
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: it came from `Block::new`, with this layout.
        unsafe { System.dealloc(self.0, self.1) }
    }
}

/// Lasts for one call.
pub struct Reserve;

impl Reserve {
    /// Sets aside up to half of the address space that is left. Fails if that would be too little.
    pub fn take() -> Result<Self> {
        let size = memory::address_space().map_or(MOST_RESERVED, |left| MOST_RESERVED.min(left / 2));
        if size < LEAST_RESERVED {
            return Err(Error::Memory { bytes: Some(2 * LEAST_RESERVED) });
        }
        replace_reserve(Block::new(size));
        Ok(Self)
    }
}

impl Drop for Reserve {
    fn drop(&mut self) {
        replace_reserve(None);
    }
}

fn replace_reserve(block: Option<Block>) {
    if let Ok(mut reserve) = RESERVE.lock() {
        *reserve = block;
    }
}

/// Tries an allocation again after a failure, unless it is far too large for the reserve to help.
/// That may be a `try_reserve`, which expects to fail.
#[inline]
fn persist(size: usize, allocate: impl Fn() -> *mut u8) -> *mut u8 {
    let start = allocate();
    if start.is_null() && size <= MOST_RESERVED { after_shortage(&allocate) } else { start }
}

#[cold]
fn after_shortage(allocate: &dyn Fn() -> *mut u8) -> *mut u8 {
    memory::report_shortage();
    replace_reserve(None);
    // The other threads free their memory as they stop, which takes them a moment.
    for _ in 0..50 {
        let start = allocate();
        if !start.is_null() {
            return start;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    allocate()
}

/// As NumPy does. Otherwise first touching a large buffer costs more than the arithmetic that fills it.
#[cfg(target_os = "linux")]
fn advised(start: *mut u8, size: usize) -> *mut u8 {
    const PAGE: usize = 1 << 21;
    if size >= 2 * PAGE && !start.is_null() {
        let skipped = start.addr().next_multiple_of(PAGE) - start.addr();
        // SAFETY: the range lies within the allocation, and the advice changes no contents.
        unsafe {
            libc::madvise(start.add(skipped).cast(), (size - skipped) / PAGE * PAGE, libc::MADV_HUGEPAGE)
        };
    }
    start
}

#[cfg(not(target_os = "linux"))]
fn advised(start: *mut u8, _: usize) -> *mut u8 {
    start
}

// SAFETY: every call goes to the system's allocator, with the caller's arguments.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        advised(persist(layout.size(), || unsafe { System.alloc(layout) }), layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        advised(persist(layout.size(), || unsafe { System.alloc_zeroed(layout) }), layout.size())
    }

    unsafe fn realloc(&self, start: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        persist(size, || unsafe { System.realloc(start, layout, size) })
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        unsafe { System.dealloc(start, layout) }
    }
}
