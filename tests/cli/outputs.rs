//! No output is half written, and none replaces an input, another output or a file of another kind.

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
    sandbox.stdout("compile p.fw -t v100 --emit stablehlo -o old.mlir --html old.html");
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
            // A sweep reads its programs later, so their content refuses them first.
            sandbox.refuses(&line, if command == "sweep" { "cannot write the file" } else { "also an input" });
        }
    }
    sandbox.refuses("$0 run p.fw --weights in.npz -o in.npz", "also an input");
    sandbox.refuses("$0 compile - --html p.fw < p.fw", "also an input");
}

#[test]
fn two_outputs_are_never_one_file() {
    let sandbox = sandbox();
    symlink("new", sandbox.path("dangling")).unwrap();
    sandbox.write("empty", "");
    for (code, page) in [("new", "./new"), ("new", "dangling"), ("empty", "empty")] {
        sandbox.refuses(&format!("$0 compile p.fw --emit stablehlo -o {code} --html {page}"), "another output");
    }
    sandbox.refuses("$0 compile p.fw --html old.html >> old.html", "standard output");
    sandbox.refuses("$0 compile p.fw --html -", "standard output");
    sandbox.stdout("compile p.fw --html dangling");
    assert!(sandbox.path("dangling").is_symlink() && sandbox.path("new").is_file());
}

#[test]
fn an_output_replaces_only_an_empty_file_or_an_earlier_one_of_its_kind() {
    let sandbox = sandbox();
    sandbox.write("t.csv", "target,op,dtype,dims,latency_us,source\nedge-npu,matmul,i8,m=1 n=256 k=256,39,made up\n");
    // A name's extension says nothing of what the file holds.
    let writers = [
        ("page", "compile p.fw --html"),
        ("page", "compare p.fw -t t4,v100 --html"),
        ("page", "sweep p.fw --html"),
        ("plot", "validate t.csv --plot"),
        ("module", "compile p.fw --emit stablehlo -o"),
        ("module", "compile p.fw --emit triton -o"),
        ("chip", "calibrate t.csv -t edge-npu -o"),
        ("results", "run p.fw --random 0 -o"),
    ];
    let read = |name| fs::read(sandbox.path(name)).unwrap();
    let mut contents = vec![
        ("Fusewright source", b"fn main(x: f32[1]) { return x; }".to_vec()),
        ("a table of measurements", read("t.csv")),
        ("a chip file", sandbox.stdout("targets edge-npu").into_bytes()),
        ("an .npz file", read("in.npz")),
        ("a web page", b"<!DOCTYPE html><p>Mine".to_vec()),
        ("XML", b"<svg width=\"1\"></svg>".to_vec()),
        ("MLIR text", b"module @jit_f attributes {} {}".to_vec()),
        ("Python source", b"import torch\nimport triton".to_vec()),
        ("it is not", b"int main() {}".to_vec()),
    ];
    for (kind, writer) in writers {
        sandbox.write("out.npz", "");
        sandbox.stdout(&format!("{writer} out.npz"));
        contents.push((kind, read("out.npz")));
    }
    for (kind, writer) in writers {
        for (found, content) in &contents {
            sandbox.write("out.npz", content);
            if kind == *found {
                sandbox.stdout(&format!("{writer} out.npz"));
            } else {
                let is_ours = writers.iter().any(|(kind, _)| kind == found);
                sandbox.refuses(&format!("$0 {writer} out.npz"), if is_ours { "or remove the file" } else { found });
            }
        }
    }
}

#[test]
fn the_header_beside_c_replaces_only_an_emitted_one() {
    let (sandbox, line) = (sandbox(), "compile p.fw -t xeon-8480 --emit c -o model.c");
    sandbox.write("model.h", "#pragma once");
    sandbox.refuses(&format!("$0 {line}"), "--> model.h");
    fs::remove_file(sandbox.path("model.h")).unwrap();
    assert_eq!(sandbox.stdout(line), sandbox.stdout(line));
}

#[test]
#[cfg(target_os = "linux")]
fn a_run_that_memory_cannot_hold_is_an_error() {
    let sandbox = sandbox();
    sandbox.write("arguments.fw", "fn main(x: f32[30000, 16000]) { return x; }");
    sandbox.write("between.fw", "fn main(x: f32[16000]) { return sum(barrier(x[:, None] * x), 0); }");
    sandbox.write("results.fw", "fn main(x: f32[16000]) { return x[:, None] * x; }");
    for program in ["arguments.fw", "between.fw", "results.fw"] {
        for command in ["run -o out.npz", "run -t h100", "run -t host", "run -t host --checked", "bench"] {
            let line = format!("ulimit -v 900000; RAYON_NUM_THREADS=2 $0 {command} {program} --random 0");
            sandbox.refuses(&line, "memory");
        }
    }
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
