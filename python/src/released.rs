//! Long work runs without the GIL, on threads that belong to this process.

use std::process;
use std::sync::Mutex;

use pyo3::Python;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// That of a main thread, on which the command line does the same work.
const STACK_BYTES: usize = 8 << 20;

pub fn released<T: Send>(py: Python<'_>, work: impl FnOnce() -> T + Send) -> T {
    let pool = pool();
    py.detach(|| pool.install(work))
}

/// A forked worker inherits rayon's global pool without its threads, and would wait on it for ever. So each process
/// starts its own. The lock is taken only under the GIL, so no fork finds it held.
fn pool() -> &'static ThreadPool {
    static POOL: Mutex<Option<(u32, &ThreadPool)>> = Mutex::new(None);
    let mut held = POOL.lock().expect("starting the threads failed before");
    let own = held.filter(|&(owner, _)| owner == process::id()).unwrap_or_else(|| {
        let pool = ThreadPoolBuilder::new().stack_size(STACK_BYTES).build().expect("the system starts threads");
        (process::id(), Box::leak(Box::new(pool)))
    });
    held.insert(own).1
}
