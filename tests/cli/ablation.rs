//! `sweep` over files, options of the compiler and disabled rules.

use std::fs;

use serde_json::json;

use crate::{Sandbox, number, records, unwrapped};

const MODES: &str = "sweep dense.fw convolutions.fw -t h100,edge-npu --fusion none,saturate";

#[test]
fn ratios_are_to_the_same_file_and_chip_and_their_mean_is_geometric() {
    let sandbox = Sandbox::new();
    let sweep = sandbox.json(MODES);
    let [dense, convolutions] = ["dense.fw", "convolutions.fw"].map(|file| {
        let report = sandbox.json(&format!("compile {file} -t edge-npu"));
        number(&report["latency_s"]) / number(&report["unfused_latency_s"])
    });
    let (row, mean) = (&sweep["rows"][7], &sweep["ablation"]["means"][3]);
    assert_eq!(row["point"], json!({ "file": "convolutions.fw", "fusion": "saturate" }));
    assert_eq!((&row["ratios"]["baseline"], &mean["rows"]), (&json!(6), &json!([3, 7])));
    assert!((number(&row["ratios"]["latency"]) - convolutions).abs() < 1e-12);
    assert!((number(&mean["latency"]) - (dense * convolutions).sqrt()).abs() < 1e-12);

    let lines = records(&sandbox.stdout(&format!("{MODES} --csv")));
    let cell = |heading: &str| lines[7][heading].parse::<f64>().unwrap();
    assert!((cell("latency_ratio") - convolutions).abs() < 1e-12);
    assert!((cell("mean_latency_ratio") - number(&mean["latency"])).abs() < 1e-12);
    insta::assert_snapshot!(sandbox.transcript(&format!("{MODES} --html page.html")));
    let page = fs::read_to_string(sandbox.path("page.html")).unwrap();
    assert!(page.contains(&format!("{:.3}x", number(&mean["latency"]))) && !page.contains("Most frugal"));
    assert!(!page.contains(">fusion none<"));
}

#[test]
fn the_beam_and_the_numerics_are_axes() {
    let sandbox = Sandbox::new();
    let program = "fn main(q: f16[512, 64], k: f16[4096, 64], v: f16[4096, 64]) { return softmax(q @ k.T) @ v; }";
    sandbox.write("attend.fw", program);
    let sweep = sandbox.json("sweep attend.fw --numerics relaxed,strict --beam 0,1..2");
    let rows = sweep["rows"].as_array().unwrap();
    assert_eq!((rows.len(), &sweep["ablation"]["baseline"]), (6, &json!({ "numerics": "relaxed", "beam": "0" })));
    assert_eq!(rows[5]["point"], json!({ "numerics": "strict", "beam": "2" }));
    assert_eq!(rows[5]["latency_s"], sandbox.json("compile attend.fw --numerics strict --beam 2")["latency_s"]);
    assert_ne!(rows[5]["latency_s"], rows[2]["latency_s"]);
}

#[test]
fn any_axis_that_varies_can_hold_the_baseline() {
    let sandbox = Sandbox::new();
    let baselines = |options: &str| -> Vec<_> {
        let sweep = sandbox.json(&format!("sweep dense.fw {options}"));
        sweep["rows"].as_array().unwrap().iter().map(|row| row["ratios"]["baseline"].as_u64().unwrap()).collect()
    };
    assert_eq!(baselines("-t h100,t4 --fusion none,greedy --baseline fusion=greedy"), [1, 1, 3, 3]);
    assert_eq!(baselines("-t h100,t4 --dim rows=8,16 --baseline target=T4"), [2, 3, 2, 3]);
    assert_eq!(baselines("--set clock_hz=1e9..2e9 --baseline clock_hz=2e9"), [1, 1]);
    assert_eq!(baselines("cache.fw --baseline file=cache.fw"), [1, 1]);
    assert!(sandbox.json("sweep dense.fw --dim rows=8,16")["ablation"].is_null());
}

#[test]
fn each_rule_is_switched_off_in_turn() {
    let sandbox = Sandbox::new();
    let sweep = sandbox.json("sweep convolutions.fw --ablate change-layout,change-layout+absorb-producer");
    let values = [0, 1, 2].map(|row| sweep["rows"][row]["point"]["disabled"].clone());
    assert_eq!(values, ["nothing", "change-layout", "absorb-producer+change-layout"]);
    let alone = sandbox.json("compile convolutions.fw --disable-rule change-layout,absorb-producer");
    assert_eq!(sweep["rows"][2]["latency_s"], alone["latency_s"]);
    assert!(number(&sweep["rows"][2]["ratios"]["latency"]) > 1.0);
    let all = sandbox.json("sweep dense.fw --ablate all");
    assert_eq!(all["rows"].as_array().unwrap().len(), 1 + fusewright::Rules::default().list().len());
}

#[test]
fn a_file_that_fails_is_left_out_of_the_mean_and_namesakes_keep_their_folders() {
    let sandbox = Sandbox::new();
    sandbox.write("all/a/m.fw", include_str!("programs/dense.fw"));
    sandbox.write("all/b/m.fw", "fn main(");
    let line = "sweep all/a/m.fw all/b/m.fw --fusion none,greedy";
    let sweep = sandbox.json(line);
    assert_eq!(
        (&sweep["ablation"]["means"][1]["rows"], &sweep["rows"][3]["point"]["file"]),
        (&json!([1]), &json!("b/m.fw"))
    );
    assert!(unwrapped(&sandbox.stdout(line)).contains("failed: h100 at file=b/m.fw, fusion=none and 1 more"));
}

#[test]
fn each_file_has_its_own_front() {
    assert_eq!(Sandbox::new().json("sweep dense.fw cache.fw")["front"], json!([0, 1]));
}

#[test]
fn a_bad_rule_baseline_or_output_is_refused() {
    let sandbox = Sandbox::new();
    for (line, status, message) in [
        ("sweep dense.fw --ablate change-layuot", 1, "`change-layout`"),
        ("sweep dense.fw --fusion none,greedy --baseline fusion=exact", 1, "takes none, greedy"),
        ("sweep dense.fw --fusion none,greedy --baseline mode=none", 1, "it varies `fusion`"),
        ("sweep dense.fw cache.fw --html cache.fw", 1, "it is Fusewright source"),
        ("compile dense.fw --fusion none,greedy", 2, "invalid value"),
        ("compile dense.fw --beam 1,2", 2, "invalid value"),
        ("sweep dense.fw --beam 1..128", 2, "from 0 to 64"),
    ] {
        let outcome = sandbox.run(line);
        assert!(outcome.status == status && outcome.stderr.contains(message), "{line}: {}", outcome.stderr);
    }
}

#[test]
fn a_rule_that_could_change_nothing_is_refused() {
    let sandbox = Sandbox::new();
    for (line, message) in [
        ("sweep dense.fw --ablate glue-chains --disable-rule glue-chains", "is off at every point"),
        ("opt dense.fw --disable-rule glue-chain", "did you mean `glue-chains`?"),
    ] {
        let outcome = sandbox.run(line);
        assert!(outcome.status == 1 && outcome.stderr.contains(message), "{line}: {}", outcome.stderr);
    }
}
