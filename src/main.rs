//! The `fusewright` command.

use std::process::ExitCode;

/// A compilation makes many small allocations, which the system's allocator is slow at.
#[global_allocator]
static HEAP: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    fusewright::cli::main(fusewright::Registry::default())
}
