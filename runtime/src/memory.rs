//! Whether there is memory for a run.
//!
//! Past a limit on its address space, a process is refused memory. Past a container's limit or the machine's, it is
//! granted memory and killed when it uses it. Only a check beforehand can turn that into an error.

#![allow(unsafe_code, reason = "an allocator wraps another")]

use std::alloc::{GlobalAlloc, Layout};
use std::io::{self, Write};
use std::path::Path;
use std::{fs, hint, process};

use crate::{NativeError, Result, system};

/// Less than this is not worth the reading of the system's files. So much is also kept for small allocations.
const SLACK_BYTES: u64 = 16 << 20;

/// For each version of cgroups: its controller, its folder, the file of its limit, and its count of memory that the
/// system cannot take back.
const CGROUPS: [(&str, &str, &str, &str); 2] = [
    ("", "sys/fs/cgroup", "memory.max", "anon "),
    ("memory", "sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss "),
];

/// An allocator that ends the process with an error, where Rust would abort it. It is for a command's `main`.
pub struct ExitWhenExhausted<A>(pub A);

/// Refuses bytes that this process could not use beside those that it holds.
pub fn check_memory(needed: u64) -> Result<()> {
    if needed < SLACK_BYTES {
        return Ok(());
    }
    let whole = needed.saturating_add(SLACK_BYTES);
    match free_bytes(Path::new("/")).or_else(system::physical_memory) {
        Some(free) if whole > free => Err(NativeError::TooLarge { needed, present: free.saturating_sub(SLACK_BYTES) }),
        // Memory that is never written costs nothing, so this only tries the limits on the process.
        _ => {
            let mut trial = Vec::<u8>::new();
            let outcome = trial.try_reserve_exact(usize::try_from(whole).unwrap_or(usize::MAX));
            hint::black_box(&trial);
            outcome.map_err(|_| NativeError::OutOfMemory)
        }
    }
}

/// What Linux has left on the machine, and in the tightest cgroup around this process.
fn free_bytes(root: &Path) -> Option<u64> {
    let number = |file: &Path, label: &str| -> Option<u64> {
        let text = fs::read_to_string(file).ok()?;
        text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
    };
    let [unused, swap] = ["MemAvailable:", "SwapFree:"].map(|label| number(&root.join("proc/meminfo"), label));
    let mut free = (unused? + swap.unwrap_or(0)) << 10;
    let memberships = fs::read_to_string(root.join("proc/self/cgroup")).unwrap_or_default();
    for (controller, mount, limit, held) in CGROUPS {
        let entries = memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(":/"));
        let own = entries.filter(|(controllers, _)| controllers.split(',').any(|it| it == controller));
        // In a container the mount may start at any of the ancestors.
        for folder in own.flat_map(|(_, path)| Path::new(path).ancestors()).map(|path| root.join(mount).join(path)) {
            let Some(limit) = number(&folder.join(limit), "") else { continue };
            free = free.min(limit.saturating_sub(number(&folder.join("memory.stat"), held).unwrap_or(0)));
        }
    }
    Some(free)
}

// SAFETY: every call goes to `A` unchanged, and none unwinds.
unsafe impl<A: GlobalAlloc> GlobalAlloc for ExitWhenExhausted<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are those that `A` needs.
        granted(unsafe { self.0.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as for `alloc`.
        granted(unsafe { self.0.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as for `alloc`.
        granted(unsafe { self.0.realloc(pointer, layout, size) })
    }

    #[inline]
    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as for `alloc`.
        unsafe { self.0.dealloc(pointer, layout) }
    }
}

/// The message is a constant, since nothing can be allocated for it.
#[inline]
fn granted(pointer: *mut u8) -> *mut u8 {
    if pointer.is_null() {
        let message = "error: there is not enough free memory\n  = help: use a smaller size, with `--dim`\n";
        _ = io::stderr().write_all(message.as_bytes());
        process::exit(1);
    }
    pointer
}

#[cfg(test)]
mod tests {
    use super::*;

    fn free_with(files: &[(&str, &str)]) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in
            [("proc/meminfo", "MemFree: 1 kB\nMemAvailable: 90 kB\nSwapFree: 10 kB\n")].iter().chain(files)
        {
            fs::create_dir_all(root.path().join(name).parent().unwrap()).unwrap();
            fs::write(root.path().join(name), text).unwrap();
        }
        free_bytes(root.path())
    }

    #[test]
    fn the_tightest_limit_around_the_process_counts() {
        assert_eq!(free_with(&[]), Some(100 << 10));
        let nested = [
            ("proc/self/cgroup", "0::/jobs/mine\n"),
            ("sys/fs/cgroup/jobs/mine/memory.max", "max\n"),
            ("sys/fs/cgroup/jobs/memory.max", "5000\n"),
            ("sys/fs/cgroup/jobs/memory.stat", "anon_thp 7\nanon 1000\nfile 3000\n"),
            ("sys/fs/cgroup/other/memory.max", "1\n"),
        ];
        assert_eq!(free_with(&nested), Some(4000));
        let container = [
            ("proc/self/cgroup", "4:cpu,memory:/docker/abc\n0::/\n"),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "3000\n"),
            ("sys/fs/cgroup/memory/memory.stat", "rss 1\ntotal_rss 500\n"),
        ];
        assert_eq!(free_with(&container), Some(2500));
    }
}
