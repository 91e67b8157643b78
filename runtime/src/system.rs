//! What the environment and the operating system say: threads, memory, and who owns a file.

#![allow(unsafe_code, reason = "the C library knows the user and the memory")]

use std::fs::Metadata;
use std::num::NonZero;
use std::{env, thread};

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
pub(crate) fn physical_memory() -> Option<u64> {
    // SAFETY: `sysconf` takes any number, and gives -1 for one that it does not know.
    let [pages, size] = [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
    u64::try_from(pages).ok()?.checked_mul(size.try_into().ok()?)
}

#[cfg(not(unix))]
pub(crate) fn physical_memory() -> Option<u64> {
    None
}

/// A new folder in `parent` that only this user can enter. It is removed when it is dropped.
pub(crate) fn scratch_in(parent: &std::path::Path) -> Result<tempfile::TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix("fusewright-").tempdir_in(parent).map_err(NativeError::Scratch)
}
