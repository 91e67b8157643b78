//! What the environment and the operating system say: threads, memory, and who owns a file.

#![allow(unsafe_code, reason = "the C library knows the user and the memory")]

use std::fs::{self, Metadata};
use std::num::NonZero;
use std::{env, thread};

use fusewright_graph::Storage;

use crate::{NativeError, Result};

/// The most threads of one model.
pub(crate) const THREADS: usize = 1024;

/// The threads that native code runs on: `FUSEWRIGHT_THREADS`, or else one for each core.
pub fn threads() -> Result<usize> {
    let text = env::var_os("FUSEWRIGHT_THREADS").unwrap_or_default().to_string_lossy().into_owned();
    match text.trim() {
        "" => Ok(cores().min(THREADS)),
        number => number.parse().ok().filter(|count| (1..=THREADS).contains(count)).ok_or(NativeError::Threads(text)),
    }
}

/// Refuses more bytes than this machine, or this process's container, has. The system would grant them, and then kill
/// the process that uses them.
pub fn check_memory(needed: u64) -> Result<()> {
    let allowed = fs::read_to_string("/sys/fs/cgroup/memory.max").ok().and_then(|text| text.trim().parse().ok());
    match physical_memory().into_iter().chain(allowed).min() {
        Some(present) if needed > present => Err(NativeError::TooLarge { needed, present }),
        // Storage takes no memory until it is written, so this only tries the limits on the process.
        _ => Storage::zeroed(needed).map(drop).map_err(|_| NativeError::OutOfMemory),
    }
}

pub(crate) fn cores() -> usize {
    thread::available_parallelism().map_or(1, NonZero::get)
}

/// Whether a file or a folder is this user's, and no other user can write it.
#[cfg(unix)]
pub(crate) fn is_private(file: &Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    // SAFETY: `geteuid` takes nothing and cannot fail.
    file.uid() == unsafe { libc::geteuid() } && file.mode() & 0o022 == 0
}

#[cfg(not(unix))]
pub(crate) fn is_private(_: &Metadata) -> bool {
    false
}

#[cfg(unix)]
fn physical_memory() -> Option<u64> {
    // SAFETY: `sysconf` takes any number, and gives -1 for one that it does not know.
    let [pages, size] = [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
    u64::try_from(pages).ok()?.checked_mul(size.try_into().ok()?)
}

#[cfg(not(unix))]
fn physical_memory() -> Option<u64> {
    None
}

/// A new folder in `parent` that only this user can enter. It is removed when it is dropped.
pub(crate) fn scratch_in(parent: &std::path::Path) -> Result<tempfile::TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix("fusewright-").tempdir_in(parent).map_err(NativeError::Scratch)
}
