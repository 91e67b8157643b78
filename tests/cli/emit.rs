//! `--emit`. The emitters' own tests are in their crate, and those that run the code in `tests/emitted`.

use std::fs;

use crate::{Sandbox, items};

#[test]
fn emitted_stablehlo_computes_the_same() {
    let sandbox = Sandbox::new();
    let report = sandbox.json("compile cache.fw -t tpu-v5e --emit stablehlo -o out.mlir");
    assert!(report["warnings"].to_string().contains("fuses and tiles it as it likes"));
    assert!(fs::read_to_string(sandbox.path("out.mlir")).unwrap().contains("tf.aliasing_output"));
    assert_eq!(sandbox.json("compile out.mlir -t tpu-v5e")["macs"], report["macs"]);
}

#[test]
fn c_comes_with_its_header_or_not_at_all() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("taken.h")).unwrap();
    assert!(sandbox.run("compile cache.fw -t host --emit c -o taken.c").stderr.contains("taken.h"));
    assert!(!sandbox.path("taken.c").exists());

    let report = sandbox.json("compile cache.fw -t xeon-8480 --emit c -o out.c");
    assert_eq!(report["kernels"], sandbox.json("compile cache.fw -t xeon-8480 --backend c")["kernels"]);
    let [source, header] = ["out.c", "out.h"].map(|name| fs::read_to_string(sandbox.path(name)).unwrap());
    for name in items(&report["kernels"]).iter().map(|kernel| kernel["name"].as_str().unwrap()) {
        assert!(source.contains(&format!("/* {name} */")) && header.contains(&format!("\"{name}\",")), "{name}");
    }
}

#[test]
fn c_is_refused_for_several_devices() {
    let sandbox = Sandbox::new();
    sandbox.write("pair.fw", "fn main(x: f32[8]) { return all_reduce(x, 2); }");
    let outcome = sandbox.run("compile pair.fw -t xeon-8480 --emit c -o out.c");
    assert!(outcome.status == 1 && outcome.stderr.contains("the C runs on one"), "{}", outcome.stderr);
}

#[test]
fn collectives_are_emitted() {
    let sandbox = Sandbox::new();
    sandbox.write("sharded.mlir", include_str!("programs/sharded.mlir"));
    let report = sandbox.json("compile sharded.mlir --emit stablehlo -o out.mlir");
    let again = sandbox.json("compile out.mlir");
    assert_eq!((&again["devices"], &again["time"]["link_s"]), (&report["devices"], &report["time"]["link_s"]));
}

#[test]
fn a_refusal_writes_nothing() {
    let sandbox = Sandbox::new();
    for (options, status, cause) in [
        ("--emit stablehlo", 2, "--output"),
        ("-o out.mlir", 2, "--emit"),
        ("--emit stablehlo -o dense.fw", 1, "also an input"),
        ("--emit stablehlo -o out.mlir --dtype f8", 1, "leave it out"),
        ("--emit c -o out.mlir", 1, "need a CPU"),
        ("--emit c -o out.mlir --backend triton", 1, "drop `--backend triton`"),
    ] {
        let outcome = sandbox.run(&format!("compile dense.fw {options}"));
        assert!(outcome.status == status && outcome.stderr.contains(cause), "{options}: {}", outcome.stderr);
        assert!(!sandbox.path("out.mlir").exists());
    }
}
