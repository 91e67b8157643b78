//! Bodies of several products and stores.

use fusewright_kernel::{Request, Target};

use crate::harness::{FAMILIES, body, chip, latency};

/// The latency of the one kernel that returns all these results.
fn of_results(name: &str, results: &[&str]) -> f64 {
    let inputs = "x: bf16[2048, 1024], a: bf16[1024, 2048], b: bf16[1024, 512], c: bf16[1024, 256], \
                  y: bf16[1536, 768], d: bf16[768, 3072], z: bf16[4000, 1000]";
    latency(&chip(name, &[]), &body(&format!("fn main({inputs}) {{ return {}; }}", results.join(", ")), &[]))
}

/// The product has few blocks, and the many short ones of the other nest cannot share its work.
#[test]
fn a_light_nest_does_not_hide_a_heavy_one() {
    let of = |results: &str| {
        let program =
            format!("fn main(x: bf16[16, 65536], w: bf16[65536, 16], z: bf16[1000, 1000]) {{ return {results}; }}");
        let mut request = Request::default();
        request.pinned.split = Some(1);
        chip("h100", &[]).schedule(&body(&program, &[]), &request).unwrap()[0].cost.latency
    };
    assert!(of("x @ w, relu(z)") > of("x @ w") * 0.5, "{:?} against {:?}", of("x @ w, relu(z)"), of("x @ w"));
}

#[test]
fn each_nest_gets_tiles_that_suit_it() {
    // On a GPU, unlike nests share one price for their mean block and the room of their largest.
    for (results, most) in [(["x @ a", "x @ b", "x @ c"], 1.15), (["x @ a", "y @ d", "relu(z)"], 1.75)] {
        for name in FAMILIES {
            let apart: f64 = results.iter().map(|result| of_results(name, &[result])).sum();
            let ratio = of_results(name, &results) / apart;
            assert!(ratio < most, "{results:?} take {ratio:.2} times as long together on {name}");
        }
    }
}
