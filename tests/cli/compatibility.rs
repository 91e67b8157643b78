//! The files of each release open, and mean what they meant. `tests/fixtures/README.md` has the rules.

use std::fs;
use std::path::Path;

use fusewright::service::Prices;
use fusewright::tensors::Arguments;
use fusewright::{LoadOptions, Model, Target, load_chip};
use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::{Sandbox, name_of};

/// Facts by name. A later release may know more of them.
type Meaning = IndexMap<String, String>;

#[test]
fn every_fixture_means_what_it_meant() {
    let mut new = Vec::new();
    insta::glob!("../fixtures", "*/*.{fw,fwir,rules,toml,json}", |path| {
        let meaning = match path.extension().unwrap().to_str().unwrap() {
            "fw" | "fwir" => program(path),
            "rules" => rules(path),
            "toml" if name_of(path) == "prices.toml" => prices(path),
            "toml" => chip(path),
            _ => report(path),
        };
        let record = path.with_added_extension("meaning");
        let Ok(recorded) = fs::read_to_string(&record) else {
            fs::write(&record, meaning.iter().map(|(name, fact)| format!("{name}: {fact}\n")).join("")).unwrap();
            return new.push(record);
        };
        assert!(!recorded.is_empty(), "{}", record.display());
        for (name, then) in recorded.lines().map(|line| line.split_once(": ").unwrap()) {
            let now = meaning.get(name).map_or("missing", String::as_str);
            // A result near 0 may be the difference of larger terms.
            let noise = if name.starts_with("out") { 1e-6 } else { 0.0 };
            assert!(is_same(then, now, noise), "{}: {name}\nwas {then}\n is {now}", path.display());
        }
    });
    assert!(new.is_empty(), "read these new records, and commit them: {new:?}");
}

#[test]
fn a_file_of_a_newer_format_says_so() {
    let sandbox = Sandbox::new();
    // What follows the version may be new too.
    for (command, name, text) in [
        ("check", "new.fw", "// A model.\nfw 2\nmodel $main"),
        ("check", "new.fwir", "fwir 2\n$0 := input"),
        ("rules --rules", "new.rules", "fwrules 2\nrewrite $x"),
        ("compile dense.fw -t", "new.toml", "format = 2\nfamily = 'optical'\nlasers = 4"),
    ] {
        sandbox.write(name, text);
        let refusal = sandbox.run(&format!("{command} {name}"));
        let parts = ["file is in version 2 of", "the newest known is 1", "a newer Fusewright", name];
        assert!(refusal.status == 1 && parts.iter().all(|part| refusal.stderr.contains(part)), "{}", refusal.stderr);
    }
}

/// Its dims and parameters, and what it computes from seeded values.
fn program(path: &Path) -> Meaning {
    let model = Model::load(path, &LoadOptions::default()).unwrap_or_else(|error| panic!("{error}"));
    let graph = model.graph();
    let mut meaning = facts("dim", &json!(model.dims()));
    meaning.extend([fact("devices", model.devices()), fact("macs", graph.macs(1))]);
    for (position, it) in graph.parameters().iter().enumerate() {
        meaning.extend([fact(format!("arg{position}"), format!("{} {:?} {}", it.role, it.name, graph[it.id].ty))]);
    }
    let mut arguments = Arguments::default();
    arguments.seed = Some(0);
    // An opaque op has no values.
    let values = model.run(&arguments.bind(&model).unwrap().tensors).unwrap_or_default();
    for (position, output) in graph.outputs().iter().enumerate() {
        let state = output.replaces.map(|parameter| format!(" replaces arg{parameter}")).unwrap_or_default();
        let elements = values.get(position).map(|tensor| tensor.to_f64()).unwrap_or_default();
        let elements = elements.iter().map(|&element| format!(" {:?}", element as f32)).join("");
        meaning.extend([fact(format!("out{position}"), format!("{}{state}{elements}", graph[output.value].ty))]);
    }
    meaning
}

/// Whether each rule applies to the program beside it.
fn rules(path: &Path) -> Meaning {
    let sandbox = Sandbox::new();
    sandbox.write("a.rules", fs::read(path).unwrap());
    sandbox.write("a.fw", fs::read(path.with_extension("fw")).unwrap());
    let report = sandbox.json("compile a.fw --rules a.rules --stats");
    let names = report["options"]["added_rules"].as_array().unwrap().iter().filter_map(Value::as_str);
    let count = |name: &str, key: &str| report["statistics"]["rules"][name][key].as_u64().unwrap();
    names.map(|name| fact(format!("{name} applies"), count(name, "proposed") > count(name, "pruned"))).collect()
}

/// The figures that the file itself gives. Those of a `base` are estimates, which may improve.
fn chip(path: &Path) -> Meaning {
    let chip = load_chip(path.to_str().unwrap(), &[]).unwrap_or_else(|error| panic!("{error}"));
    let file: toml::Value = toml::from_str(chip.text()).unwrap();
    let is_given = |key: &str| key.split('.').try_fold(&file, |table, name| table.get(name)).is_some();
    let figures = chip.figures().iter().filter(|figure| is_given(&figure.key)).map(|figure| {
        let free = figure.freedom.as_ref().map(|it| format!(" from {:?} within {:?}", it.default, it.range));
        fact(&figure.key, format!("{:?} {:?}{}", figure.value, figure.provenance, free.unwrap_or_default()))
    });
    let evidence = chip.evidence().iter().map(|it| {
        let error = it.held_out.map(|error| [error.low, error.high]);
        fact(format!("measured.{}.{}", it.quantity, it.subject), json!([it.rows, it.kinds, error]))
    });
    let header = [fact("name", chip.name()), fact("family", chip.family()), fact("description", chip.description())];
    let dataflows = fact("dataflows", json!(chip.dataflows()));
    header.into_iter().chain([dataflows]).chain(figures).chain(evidence).collect()
}

fn prices(path: &Path) -> Meaning {
    let mut prices = Prices::default();
    prices.read(path).unwrap_or_else(|error| panic!("{error}"));
    let chips: toml::Table = toml::from_str(&fs::read_to_string(path).unwrap()).unwrap();
    chips.keys().flat_map(|chip| facts(chip, &json!(prices.of(chip)))).collect()
}

/// The totals that `diff` reads from it, when it is compared with a report of today.
fn report(path: &Path) -> Meaning {
    let sandbox = Sandbox::new();
    sandbox.write("old.json", fs::read(path).unwrap());
    sandbox.write("new.json", sandbox.json("compare dense.fw -t h100,tpu-v5e").to_string());
    let diff = sandbox.json("diff old.json new.json");
    let chips = diff["chips"].as_array().unwrap().iter();
    let all = chips.flat_map(|chip| facts(chip["target"].as_str().unwrap(), &chip["totals"]));
    all.filter(|(name, _)| name.ends_with(".old")).collect()
}

fn fact(name: impl ToString, value: impl ToString) -> (String, String) {
    (name.to_string(), value.to_string())
}

/// The leaves of some JSON, under dotted names.
fn facts(name: &str, value: &Value) -> Meaning {
    match value {
        Value::Object(members) => members.iter().flat_map(|(key, it)| facts(&format!("{name}.{key}"), it)).collect(),
        _ => Meaning::from([fact(name, value)]),
    }
}

/// Word for word, where numbers may be rounded otherwise.
fn is_same(then: &str, now: &str, noise: f64) -> bool {
    let is_close = |(a, b): (&str, &str)| match (a.parse::<f64>(), b.parse::<f64>()) {
        (Ok(a), Ok(b)) if a.is_finite() => (a - b).abs() <= 1e-4 * a.abs() + noise,
        _ => a == b,
    };
    then.split(' ').zip_longest(now.split(' ')).all(|words| words.both().is_some_and(is_close))
}
