//! Further threads for tunnels, each with a reactor of its own.
//!
//! One thread cannot use what is left of two busy cores, and a pool that shares one reactor loses as
//! much in handing each event over. No lane starts before a connection needs it.

use std::io;
use std::num::NonZero;
use std::sync::{LazyLock, Mutex, mpsc};
use std::thread::{self, JoinHandle};

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::oneshot;

use crate::lock;

/// The first thread counts as one.
static THREADS: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get).min(4));

#[derive(Default)]
pub(crate) struct Lanes(Mutex<Started>);

#[derive(Default)]
struct Started {
    lanes: Vec<Lane>,
    connections: usize,
}

struct Lane {
    runtime: Handle,
    stop: oneshot::Sender<()>,
    thread: JoinHandle<()>,
}

impl Lanes {
    /// Where the next connection goes. `None` is the first thread, which also stands in for a lane
    /// that cannot start.
    pub fn next(&self) -> Option<Handle> {
        let Started { lanes, connections } = &mut *lock(&self.0);
        let turn = *connections % *THREADS;
        *connections += 1;
        if lanes.len() < turn {
            lanes.extend(Lane::start());
        }
        Some(lanes.get(turn.checked_sub(1)?)?.runtime.clone())
    }

    /// Returns once every connection on a lane has been dropped, and so recorded.
    pub fn close(&self) {
        for Lane { stop, thread, .. } in std::mem::take(&mut lock(&self.0).lanes) {
            drop(stop);
            let _ = thread.join();
        }
    }
}

impl Lane {
    fn start() -> Option<Self> {
        let ((ready, runtime), (stop, stopped)) = (mpsc::channel(), oneshot::channel());
        let serve = move || {
            let Ok(runtime) = reactor() else { return };
            let _ = ready.send(runtime.handle().clone());
            let _ = runtime.block_on(stopped);
            runtime.shutdown_background();
        };
        let thread = thread::Builder::new().name("egress-lane".into()).spawn(serve).ok()?;
        Some(Self { runtime: runtime.recv().ok()?, stop, thread })
    }
}

/// Its blocking threads start on demand, mostly for the system's resolver.
pub(crate) fn reactor() -> io::Result<Runtime> {
    Builder::new_current_thread().enable_all().max_blocking_threads(16).build()
}
