//! Reading programs and chips, and printing them back.

use std::process::Stdio;

use fusewright::{LoadOptions, Model};

use crate::{Sandbox, name_of};

#[test]
fn signature_and_ir() {
    let sandbox = Sandbox::new();
    insta::glob!("programs/*.fw", |path| {
        let commands = ["check", "opt", "opt --passes canonicalise"];
        let shown = commands.map(|command| sandbox.transcript(&format!("{command} {}", name_of(path)))).concat();
        insta::assert_snapshot!(shown);
    });
}

#[test]
fn printed_ir_compiles_to_the_same_report() {
    let sandbox = Sandbox::new();
    for name in ["dense", "cache"] {
        sandbox.write("printed.fwir", sandbox.stdout(&format!("opt {name}.fw")));
        let mut from_source = sandbox.json(&format!("compile {name}.fw"));
        from_source["dims"] = serde_json::json!({});
        assert_eq!(sandbox.json("compile printed.fwir"), from_source);
    }
}

#[test]
fn check_gives_json() {
    let signature = Sandbox::new().json("check cache.fw --dim context=1_000");
    assert_eq!(signature["dims"], serde_json::json!({ "context": 1000, "width": 512 }));
    let next = serde_json::json!({ "name": "out1", "dtype": "f32", "shape": [1000, 512], "replaces": "cache" });
    assert_eq!(signature["outputs"][1], next);
}

#[test]
fn an_import_is_relative_to_its_file_and_read_once() {
    let sandbox = Sandbox::new();
    sandbox.write("lib/sizes.fw", "dim n = 3;");
    sandbox.write("lib/double.fw", r#"import "sizes.fw"; fn double(x) { return 2 * x; }"#);
    let main =
        r#"import "../lib/double.fw"; import "../app/../lib/sizes.fw"; fn main(x: f32[n]) { return double(x); }"#;
    sandbox.write("app/main.fw", main);
    assert_eq!(sandbox.json("check app/main.fw")["outputs"][0]["shape"], serde_json::json!([3]));
    assert!(Model::parse("main.fw", main, &LoadOptions::default()).unwrap_err().to_string().contains("cannot import"));
}

#[test]
fn a_byte_order_mark_and_line_endings_change_nothing() {
    let sandbox = Sandbox::new();
    let source = std::fs::read_to_string(sandbox.path("dense.fw")).unwrap();
    let files = [
        ("compile", "dense.fw", source),
        ("compile", "dense.fwir", sandbox.stdout("opt dense.fw")),
        ("compile dense.fw -t", "chip.toml", sandbox.stdout("targets h100")),
    ];
    for (command, name, text) in files {
        let marked = format!("\u{feff}{}", text.lines().collect::<Vec<_>>().join("\r\n"));
        let utf16 = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let [plain, others @ ..] = [text.into_bytes(), marked.into_bytes(), utf16].map(|content| {
            sandbox.write(name, content);
            sandbox.json(&format!("{command} {name}"))
        });
        assert!(others.iter().all(|other| *other == plain), "{name}");
    }
}

#[test]
fn a_carriage_return_alone_ends_a_comment() {
    for (name, text) in [("a.fw", "// One.\rfn main(x: f32[1]) { return x; }"), ("a.fwir", "// One.\rfwir 1 return")] {
        Model::parse(name, text, &LoadOptions::default()).unwrap();
    }
}

#[test]
fn every_listed_chip_prints_a_file_that_stands_for_it() {
    let sandbox = Sandbox::new();
    let (chips, listing) = (sandbox.json("targets"), sandbox.stdout("targets"));
    assert!(chips.as_array().unwrap().len() >= 5);
    for chip in chips.as_array().unwrap() {
        let name = chip["name"].as_str().unwrap();
        assert!(chip["family"].is_string() && chip["calibrated"].is_boolean() && listing.contains(name));
        sandbox.write("copy.toml", sandbox.stdout(&format!("targets {name}")));
        assert_eq!(sandbox.json("compile dense.fw -t copy.toml"), sandbox.json(&format!("compile dense.fw -t {name}")));
    }
}

#[test]
fn no_control_character_of_a_file_reaches_the_terminal() {
    let sandbox = Sandbox::new();
    let nasty = r"\u{1b}[2J\u{9b}\u{7}";
    let program = format!("fwir 1 %0 = input name=\"{nasty}\" : f32[4] %1 = neg(%0) : f32[4] @ \"{nasty}\" return %1");
    sandbox.write("nasty.fwir", program);
    for command in ["check", "check --json", "compile", "compile --all", "compile --json", "opt", "run"] {
        // Colour is forced, or else escapes would be stripped from standard error whoever wrote them.
        let output = sandbox.command(&format!("{command} nasty.fwir")).env("CLICOLOR_FORCE", "1").output().unwrap();
        let shown = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(
            shown.contains("[2J") && !shown.contains("\u{1b}[2J") && !shown.contains(['\u{9b}', '\u{7}']),
            "{shown}"
        );
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    let sandbox = Sandbox::new();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = sandbox.command("opt dense.fw").stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty());
}
