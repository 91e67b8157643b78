//! The tiles that masks skip, and the loads that products share.

use fastrand::Rng;
use fusewright_graph::testing::random_arguments;
use fusewright_kernel::{Body, Counter, Plan};

use crate::harness::{Trial, all_values, fuse_all};

/// A form of a program's one kernel, once it has given the interpreter's values under random plans.
fn checked(source: &str, form: impl Fn(&Body) -> Body) -> Body {
    let (graph, kernel, roots) = &fuse_all(source);
    let (kernel, values) = (kernel.as_ref().unwrap(), &all_values(graph, &random_arguments(graph, 0)));
    let (body, rng) = (form(&kernel.body), &mut Rng::with_seed(0));
    (0..12).for_each(|round| _ = Trial { graph, values, kernel, roots, name: source }.run(&body, round % 3 == 0, rng));
    body
}

/// The scores that are computed, in tiles of one, by a softmax of 48 queries `q` and keys `k` over products `s`.
fn scores(logits: &str) -> u64 {
    let source = format!(
        "fn main(x: f32[48, 2], y: f32[2, 48], v: f32[48, 1], z: f32[48, 48], p: bool[48]) {{
            let q, k, s = iota(48)[:, None], iota(48), x @ y;
            return softmax({logits}) as f32 @ v;
        }}"
    );
    let body = checked(&source, |body| body.online().unwrap().skipping_masked_tiles());
    let mut plan = Plan::whole(&body);
    plan.tiles.fill(1);
    Counter::new(&body).count(&plan).products.last().unwrap().macs.total
}

const ALL: u64 = 48 * 48;
const CAUSAL: u64 = 48 * 49 / 2;

#[test]
fn blocks_and_windows_skip_all_that_they_hide() {
    for (mask, expected) in [
        ("q >> 3 == k >> 3", 48 * 8),
        ("q >> 3 >= k >> 3", 64 * 21),
        ("k <= q && k >= q - fmod(q, 12)", 4 * 78),
        ("k - fmod(k, 12) == q - fmod(q, 12)", 48 * 12),
        ("(q + 4) >> 3 == (k + 4) >> 3", 5 * 64 + 2 * 16),
        ("abs((q >> 3) - (k >> 3)) <= 1", 16 * 64),
        ("abs(q - k) < 2", 3 * 48 - 2),
        ("k >= maximum(q - 1, 0) && k <= minimum(q, 47)", 2 * 48 - 1),
        ("k * 2 <= q * 2 + 1", CAUSAL),
    ] {
        assert_eq!(scores(&format!("where({mask}, s, -1e30)")), expected, "{mask}");
    }
}

#[test]
fn a_mask_that_is_partly_understood_skips_by_that_part() {
    for (mask, expected) in [
        ("k <= q && p", CAUSAL),
        ("k <= q && fmod(q - k, 2) == 0", CAUSAL),
        ("k <= q && q < 40", CAUSAL),
        ("k <= q && (q - k < 4 || k < 2)", CAUSAL),
        ("k <= q || k < 3", CAUSAL + 47 + 46),
        ("k <= q || p", ALL),
        ("q >> 3 != k >> 3", ALL),
        ("q >> 3 > k >> 3", ALL),
        ("fmod(k - 9, 8) <= fmod(q, 8)", ALL),
        ("(q * 9) as i8 >= k as i8", ALL),
    ] {
        assert_eq!(scores(&format!("where({mask}, s, -inf)")), expected, "{mask}");
    }
}

#[test]
fn a_fill_hides_only_if_every_row_keeps_a_score_that_beats_it() {
    for (logits, expected) in [
        ("where(k <= q, where(q - k < 2, s, -inf), -inf)", 2 * 48 - 1),
        ("z + where(k <= q, 0.0, -inf) + where(q - k < 2, 0.0, -inf)", 2 * 48 - 1),
        ("where(k <= q, s, -inf) / 8", CAUSAL),
        ("where(k <= q, s, -1e20) / 8", CAUSAL),
        ("s + where(k <= q, 0.0, -1e9)", CAUSAL),
        ("where(k <= q, s, -1e9) / 8", ALL),
        ("where(k <= q, s, -1e20) * -1", ALL),
        ("z + where(k <= q, 0.0, -1e9)", ALL),
        ("s + where(k <= q && p, 0.0, -1e30)", ALL),
        ("s + where(k <= q, 0.0, -65504.0) as f16 as f32", ALL),
        ("where(p, where(k <= q, s, -1e30), -inf)", ALL),
    ] {
        assert_eq!(scores(logits), expected, "{logits}");
    }
}

#[test]
fn values_that_are_a_slice_of_the_keys_share_their_load() {
    let shares = |keys: &str, values: &str| {
        let source = format!(
            "fn main(q: f32[5, 6], c: f32[20, 6], d: f32[20, 6]) {{ return softmax(q @ {keys}.T) @ {values}; }}"
        );
        let body = checked(&source, |body| body.with_shared_load().unwrap_or_else(|| body.clone()));
        body.to_string().matches("load").count() == 2 + usize::from(keys.contains("concat"))
    };
    assert!(shares("c", "c[:, :4]") && shares("c", "c[:, 2:5]"));
    assert!(shares("concat([c[:, :4], d[:, :2]], 1)", "c[:, :4]"));
    assert!(!shares("c", "d[:, :4]") && !shares("c", "c[:, ::2]") && !shares("c", "flip(c, 0)[:, :4]"));
    assert!(!shares("concat([c[:, :4], d[:, :2]], 1)", "c[:, 1:5]"));
}
