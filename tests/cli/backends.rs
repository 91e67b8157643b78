//! What `--backend triton` changes: the launch configuration and its pins, and whose measurements speak for an estimate.

use serde_json::Value;

use super::Sandbox;

const PRODUCT: &str = "fn main(x: bf16[2048, 4096], w: bf16[4096, 4096]) { return x @ w; }";
const GATED: &str =
    "fn main(x: bf16[8192, 512], a: bf16[512, 1024], b: bf16[512, 1024]) { return silu(x @ a) * (x @ b); }";
const ATTENTION: &str = "const s = [16, 4096, 128];
    fn main(q: bf16[s], k: bf16[s], v: bf16[s]) { return scaled_dot_product_attention(q, k, v, is_causal=true); }";

fn compiled(program: &str, options: &str) -> Value {
    let sandbox = Sandbox::new();
    sandbox.write("a.fw", program);
    sandbox.json(&format!("compile a.fw {options}"))
}

fn latency(report: &Value) -> f64 {
    report["latency_s"].as_f64().unwrap()
}

#[test]
fn a_launch_can_be_pinned_and_its_own_configuration_changes_nothing() {
    for backend in ["", "--backend triton"] {
        let free = compiled(PRODUCT, backend);
        let (tile, launch) = (free["kernels"][0]["tile"].as_str().unwrap(), &free["kernels"][0]["launch"]);
        let own = ["warps", "stages", "split"].map(|key| format!("--pin dot_0:{key}={}", launch[key])).join(" ");
        assert_eq!(latency(&compiled(PRODUCT, &format!("{backend} {own} --pin dot_0:tile={tile}"))), latency(&free));

        let pins = "--pin dot_0:tile=64x128/32 --pin dot_0:warps=8 --pin dot_0:stages=2 --pin dot_0:split=4";
        let pinned = compiled(PRODUCT, &format!("{backend} {pins}"));
        let (first, second) = (&pinned["kernels"][0], &pinned["kernels"][1]);
        assert_eq!(first["tile"], "64x128/32");
        assert_eq!(["warps", "stages", "split", "blocks"].map(|key| &first["launch"][key]), [8, 2, 4, 4096]);
        assert!(second["launch"]["split"] == 1 && latency(&pinned) > latency(&free));
    }
}

#[test]
fn a_launch_that_cannot_be_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("a.fw", PRODUCT);
    sandbox.write("light.fw", "fn main(x: f32[4096]) { return -x; }");
    let refusals = [
        ("a.fw --backend triton --pin *:tile=128x256/64 --pin *:stages=8", "fewer stages"),
        ("a.fw --backend triton --pin *:tile=128x256/64 --pin *:warps=4", "more warps"),
        ("a.fw --pin *:warps=3", "1, 2, 4, 8 or 16"),
        ("a.fw -t tpu-v5e --pin *:stages=2", "no grid on a GPU"),
        ("light.fw --pin *:split=2", "no fold that splits"),
    ];
    for (arguments, words) in refusals {
        let outcome = sandbox.run(&format!("compile {arguments}"));
        assert!(outcome.status != 0 && outcome.stderr.contains(words), "{arguments}: {}", outcome.stderr);
    }
}

#[test]
fn large_products_and_attention_take_three_stages_or_more() {
    for program in [PRODUCT, GATED, ATTENTION] {
        let report = compiled(program, "--backend triton");
        assert!(report["kernels"][0]["launch"]["stages"].as_u64().unwrap() >= 3, "{program}");
    }
}

#[test]
fn no_long_fold_runs_on_a_few_blocks() {
    let programs = [
        "fn main(x: f32[4096, 4096]) { return sum(x); }",
        "fn main(x: bf16[64, 65536], y: bf16[65536, 64]) { return x @ y; }",
        "fn main(x: f32[2, 4000037]) { return softmax(x); }",
        "fn main(x: bf16[16, 64, 56, 56], g: bf16[32, 64, 54, 54]) { return conv2d(x, g); }",
        "fn main(q: bf16[2, 4, 128], k: bf16[2, 32771, 128], v: bf16[2, 32771, 128]) {
            return scaled_dot_product_attention(q, k, v);
        }",
    ];
    for program in programs {
        for kernel in compiled(program, "--backend triton")["kernels"].as_array().unwrap() {
            let (blocks, bytes) =
                (kernel["launch"]["blocks"].as_u64().unwrap(), kernel["tile_bytes"].as_u64().unwrap());
            assert!(blocks >= 64 || bytes / blocks < 1 << 17, "{program}: {bytes} bytes on {blocks} blocks");
        }
    }
}

#[test]
fn a_range_comes_only_from_timings_of_the_same_code_and_kind() {
    let has_range = |program, options| !compiled(program, options)["trust"]["latency"]["error"].is_null();
    let on_h100 = [PRODUCT, GATED, ATTENTION].map(|program| ["", "--backend triton"].map(|it| has_range(program, it)));
    assert_eq!(on_h100, [[true, false], [true, true], [true, true]]);
    let on_a100 = ["-t a100", "-t a100 --backend triton"].map(|it| compiled(ATTENTION, it));
    assert_eq!(on_a100.each_ref().map(|it| &it["trust"]["latency"]["calibrated"]), [true, false]);
}

#[test]
fn a_chain_of_products_is_named_and_is_not_called_measured() {
    let chain = "fn main(x: bf16[262144, 64], a: bf16[64, 128], b: bf16[128, 64]) { return relu(x @ a) @ b; }";
    let is_named = |report: &Value| report["warnings"].to_string().contains("assumed to save 1 kernel and 134 MB");
    let [fused, apart] = ["", "--fusion greedy"].map(|options| compiled(chain, options));
    assert_eq!([&fused, &apart].map(|it| &it["trust"]["latency"]["measured_share"]), [0.0, 1.0]);
    assert_eq!(fused["trust"]["latency"]["doubts"][0]["kind"], "unmeasured_fusion");
    assert!(is_named(&fused) && !is_named(&apart) && latency(&fused) < latency(&apart));
    assert!(!compiled(ATTENTION, "")["warnings"].to_string().contains("chains"));
}

#[test]
fn each_back_end_is_calibrated_apart() {
    let sandbox = Sandbox::new();
    let row = |m: u64| format!("a100,matmul,f16,m={m} n=4096 k=4096,{}\n", m as f64 * 0.2);
    let header = "target,op,dtype,dims,latency_us";
    sandbox.write("t.csv", format!("{header}\n{}", (1..=12).map(|it| row(it * 1024)).collect::<String>()));
    sandbox.write("a.fw", PRODUCT);
    let calibration = sandbox.json("calibrate t.csv --backend triton -t a100 -o fitted.toml");
    assert!(
        calibration["constants"]
            .as_array()
            .unwrap()
            .iter()
            .all(|it| it["key"].as_str().unwrap().starts_with("triton."))
    );
    let reports = |chip: &str| ["", "--backend triton"].map(|it| sandbox.json(&format!("compile a.fw -t {chip} {it}")));
    let ([library, triton], [fitted_library, fitted_triton]) = (reports("a100"), reports("fitted.toml"));
    assert_eq!((latency(&library), &library["trust"]), (latency(&fitted_library), &fitted_library["trust"]));
    assert!(latency(&fitted_triton) > latency(&triton) && !fitted_triton["trust"]["latency"]["error"].is_null());

    let rows = "a100,add,f16,n=4096,5,backend=triton\na100,add,f16,n=8192,5,\n";
    sandbox.write("mixed.csv", format!("{header},compiled_with\n{rows}"));
    assert!(sandbox.run("calibrate mixed.csv -t a100 -o other.toml").stderr.contains("another back end"));
}
