//! Runs work on a thread pool while R's own thread stays free to serve it.
//!
//! Only R's thread may call R. It watches for Ctrl-C and for memory, reports progress, and reads the blocks of
//! matrices that R alone can read.

use std::ffi::{c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use cellshift_core::cells::Cell;
use cellshift_core::{Error, Monitor, Result, memory};
use extendr_api::prelude::{Operators, Robj, pairlist};

use super::allocator::Reserve;
use super::convert::{count, field};
use super::matrices::read_block;

const POLL: Duration = Duration::from_millis(100);
/// With less memory than this left, the system is about to kill a process.
const LAST_BYTES: usize = 1 << 27;

pub enum Request {
    Read { reader: usize, cells: Vec<usize>, reply: SyncSender<Result<Vec<Cell<'static>>>> },
    Finished,
}

pub struct Session {
    /// Zero means all the cores that this process may use.
    threads: usize,
    progress: Robj,
    readers: Vec<Robj>,
    sender: SyncSender<Request>,
    receiver: Receiver<Request>,
}

impl Session {
    pub fn new(control: &Robj) -> Self {
        let (sender, receiver) = sync_channel(1);
        Self {
            threads: count(&field(control, "threads")),
            progress: field(control, "progress").clone(),
            readers: Vec::new(),
            sender,
            receiver,
        }
    }

    /// Takes an R function that reads cells. Returns its number, and where to send requests.
    pub fn add_reader(&mut self, read: Robj) -> (usize, SyncSender<Request>) {
        self.readers.push(read);
        (self.readers.len() - 1, self.sender.clone())
    }

    pub fn run<T: Send>(&self, work: impl FnOnce(&Monitor) -> Result<T> + Send) -> Result<T> {
        let (mut work, mut result) = (Some(work), None);
        self.run_once(&mut |monitor| result = work.take().map(|work| work(monitor)))?;
        result.expect("the work has finished")
    }

    /// This part is not generic, so that it is compiled once for all the entry points.
    fn run_once(&self, work: &mut (dyn FnMut(&Monitor) + Send)) -> Result<()> {
        // A pool per call, since a global one would hang in a forked child.
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(self.threads)
            .build()
            .map_err(|cause| Error::Source(format!("could not start threads: {cause}")))?;
        let _reserve = Reserve::take()?;
        let monitor = Monitor::default();
        let mut result = None;
        pool.in_place_scope(|scope| {
            let (sender, monitor, result) = (self.sender.clone(), &monitor, &mut result);
            scope.spawn(move |_| {
                *result = Some(catch_unwind(AssertUnwindSafe(|| work(monitor))));
                sender.send(Request::Finished).expect("R's thread is waiting");
            });
            self.serve(monitor);
        });
        monitor.check()?;
        result.expect("the work has finished").map_err(|panic| {
            let cause = panic.downcast_ref::<String>().map(String::as_str);
            let cause = cause.or(panic.downcast_ref::<&str>().copied()).unwrap_or("unknown");
            Error::Source(format!("internal error: {cause}"))
        })
    }

    fn serve(&self, monitor: &Monitor) {
        let mut last_poll = Instant::now();
        loop {
            match self.receiver.recv_timeout(POLL) {
                Ok(Request::Finished) => return,
                Ok(Request::Read { reader, cells, reply }) => {
                    let block = monitor.check().and_then(|()| read_block(&self.readers[reader], &cells));
                    reply.send(block).expect("the worker is waiting");
                }
                Err(_) => {}
            }
            if last_poll.elapsed() >= POLL && monitor.check().is_ok() {
                last_poll = Instant::now();
                // A call into R fails only if Ctrl-C arrives during it.
                if interrupt_pending() || self.progress.call(pairlist!(monitor.fraction_done())).is_err() {
                    monitor.cancel();
                }
                if memory::available().is_some_and(|bytes| bytes < LAST_BYTES) {
                    monitor.fail(Error::Memory { bytes: None });
                }
            }
        }
    }
}

unsafe extern "C" {
    fn R_CheckUserInterrupt();
    fn R_ToplevelExec(function: unsafe extern "C" fn(*mut c_void), data: *mut c_void) -> c_int;
}

fn interrupt_pending() -> bool {
    unsafe extern "C" fn check(_: *mut c_void) {
        // SAFETY: called on R's thread, and the jump out of it crosses no Rust destructor.
        unsafe { R_CheckUserInterrupt() }
    }
    // SAFETY: called on R's thread. R_ToplevelExec stops the jump that an interrupt makes.
    unsafe { R_ToplevelExec(check, std::ptr::null_mut()) == 0 }
}
