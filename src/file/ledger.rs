//! What has been read during a command, by any reader on any thread. No command lists its inputs, so none can miss one.
//!
//! Readers know nothing of commands, and write in every ledger that is open. With none open, nothing is kept.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use indexmap::IndexMap;

/// Each file that was read, with its content if it is a stream, which gives that only once.
type Entries = Mutex<IndexMap<PathBuf, Option<Arc<[u8]>>>>;

static OPEN: Mutex<Vec<Weak<Entries>>> = Mutex::new(Vec::new());

/// Records every input for as long as it lives.
#[cfg(feature = "cli")]
pub struct Ledger(Arc<Entries>);

#[cfg(feature = "cli")]
impl Ledger {
    pub fn open() -> Self {
        let (entries, mut open) = (Arc::default(), lock(&OPEN));
        open.retain(|ledger| ledger.strong_count() > 0);
        open.push(Arc::downgrade(&entries));
        Self(entries)
    }

    /// Whether this regular file is an input, under whichever name or link.
    pub fn holds(&self, file: &same_file::Handle) -> bool {
        use same_file::Handle;
        lock(&self.0).keys().any(|path| {
            if super::is_standard_input(path) {
                Handle::stdin().is_ok_and(|input| input == *file)
            } else {
                path.is_file() && Handle::from_path(path).is_ok_and(|input| input == *file)
            }
        })
    }
}

/// Records an input: a file that is opened, or one that an input names, whether or not this command needs it.
pub fn note(path: &Path) {
    for entries in lock(&OPEN).iter().filter_map(Weak::upgrade) {
        lock(&entries).entry(path.to_owned()).or_default();
    }
}

/// What a stream holds. A command drains it only once, though a sweep reads its program and chip at many points.
pub(super) fn stream(path: &Path, drain: impl FnOnce() -> io::Result<Vec<u8>>) -> io::Result<Arc<[u8]>> {
    // The lock is held throughout, so that two threads cannot each take a part.
    let open = lock(&OPEN);
    let ledgers = || open.iter().filter_map(Weak::upgrade);
    let content = match ledgers().find_map(|entries| lock(&entries).get(path)?.clone()) {
        Some(kept) => kept,
        None => drain()?.into(),
    };
    for entries in ledgers() {
        lock(&entries).insert(path.to_owned(), Some(Arc::clone(&content)));
    }
    Ok(content)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
