//! `fusewright explain`

use itertools::Itertools;

use crate::{FAMILIES, Sandbox, items, number};

fn with_program(text: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("p.fw", text);
    sandbox
}

#[test]
fn a_kernel_a_line_and_a_program() {
    let sandbox = Sandbox::new();
    let lines = [
        "dense.fw dot_0 -t edge-npu",
        "convolutions.fw 8 -t edge-npu",
        "dense.fw -t edge-npu",
        "dense.fw dot0",
        "dense.fw 2",
    ];
    insta::assert_snapshot!(lines.map(|line| sandbox.transcript(&format!("explain {line}"))).concat());
}

#[test]
fn a_runner_up_costs_what_its_pin_does() {
    let sandbox = Sandbox::new();
    for target in FAMILIES {
        let explained = sandbox.json(&format!("explain dense.fw dot_0 -t {target}"));
        let rival = &explained["kernels"][0]["runners_up"][0]["priced"][0];
        let pinned = sandbox.json(&format!("compile dense.fw -t {target} --pin {}", rival["pin"].as_str().unwrap()));
        let expected = number(&explained["latency_s"]) + number(&rival["extra_latency_s"]);
        assert!((number(&pinned["latency_s"]) / expected - 1.0).abs() < 1e-9, "{target}: {rival}");
    }
}

#[test]
fn each_reason_for_staying_apart_is_found() {
    let verdicts = |body: &str, options: &str| {
        let sandbox = with_program(&format!("fn main(x: f16[2048, 2048], y: f16[2048, 2048]) {{ return {body}; }}"));
        let last =
            sandbox.json(&format!("compile p.fw {options}"))["kernels"].as_array().unwrap().last().unwrap()["name"]
                .clone();
        let explained = sandbox.json(&format!("explain p.fw {} {options}", last.as_str().unwrap()));
        items(&explained["kernels"][0]["neighbours"])
            .iter()
            .map(|it| it["verdict"].as_str().unwrap().to_owned())
            .join(" ")
    };
    assert_eq!(verdicts("exp(barrier(x + y))", ""), "illegal");
    assert_eq!(verdicts("exp(sort(x))", ""), "illegal");
    assert_eq!(verdicts("exp(x + y)", "--fusion none"), "passed-over");
    assert_eq!(verdicts("tanh(x @ y) @ y", "-t edge-npu --set onchip_bytes=16384"), "worse");
    assert_eq!(verdicts("x @ y @ y", "-t tpu-v5e --set onchip_bytes=6500"), "too-large");
    assert_eq!(verdicts("exp(all_reduce(x, 2))", ""), "illegal");
}

#[test]
fn every_kernel_of_loops_splits_and_untiled_ops_is_explained() {
    let sandbox = with_program(
        "fn main(x: f16[8, 65536], image: f16[1, 32, 28, 28]) {
            weight w: f16[65536, 64];
            for layer in 0..6 { weight f: f16[32, 32, 3, 3]; image = barrier(relu(conv2d(image, f, padding=1))); }
            return sin(sort(x @ w)), image;
        }",
    );
    for target in FAMILIES {
        let report = sandbox.json(&format!("compile p.fw -t {target}"));
        for kernel in items(&report["kernels"]).iter().unique_by(|kernel| kernel["ops"].to_string()) {
            let explained = sandbox.json(&format!("explain p.fw {} -t {target}", kernel["name"].as_str().unwrap()));
            let own = &explained["kernels"][0];
            assert!(own["time"] == kernel["time"] && !items(&own["buffers"]).is_empty(), "{target}: {own}");
        }
    }
}

#[test]
fn doubling_what_bounds_a_program_gains_and_doubling_the_rest_does_not() {
    let gains = |body: &str| {
        let sandbox = with_program(&format!("fn main(x: f16[8192, 8192]) {{ return {body}; }}"));
        let explained = sandbox.json("explain p.fw --set power.limit_w=1e5");
        items(&explained["doublings"]).iter().map(|it| it["gain"].as_f64().is_some_and(|gain| gain > 1.4)).collect_vec()
    };
    assert_eq!([gains("x @ x"), gains("-x")], [[true, false, false], [false, true, false]]);
}

#[test]
fn a_gain_that_the_power_limit_holds_back_is_named() {
    let explained = with_program("fn main(x: f16[8192, 8192]) { return x @ x; }").json("explain p.fw");
    let compute = &explained["doublings"][0];
    assert!(compute["gain"].is_null() && number(&compute["gain_with_power"]) > 1.5, "{compute}");
}
