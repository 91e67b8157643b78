//! The `fusewright` command, which `docs/cli.md` describes.
//!
//! Each command returns its text, and only `main` prints it: a command that fails prints nothing but its error.

mod calibrate;
mod check;
mod compare;
mod compile;
mod emit;
mod explain;
mod explanation;
mod grid;
mod measured;
mod opt;
mod options;
mod output;
mod page;
mod progress;
mod rows;
mod run;
mod scenario;
mod screen;
mod sweep;
mod targets;
mod terminal;
mod text;
mod validate;

use std::io::{self, Write};
use std::process::ExitCode;

use crate::text::service;
use crate::{Fault, Result};
use clap::Parser;

/// Compiles tensor programs, and estimates their latency and energy on GPUs, TPUs and NPUs.
#[derive(Parser)]
#[command(name = "fusewright", version, after_help = "Try: fusewright compile examples/resnet50.fw -t tpu-v5e")]
enum Command {
    Compile(compile::Compile),
    Compare(compare::Compare),
    Sweep(sweep::Sweep),
    Explain(explain::Explain),
    Check(check::Check),
    Run(run::Run),
    Opt(opt::Opt),
    Targets(targets::Targets),
    Validate(validate::Validate),
    Calibrate(calibrate::Calibrate),
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let text = match Command::parse() {
        Command::Compile(command) => command.execute(),
        Command::Compare(command) => command.execute(),
        Command::Sweep(command) => command.execute(),
        Command::Explain(command) => command.execute(),
        Command::Check(command) => command.execute(),
        Command::Run(command) => command.execute(),
        Command::Opt(command) => command.execute(),
        Command::Targets(command) => command.execute(),
        Command::Validate(command) => command.execute(),
        Command::Calibrate(command) => command.execute(),
    };
    match text.and_then(|text| print(&text)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::message(&error.render(true));
            ExitCode::FAILURE
        }
    }
}

/// A reader that has seen enough and closes the pipe, as `head` does, is no error.
fn print(text: &str) -> Result<()> {
    match writeln!(io::stdout(), "{}", text.trim_end()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => Err(Fault::Write(cause).at("standard output")),
        _ => Ok(()),
    }
}
