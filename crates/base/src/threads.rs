//! Starting threads and async runtimes, which the kernel refuses at the limit on processes.
//!
//! `std::thread::spawn`, tokio and some other libraries panic then. The functions here return an error
//! that names the limit.

use std::any::Any;
use std::cell::Cell;
use std::io::{self, ErrorKind, Write};
use std::ops::RangeInclusive;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex, mpsc};
use std::thread::{Builder, JoinHandle, Scope, ScopedJoinHandle};
use std::time::Duration;

use tokio::runtime::Runtime;

use crate::lock;

/// The cause and the remedy of a thread or a process that the kernel refuses.
pub const LIMIT_REACHED: &str = "the limit on processes and threads is reached; end some programs, or raise \
                                 `ulimit -u` or the container's limit on pids";

/// How long [`runtime`] waits for a thread to report that it has started.
const START_TIMEOUT: Duration = Duration::from_secs(5);

thread_local! {
    /// Whether [`catch_refusal`] is waiting on this thread, and will turn a panic into an error.
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
}

/// Starts a thread. Its name is what `top` and a debugger show.
pub fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    Builder::new()
        .name(name.to_owned())
        .spawn(work)
        .map_err(explain)
}

/// Starts a thread that may borrow from outside `scope`.
pub fn spawn_in<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    work: impl FnOnce() -> T + Send + 'scope,
) -> io::Result<ScopedJoinHandle<'scope, T>> {
    Builder::new().spawn_scoped(scope, work).map_err(explain)
}

/// Builds a single-threaded runtime, with the least and the most threads for its blocking work.
///
/// The least are started now and never end, so at the limit blocking work queues for them. With none,
/// tokio would panic in the middle of a run. Ask for one, and one more for each call that may block for ever.
pub fn runtime(blocking: RangeInclusive<usize>) -> io::Result<Runtime> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder
        .enable_all()
        .max_blocking_threads(*blocking.end())
        .thread_keep_alive(Duration::from_secs(u32::MAX.into()))
        .build()?;
    // Each task keeps its thread busy until this function returns, so that the next needs a new one.
    let gate = Arc::new(Mutex::new(()));
    let _closed = lock(&gate);
    for _ in 0..*blocking.start() {
        let (announce, started) = mpsc::channel();
        let gate = gate.clone();
        let occupy = move || {
            let _ = announce.send(());
            drop(lock(&gate));
        };
        catch_refusal(|| runtime.spawn_blocking(occupy))?;
        started.recv_timeout(START_TIMEOUT).map_err(|_| refusal())?;
    }
    Ok(runtime)
}

/// Runs `work`, and returns an error if a library in it panics because it was refused a thread.
/// Any other panic goes on.
pub fn catch_refusal<T>(work: impl FnOnce() -> T) -> io::Result<T> {
    let was_catching = IS_CATCHING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    IS_CATCHING.set(was_catching);
    outcome.map_err(|panic| {
        if is_refusal(&*panic) {
            refusal()
        } else {
            panic::resume_unwind(panic)
        }
    })
}

/// Makes a library's panic over a refused thread print the cause and the remedy, not a backtrace.
/// Call it once, in `main`.
pub fn explain_refusals() {
    let usual = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if !is_refusal(panic.payload()) {
            usual(panic);
        } else if !IS_CATCHING.get() {
            let _ = writeln!(io::stderr(), "anteroom: {}", refusal());
        }
    }));
}

/// Names the limit in an error from starting a thread or a process, if the limit is its cause.
pub fn explain(error: io::Error) -> io::Error {
    if error.kind() == ErrorKind::WouldBlock {
        refusal()
    } else {
        error
    }
}

fn refusal() -> io::Error {
    io::Error::other(LIMIT_REACHED)
}

/// A panic has only its message to tell it by, in which the libraries quote the kernel's `EAGAIN`.
fn is_refusal(panic: &dyn Any) -> bool {
    let error = io::Error::from_raw_os_error(libc::EAGAIN);
    let Some(message) = panic.downcast_ref::<String>() else {
        return false;
    };
    message.ends_with(&error.to_string()) || message.ends_with(&format!("{error:?}"))
}
