//! No output is half written, and none replaces an input or another output.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use crate::Sandbox;
use crate::fixtures::{floats, npz};

impl Sandbox {
    fn contents(&self) -> BTreeMap<OsString, Option<Vec<u8>>> {
        let entries = fs::read_dir(self.path("")).unwrap().map(Result::unwrap);
        entries.map(|entry| (entry.file_name(), fs::read(entry.path()).ok())).collect()
    }

    /// A line of the shell, in which `$0` is the command, must fail for this cause and change no file.
    #[track_caller]
    fn refuses(&self, script: &str, cause: &str) {
        let (before, arguments) = (self.contents(), ["-c", script, env!("CARGO_BIN_EXE_fusewright")]);
        let output = Command::new("sh").args(arguments).current_dir(self.path("")).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && stderr.contains(cause), "{script}: {stderr}");
        assert!(self.contents() == before, "{script}");
    }
}

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("p.fw", "import \"lib.fw\"; fn main(x: f32[1]) { return x + x; }");
    sandbox.write("chip.toml", "format = 1\nname = 'mine'\ndescription = 'Mine'\nbase = 't4'\n");
    sandbox.write("in.npz", npz(&[("x", floats("1,", &[1.0]))]));
    ["lib.fw", "my.rules", "prices.toml"].iter().for_each(|name| sandbox.write(name, ""));
    ["old.html", "old.mlir"].iter().for_each(|name| sandbox.write(name, "precious"));
    sandbox
}

#[test]
fn no_input_is_replaced_under_any_name() {
    let sandbox = sandbox();
    symlink("lib.fw", sandbox.path("soft")).unwrap();
    fs::hard_link(sandbox.path("p.fw"), sandbox.path("hard")).unwrap();
    for command in ["compile", "compare", "sweep"] {
        for output in ["./p.fw", "soft", "hard", "chip.toml", "my.rules", "prices.toml"] {
            let line = format!("$0 {command} p.fw -t chip.toml --rules my.rules --prices prices.toml --html {output}");
            sandbox.refuses(&line, "also an input");
        }
    }
    sandbox.refuses("$0 run p.fw --weights in.npz -o in.npz", "also an input");
    sandbox.refuses("$0 compile - --html p.fw < p.fw", "also an input");
}

#[test]
fn two_outputs_are_never_one_file() {
    let sandbox = sandbox();
    symlink("new", sandbox.path("dangling")).unwrap();
    for (code, page) in [("new", "./new"), ("new", "dangling"), ("old.mlir", "old.mlir")] {
        sandbox.refuses(&format!("$0 compile p.fw --emit stablehlo -o {code} --html {page}"), "another output");
    }
    sandbox.refuses("$0 compile p.fw --html old.html >> old.html", "standard output");
    sandbox.refuses("$0 compile p.fw --html -", "standard output");
    sandbox.stdout("compile p.fw --html dangling");
    assert!(sandbox.path("dangling").is_symlink() && sandbox.path("new").is_file());
}

/// The limit lets the program through, and not the page.
#[test]
fn a_full_disk_leaves_both_old_files_and_no_draft() {
    sandbox().refuses("ulimit -f 4; $0 compile p.fw --emit stablehlo -o old.mlir --html old.html", "--> old.html");
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_standard_output_is_an_error() {
    sandbox().refuses("$0 check p.fw > /dev/full", "standard output");
}
