//! Builds and runs C programs, for tests.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

/// Whether to run the larger tests, which take many minutes.
pub fn is_thorough() -> bool {
    std::env::var_os("FUSEWRIGHT_THOROUGH").is_some()
}

/// Each count of lanes for which this machine has other code in the library, with the flags that select it.
pub fn vector_widths() -> Vec<(usize, &'static [&'static str])> {
    let mut widths: Vec<(usize, &[&str])> = vec![(4, &[])];
    #[cfg(target_arch = "x86_64")]
    {
        if is_x86_feature_detected!("avx2") {
            widths.push((8, &["-mavx2", "-mfma", "-mf16c"]));
        }
        if is_x86_feature_detected!("avx512vl") {
            widths.push((16, &["-march=native"]));
        }
    }
    if is_thorough() {
        widths.push((16, &[]));
    }
    widths
}

/// A C compiler and its flags. A warning is an error.
#[derive(Clone, Debug)]
pub struct Compiler {
    command: &'static str,
    flags: Vec<String>,
}

impl Compiler {
    pub fn new(command: &'static str) -> Self {
        Self { command, flags: vec!["-Werror".to_owned()] }
    }

    pub fn flags(mut self, flags: &[&str]) -> Self {
        self.flags.extend(flags.iter().map(|&flag| flag.to_owned()));
        self
    }

    /// With these sanitisers, whose first finding ends the program.
    pub fn sanitised(self, sanitisers: &str) -> Self {
        self.flags(&[&format!("-fsanitize={sanitisers}"), "-fno-sanitize-recover=all"])
    }

    /// Runs the compiler in a folder, with further arguments.
    pub fn call(&self, folder: &Path, arguments: &[&str]) {
        succeed(Command::new(self.command).current_dir(folder).args(&self.flags).args(arguments));
    }

    /// What the program `source` writes when it reads `input`.
    pub fn run(&self, source: &str, input: &[u8]) -> Vec<u8> {
        let folder = tempfile::tempdir().unwrap();
        let [file, program, operands] = ["main.c", "main", "input"].map(|name| folder.path().join(name));
        fs::write(file, source).unwrap();
        fs::write(&operands, input).unwrap();
        self.call(folder.path(), &["main.c", "-o", "main", "-lm", "-pthread"]);
        succeed(Command::new(program).stdin(File::open(operands).unwrap()))
    }
}

/// What a command that must succeed writes.
pub fn succeed(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}\n{}", output.status, String::from_utf8_lossy(&output.stderr));
    output.stdout
}
