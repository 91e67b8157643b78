//! The `fusewright` command.

use std::process::ExitCode;

use fusewright_runtime::ExitWhenExhausted;
use mimalloc::MiMalloc;

/// A compilation makes many small allocations, which the system's allocator is slow at.
#[global_allocator]
static HEAP: ExitWhenExhausted<MiMalloc> = ExitWhenExhausted(MiMalloc);

fn main() -> ExitCode {
    fusewright::cli::main(fusewright::Registry::default())
}
