//! The system's allocator, with a reserve against running out, and huge pages on Linux.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

/// Address space that is never touched. Where that is limited, giving it up lets the allocation in
/// hand succeed, so that the work can stop at its next check instead of aborting.
static RESERVE: AtomicPtr<u8> = AtomicPtr::new(null_mut());
const RESERVED: Layout = Layout::new::<[u8; 1 << 29]>();

/// Lasts for one call.
pub struct Reserve;

impl Reserve {
    pub fn take() -> Option<Self> {
        // SAFETY: the layout is not empty.
        let start = unsafe { System.alloc(RESERVED) };
        release(RESERVE.swap(start, SeqCst));
        (!start.is_null()).then_some(Self)
    }
}

impl Drop for Reserve {
    fn drop(&mut self) {
        release(RESERVE.swap(null_mut(), SeqCst));
    }
}

fn release(start: *mut u8) {
    if !start.is_null() {
        // SAFETY: it came from `Reserve::take`, and the swap gave it to this thread alone.
        unsafe { System.dealloc(start, RESERVED) }
    }
}

/// Runs the allocation again after a failure, unless it is far too large for the reserve to help.
/// That may be a `try_reserve`, which expects to fail.
#[inline]
fn persist(size: usize, allocate: impl Fn() -> *mut u8) -> *mut u8 {
    let start = allocate();
    if !start.is_null() || size > RESERVED.size() {
        return start;
    }
    cellshift_core::memory::report_shortage();
    release(RESERVE.swap(null_mut(), SeqCst));
    // Another thread may be releasing it just now.
    std::thread::sleep(std::time::Duration::from_millis(10));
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
