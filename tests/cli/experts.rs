//! Mixtures of experts, from each format.

use fusewright::graph::testing::assert_close;
use fusewright::tensors::TensorFile;
use fusewright_lang::onnx::testing;
use serde_json::Value;

use crate::{FAMILIES, Sandbox};

const RAGGED: &str = r#"func.func @main(%x: tensor<128x1024xf32>, %w: tensor<8x1024x2048xf32>, %sizes: tensor<8xi32>)
    -> tensor<128x2048xf32> {
  %y = "chlo.ragged_dot"(%x, %w, %sizes) <{ragged_dot_dimension_numbers = #chlo.ragged_dot<
    lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [1], lhs_ragged_dimensions = [0],
    rhs_group_dimensions = [0]>}> : (tensor<128x1024xf32>, tensor<8x1024x2048xf32>, tensor<8xi32>) -> tensor<128x2048xf32>
  return %y : tensor<128x2048xf32>
}"#;

const GATHERED: &str = r#"func.func @main(%x: tensor<128x1024xf32>, %w: tensor<8x1024x2048xf32>, %ids: tensor<128x1xi32>)
    -> tensor<128x2048xf32> {
  %picked = "stablehlo.gather"(%w, %ids) <{dimension_numbers = #stablehlo.gather<offset_dims = [1, 2],
    collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1, 1024, 2048>}>
    : (tensor<8x1024x2048xf32>, tensor<128x1xi32>) -> tensor<128x1024x2048xf32>
  %y = stablehlo.dot_general %x, %picked, batching_dims = [0] x [0], contracting_dims = [1] x [1]
    : (tensor<128x1024xf32>, tensor<128x1024x2048xf32>) -> tensor<128x2048xf32>
  return %y : tensor<128x2048xf32>
}"#;

const ONNX: &str = "input x f32[128,1,1024]
input ids i64[128]
init w f32[8,1024,2048]:external:w.bin:0
picked = Gather w,ids
y = MatMul x,picked
output y";

fn with_mixtral() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("mixtral.fw", include_str!("../../examples/mixtral_decode.fw"));
    sandbox.write("lib/decoder.fw", include_str!("../../examples/lib/decoder.fw"));
    sandbox.write("lib/layers.fw", include_str!("../../examples/lib/layers.fw"));
    sandbox
}

#[track_caller]
fn assert_moves(report: &Value, least_bytes: u64, context: &str) {
    let bytes = report["io_bytes"].as_f64().unwrap();
    assert!((1.0..1.04).contains(&(bytes / least_bytes as f64)), "{context}: {bytes} for {least_bytes}");
}

fn is_grouped(report: &Value) -> bool {
    report["warnings"].to_string().contains("uniform routing")
}

#[test]
fn mixtral_reads_two_experts_for_one_token_and_all_eight_for_many() {
    let sandbox = with_mixtral();
    let (expert, projections, cache) = (3 * 4096 * 14336, 2 * 4096 * (4096 + 1024), 2 * 8 * 2048 * 128);
    for (batch, experts) in [(1, 2), (64, 8)] {
        let bytes = 2 * (32 * (experts * expert + projections + batch * cache) + 4096 * 32000);
        let macs = batch * (32 * (2 * expert + projections + 4 * cache + 4096 * 8) + 4096 * 32000);
        for target in FAMILIES {
            let line = format!("compile mixtral.fw -t {target} --dim batch={batch}");
            let report = sandbox.json(&line);
            assert_moves(&report, bytes, &line);
            // One token's two picks cost the same in a kernel that is counted as written, which needs no warning.
            assert!(batch == 1 || is_grouped(&report), "{line}");
            assert_eq!(report["macs"], macs, "{line}");
            let held = 2 * (46_702_792_704 + 32 * batch * cache);
            assert!((held..held + held / 200).contains(&report["peak_memory_bytes"].as_u64().unwrap()), "{line}");
        }
    }
}

#[test]
fn a_small_mixtral_runs_as_it_is_interpreted() {
    let sandbox = with_mixtral();
    let dims = "batch=6 layers=1 width=16 hidden=24 heads=2 groups=1 head=4 context=3 vocabulary=9 experts=4";
    let logits = |target: &str| {
        let dims = dims.replace(' ', " --dim ");
        sandbox.stdout(&format!("run mixtral.fw --dim {dims} --random 0 --output out.npz {target}"));
        [TensorFile::open(sandbox.path("out.npz")).unwrap().read("out0", &[6, 9]).unwrap()]
    };
    let expected = logits("");
    for target in FAMILIES {
        assert_close(&logits(&format!("-t {target} --numerics strict")), &expected, target);
    }
}

#[test]
fn imported_products_are_grouped() {
    let sandbox = Sandbox::new();
    sandbox.write("ragged.mlir", RAGGED);
    sandbox.write("gathered.mlir", GATHERED);
    sandbox.write("gathered.onnx", testing::encode(ONNX));
    for file in ["ragged.mlir", "gathered.mlir", "gathered.onnx"] {
        for target in FAMILIES {
            let line = format!("compile {file} -t {target}");
            let report = sandbox.json(&line);
            assert_moves(&report, 4 * (8 * 1024 * 2048 + 128 * (1024 + 2048)), &line);
            assert!(is_grouped(&report), "{line}");
            assert_eq!(report["macs"], 128 * 1024 * 2048, "{line}");
        }
    }
}
