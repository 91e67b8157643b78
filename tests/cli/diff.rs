//! `diff`.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::Sandbox;

/// Three layers of two products each, which differ in shape and share every line.
const LAYERS: &str = "fn linear(x, n) {
    weight w: bf16[size(x, 1), n];
    let y = x @ w;
    return tanh(y);
}

fn main(x: bf16[2048, 1024]) {
    for i in 0..3 { x = linear(linear(x, 4096), 1024); }
    return x;
}";

impl Sandbox {
    fn save(&self, name: &str, line: &str) {
        self.write(name, self.stdout(&format!("{line} --json")));
    }

    fn changes(&self, old: &str, new: &str) -> Vec<Value> {
        self.save("old.json", old);
        self.save("new.json", new);
        let chip = self.json("diff old.json new.json")["chips"][0].take();
        let changes = chip["kernels"].as_array().unwrap().clone();
        // Every kernel is counted once.
        for (side, line) in [("old", old), ("new", new)] {
            let sum: f64 = changes.iter().map(|change| change["latency_s"][side].as_f64().unwrap()).sum();
            let total = sum + self.json(line)["startup_s"].as_f64().unwrap();
            assert!((total / chip["totals"]["latency_s"][side].as_f64().unwrap() - 1.0).abs() < 1e-9);
        }
        changes
    }
}

/// How often each kind of change happens to each list of ops.
fn summary(changes: &[Value]) -> Vec<(String, u64)> {
    let ops = |side: &Value| side.as_array().unwrap().iter().map(|it| it["ops"].as_str().unwrap()).join(" ");
    let what = |it: &Value| {
        format!("{}: {} to {}", it["kind"].as_str().unwrap(), ops(&it["kernels"]["old"]), ops(&it["kernels"]["new"]))
    };
    let times = changes.iter().map(|change| (what(change), change["times"].as_u64().unwrap()));
    times.into_grouping_map().sum().into_iter().sorted().collect()
}

#[test]
fn kernels_merge_and_split_within_their_own_layers() {
    let sandbox = Sandbox::new();
    sandbox.write("layers.fw", LAYERS);
    let [unfused, fused] = ["compile layers.fw --fusion none", "compile layers.fw --fusion greedy"];
    let merged = sandbox.changes(unfused, fused);
    assert_eq!(summary(&merged), [("merged: dot tanh to dot+tanh".to_owned(), 6)]);
    let number = |kernel: &Value| kernel["name"].as_str().unwrap().rsplit('_').next().unwrap().parse::<u32>().unwrap();
    assert!(
        merged.len() < 6
            && merged.iter().all(|it| number(&it["kernels"]["old"][0]) == 2 * number(&it["kernels"]["new"][0]))
    );
    assert_eq!(summary(&sandbox.changes(fused, unfused)), [("split: dot+tanh to dot tanh".to_owned(), 6)]);
}

#[test]
fn an_edit_that_moves_lines_and_renumbers_kernels_shows_only_itself() {
    let sandbox = Sandbox::new();
    sandbox.write("a.fw", "fn main(x: f32[64], y: f32[8]) {\nreturn exp(y);\n}");
    sandbox.write("b.fw", "fn main(x: f32[64], y: f32[8]) {\nlet z = tanh(x);\nreturn z, exp(y);\n}");
    let [old, new] = ["compile a.fw --fusion none", "compile b.fw --fusion none"];
    assert_eq!(
        summary(&sandbox.changes(old, new)),
        [("added:  to tanh".to_owned(), 1), ("same: exp to exp".to_owned(), 1)]
    );
    assert_eq!(summary(&sandbox.changes(new, old))[0], ("removed: tanh to ".to_owned(), 1));
}

#[test]
fn it_shows_options_totals_and_kernels_and_fails_past_a_limit() {
    let sandbox = Sandbox::new();
    sandbox.save("old.json", "compile convolutions.fw");
    sandbox.save("new.json", "compile convolutions.fw --fusion none --set onchip_bytes=65536");
    let lines =
        ["diff old.json new.json --fail-above 2% --fail-above kernels=0", "diff old.json old.json --fail-above 0%"];
    insta::assert_snapshot!(lines.map(|line| sandbox.transcript(line)).concat());
    for (line, status) in [
        ("old.json new.json", 0),
        ("new.json old.json --fail-above 0", 0),
        ("old.json new.json --fail-above energy=9999%", 0),
        ("old.json new.json --fail-above energy=1% --json", 3),
        ("old.json new.json --fail-above 0.05", 2),
        ("old.json new.json --fail-above speed=5%", 2),
    ] {
        assert_eq!(sandbox.run(&format!("diff {line}")).status, status, "{line}");
    }
}

#[test]
fn lists_are_paired_by_chip_and_a_lost_chip_is_a_regression() {
    let sandbox = Sandbox::new();
    sandbox.save("old.json", "compare dense.fw -t h100,t4,a100");
    let mut new = sandbox.json("compare dense.fw -t t4,h100");
    new.as_array_mut().unwrap().push(json!({ "schema": 1, "target": "a100", "error": "too large" }));
    sandbox.write("new.json", new.to_string());
    let diff = sandbox.json("diff old.json new.json");
    assert!(
        diff["chips"]
            .as_array()
            .unwrap()
            .iter()
            .all(|it| it["options"] == json!({}) && it["kernels"][0]["kind"] == "same")
    );
    let outcome = sandbox.run("diff old.json new.json --fail-above 50%");
    assert!(outcome.status == 3 && outcome.stderr.contains("a100 fails in the new report: too large"));
    assert_eq!(sandbox.run("diff new.json old.json --fail-above 50%").status, 0);
}

#[test]
fn it_reads_reports_as_people_save_them_and_names_a_wrong_file() {
    let sandbox = Sandbox::new();
    let report = sandbox.stdout("compile dense.fw --json");
    sandbox.write("old.json", &report);
    let utf16 =
        format!("\u{feff}{}", report.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect_vec();
    sandbox.write("new.txt", utf16);
    assert_eq!(sandbox.json("diff old.json new.txt"), sandbox.json("diff old.json old.json"));
    for (content, cause) in [
        (report.replace("\"schema\": 1", "\"schema\": 2"), "has schema 2"),
        (report.replace("\"ops\"", "\"op\""), "missing field `ops`"),
        (report[..report.len() / 2].to_owned(), "cut short"),
        (format!("[{report},{report}]"), "two reports for `h100`"),
        (sandbox.stdout("sweep dense.fw --json"), "the JSON of `sweep`"),
        (sandbox.stdout("explain dense.fw dot_0 --json"), "the JSON of `explain`"),
        (sandbox.stdout("compile dense.fw"), "a terminal shows"),
        (String::new(), "it is empty"),
        ("[1]".to_owned(), "lacks a `schema`"),
    ] {
        sandbox.write("bad.json", content);
        let outcome = sandbox.run("diff old.json bad.json");
        assert!(
            outcome.status == 1 && outcome.stderr.contains(cause) && outcome.stderr.contains("bad.json"),
            "{}",
            outcome.stderr
        );
    }
}

#[test]
fn growth_from_nothing_is_a_regression_with_no_percentage() {
    let sandbox = Sandbox::new();
    for (name, result) in [("old", "x"), ("new", "-x")] {
        sandbox.write("p.fw", format!("fn main(x: f32[4]) {{ return {result}; }}"));
        sandbox.write(name, sandbox.stdout("compile p.fw --json"));
    }
    let shown = sandbox.transcript("diff old new --fail-above 5%");
    assert!(shown.contains("latency on h100 changed from 0, over") && !shown.contains("inf"), "{shown}");
}
