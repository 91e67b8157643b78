//! `--emit`. The emitters' own tests are in their crate, and those that run the code in `tests/emitted`.

use std::fs;

use crate::Sandbox;

#[test]
fn emitted_stablehlo_computes_the_same() {
    let sandbox = Sandbox::new();
    let report = sandbox.json("compile cache.fw -t tpu-v5e --emit stablehlo -o out.mlir");
    assert!(report["warnings"].to_string().contains("fuses and tiles it as it likes"));
    assert!(fs::read_to_string(sandbox.path("out.mlir")).unwrap().contains("tf.aliasing_output"));
    assert_eq!(sandbox.json("compile out.mlir -t tpu-v5e")["macs"], report["macs"]);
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
    ] {
        let outcome = sandbox.run(&format!("compile dense.fw {options}"));
        assert!(outcome.status == status && outcome.stderr.contains(cause), "{options}: {}", outcome.stderr);
        assert!(!sandbox.path("out.mlir").exists());
    }
}
