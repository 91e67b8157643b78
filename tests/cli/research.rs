//! The research loop: rules by name, limits, statistics, and the IR after each pass.

use serde_json::{Value, json};

use crate::{Sandbox, unwrapped};

#[test]
fn every_listed_rule_can_be_switched_off_and_a_misspelt_one_is_refused() {
    let sandbox = Sandbox::new();
    let listed = sandbox.json("rules");
    let names: Vec<_> = listed.as_array().unwrap().iter().map(|rule| rule["name"].as_str().unwrap()).collect();
    assert!(names.contains(&"sink-transpose") && sandbox.stdout("rules").contains("merge-outputs"));
    sandbox.write("my.rules", "rule twice(x): x + x => 2 * x;");
    assert!(unwrapped(&sandbox.stdout("rules --rules my.rules")).contains("twice algebra"));
    let kernels = |flags: &str| sandbox.json(&format!("compile dense.fw {flags}"))["kernel_count"].as_u64().unwrap();
    assert!(kernels(&format!("--disable-rule {}", names.join(","))) > kernels(""));

    let misspelt = sandbox.run("compile dense.fw --disable-rule absorb-produce");
    assert_eq!(misspelt.status, 1);
    assert!(misspelt.stderr.contains("did you mean `absorb-producer`?"), "{}", misspelt.stderr);
    assert_eq!(sandbox.run("compile dense.fw --beam 65").status, 2);
}

#[test]
fn statistics_add_one_key_in_which_only_the_times_vary() {
    let sandbox = Sandbox::new();
    let split = || {
        let mut report = sandbox.json("compile dense.fw --stats --disable-rule merge-outputs");
        let mut statistics = report.as_object_mut().unwrap().remove("statistics").unwrap();
        assert!(statistics["time_s"].take()["tile"].as_f64().unwrap() > 0.0);
        (report, statistics)
    };
    let (report, statistics) = split();
    assert_eq!(report, sandbox.json("compile dense.fw --disable-rule merge-outputs"));
    assert_eq!(statistics, split().1);
    assert_eq!(statistics["searches"]["fuse"]["stopped"], json!({ "saturated": 1 }));
    assert_eq!(statistics["rules"]["merge-outputs"]["enabled"], Value::Bool(false));

    let screen = unwrapped(&sandbox.stdout("compile dense.fw --stats --disable-rule merge-outputs --node-limit 1"));
    for part in ["merge-outputs merge off", "node-limit tile", "kernels stopped at its node limit"] {
        assert!(screen.contains(part), "{part}\n{screen}");
    }
}

#[test]
fn the_ir_after_any_pass_parses_back_and_computes_the_same() {
    let sandbox = Sandbox::new();
    let program = "fn main(x: f32[8, 16]) { weight w: f32[16, 16]; return exp(sort(relu(x @ exp(w)))); }";
    sandbox.write("f.fw", program);
    let outputs = |file: &str| {
        sandbox.stdout(&format!("run {file} --random 0 -o out.npz"));
        std::fs::read(sandbox.path("out.npz")).unwrap()
    };
    let mut transcripts = String::new();
    for pass in ["hoist", "fuse", "canonicalise,algebra,hoist,fuse,memory"] {
        let command = format!("opt f.fw -t tpu-v5e --passes {pass}");
        sandbox.write("printed.fwir", sandbox.stdout(&command));
        assert_eq!(outputs("printed.fwir"), outputs("f.fw"), "{pass}");
        transcripts += &sandbox.transcript(&command);
    }
    insta::assert_snapshot!(transcripts + &sandbox.transcript("compile f.fw -t tpu-v5e --schedule"));
}
