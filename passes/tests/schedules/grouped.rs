//! Products on gathered weights.

use fusewright_passes::{Compilation, Fusion, Options, compile};
use fusewright_schedule::Part;
use fusewright_targets::Chip;

use crate::{FAMILIES, assert_runs_as_reported, lower, scheduled, shrunken};

/// Spellings of a product on `w`, which holds 8 matrices of `d` by `n`, and the tables that each reads.
const GROUPED: [(&str, u64); 8] = [
    ("weight w: f32[8, d, n]; return x @ w[ids];", 1),
    ("weight w: f32[8, d, n]; weight v: f32[8, d, n]; return silu(x @ w[ids]) * (x @ v[ids]);", 2),
    ("weight w: f32[8, d, n]; weight bias: f32[8, 1, n]; return relu(x @ w[ids] + bias[ids]);", 1),
    ("weight w: f32[8, n, d]; return x @ w[ids].transpose(2, 3);", 1),
    ("weight w: f32[d, 8, n]; return einsum(\"td,dtkn->tkn\", x.reshape(t, d), take(w, ids, 1));", 1),
    ("weight w: f32[8, d, n]; return sum(x @ w[ids], axis=1);", 1),
    ("weight w: f32[8, d, n]; return x.reshape(t, 1, d) @ w[ids[:, 0]];", 1),
    ("weight w: i8[8, d, 4 * n]; weight s: f32[8, 1, 4 * n]; return x @ (w[ids] as f32 * s[ids]);", 1),
];

const CONTRACTS_PICKS: &str = "weight w: f32[8, d, n]; weight share: f32[t, 2, 1, 1];
    return einsum(\"tkd,tkdn->tn\", (x * share).squeeze(2), w[ids]);";

fn program(body: &str, [tokens, depth, columns]: [usize; 3]) -> fusewright_graph::Graph {
    let dims = format!("dim t = {tokens}; dim d = {depth}; dim n = {columns};");
    lower(&format!("{dims} fn main(x: f32[t, 1, 1, d], ids: i32[t, 2]) {{ {body} }}"), &Default::default())
}

fn is_grouped(schedule: &Compilation) -> bool {
    schedule.warnings().iter().any(|warning| warning.contains("uniform routing"))
}

#[track_caller]
fn assert_reads_once(schedule: &Compilation, tables: u64, context: &str) {
    let io_bytes = schedule.kernels().iter().map(|kernel| kernel.io_bytes).sum();
    assert!(is_grouped(schedule), "{context}");
    for bytes in [io_bytes, schedule.peak_memory_bytes()] {
        assert!((tables..tables + tables / 4).contains(&bytes), "{context}: {bytes} for tables of {tables}");
    }
}

#[test]
fn each_expert_is_read_once_and_never_copied() {
    for family in FAMILIES {
        let chip = Chip::builtin(family).unwrap();
        let can_scatter = family != "edge-npu";
        for (body, tables) in GROUPED.into_iter().chain(can_scatter.then_some((CONTRACTS_PICKS, 1))) {
            let schedule = compile(&program(body, [64, 2048, 2048]), &chip, &Options::default()).unwrap();
            assert_reads_once(&schedule, tables * 8 * 2048 * 2048 * 4, &format!("{family}: {body}"));
        }
    }
}

#[test]
fn narrower_weights_narrow_a_grouped_product() {
    let mut options = Options::default();
    options.retypes = vec!["weights=i4".parse().unwrap()];
    for family in FAMILIES {
        let graph = program(GROUPED[0].0, [64, 4096, 4096]);
        let schedule = compile(&graph, &Chip::builtin(family).unwrap(), &options).unwrap();
        assert_reads_once(&schedule, 8 * 4096 * 4096 / 2, family);
    }
}

#[test]
fn a_grouped_product_computes_what_is_written() {
    for family in FAMILIES {
        for body in GROUPED.map(|(body, _)| body).into_iter().chain([CONTRACTS_PICKS]) {
            for sizes in [[9, 40, 24], [1, 4096, 4]] {
                let graph = program(body, sizes);
                let schedule = scheduled(&graph, &shrunken(family, 1 << 16), Fusion::Saturate);
                assert_runs_as_reported(&graph, &schedule, &format!("{family}: {body}"));
            }
        }
    }
}

#[test]
fn the_written_body_is_split_as_its_stand_in_is() {
    let graph = program(GROUPED[0].0, [1, 65536, 8]);
    let schedule = scheduled(&graph, &shrunken("h100", 1 << 16), Fusion::Saturate);
    assert!(is_grouped(&schedule) && schedule.kernels()[0].ops.part == Some(Part::Partial));
    assert_runs_as_reported(&graph, &schedule, "split");
}

#[test]
fn other_gathers_before_a_product_are_counted_exactly() {
    for body in [
        "weight table: f32[8, d]; weight w: f32[d, n]; return table[ids] @ w;",
        "weight table: f32[8, d]; return x.reshape(t, d) @ table[ids[:, 0]].transpose(0, 1);",
        "weight table: f32[8, 3, d]; weight w: f32[d, n]; return table[ids] @ w;",
        "weight w: f32[8, d, n]; return x.reshape(t, d) @ w[ids[0, 0]];",
        "weight w: f32[d, n]; return x[ids] @ w;",
        "state pages: f32[64, d, n]; return x @ pages[ids];",
    ] {
        for family in FAMILIES {
            let graph = program(body, [16, 32, 24]);
            let schedule = scheduled(&graph, &Chip::builtin(family).unwrap(), Fusion::Saturate);
            assert!(!is_grouped(&schedule), "{family}: {body}");
            assert_runs_as_reported(&graph, &schedule, body);
        }
    }
}
