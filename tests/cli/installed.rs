//! What someone has who installed the command and has no checkout: help, examples, completions and schemas.

use std::fs;
use std::path::Path;

use fusewright::target::BuiltinModel;
use fusewright::{Registry, cli};
use itertools::Itertools;
use serde_json::Value;

use crate::Sandbox;
use crate::docs::keep_current;

/// The lines of a section of a help text.
fn section<'a>(help: &'a str, heading: &'a str) -> impl Iterator<Item = &'a str> {
    help.lines().skip_while(move |line| *line != heading).skip(1).take_while(|line| !line.is_empty())
}

/// Runs the examples of `fusewright COMMAND --help`, which may end in `> FILE`, and gives the commands that they name.
fn run_examples(sandbox: &Sandbox, command: &str) -> Vec<String> {
    let help = sandbox.stdout(&format!("{command} --help"));
    let run = |example: &str| {
        let example = example.strip_prefix("  fusewright ").unwrap_or_else(|| panic!("an example wraps:\n{help}"));
        let (line, file) = example.split_once(" > ").unwrap_or((example, "printed"));
        sandbox.write(file, sandbox.stdout(line));
        line.split(' ').next().unwrap().to_owned()
    };
    section(&help, "Examples:").map(run).collect()
}

#[test]
fn every_commands_help_has_examples_that_work() {
    let sandbox = Sandbox::new();
    assert_eq!(run_examples(&sandbox, ""), ["examples", "compile"]);
    let help = sandbox.stdout("--help");
    let names = section(&help, "Commands:").filter_map(|line| line[2..].split(' ').next());
    let names = names.filter(|name| !["", "help"].contains(name)).collect_vec();
    assert!(names.contains(&"compile"), "{help}");
    for name in names {
        assert!(run_examples(&sandbox, name).iter().any(|run| run == name), "{name} has no example");
    }
}

#[test]
fn the_version_is_the_packages() {
    assert_eq!(Sandbox::new().stdout("--version"), format!("fusewright {}\n", env!("CARGO_PKG_VERSION")));
}

#[test]
fn every_example_is_copied_and_an_edited_one_is_kept() {
    let sandbox = Sandbox::new();
    insta::assert_snapshot!(["examples", "examples --copy a/b"].map(|line| sandbox.transcript(line)).concat());
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples");
    insta::glob!(&examples, "**/*.{fw,rules,csv}", |path| {
        let name = path.strip_prefix(examples.canonicalize().unwrap()).unwrap();
        assert_eq!(fs::read(sandbox.path("a/b").join(name)).ok(), fs::read(path).ok(), "{}", name.display());
    });
    assert!(sandbox.stdout("examples --copy a/b").starts_with("Wrote 0 files"));

    fs::remove_file(sandbox.path("a/b/attention.fw")).unwrap();
    sandbox.write("a/b/mlp.fw", "mine");
    assert!(sandbox.run("examples --copy a/b").stderr.contains("it differs from the example"));
    assert_eq!(fs::read_to_string(sandbox.path("a/b/mlp.fw")).unwrap(), "mine");
    assert!(!sandbox.path("a/b/attention.fw").exists());
}

#[test]
fn each_shell_completes_commands_and_options() {
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        let script = Sandbox::new().stdout(&format!("completions {shell}"));
        assert!(["fusewright", "calibrate", "power-budget"].iter().all(|word| script.contains(word)), "{shell}");
    }
}

#[test]
fn an_outside_crate_gets_its_own_completions_and_schema() {
    let chip = |name: &str| format!("format = 1\nname = '{name}'\ndescription = 'Mine'\nbase = 't4'");
    let registry = Registry::default().with_family("tolled", |fields| {
        fields.number_or("toll.delay_s", 0.0..=2.0, 0.0);
        BuiltinModel::gpu(fields)
    });
    let registry = registry.unwrap().with_chip(&chip("pebble")).unwrap().with_chip(&chip("two words")).unwrap();

    let script = cli::run(&registry, ["completions", "bash"]).unwrap();
    let program = std::env::current_exe().unwrap();
    assert!(script.contains(program.file_stem().unwrap().to_str().unwrap()));
    assert!(script.contains(" h100 ") && script.contains(" pebble") && !script.contains("two words"));

    let schema: Value = serde_json::from_str(&cli::run(&registry, ["schema", "chip"]).unwrap()).unwrap();
    let delay = &schema["$defs"]["tolled.toll"]["properties"]["delay_s"];
    assert_eq!(delay["description"], "Must be a number from 0 to 2, in seconds.");
}

#[test]
fn the_schemas_are_current() {
    for subject in ["report", "chip"] {
        keep_current(&format!("docs/{subject}.schema.json"), |_| Sandbox::new().stdout(&format!("schema {subject}")));
    }
}
