//! Each program in `cases` as one kernel: its body and one nest as a snapshot, and its values under random plans.

use fastrand::Rng;
use fusewright_graph::testing::random_arguments;
use fusewright_kernel::{BuildError, Plan};

use crate::harness::{Trial, all_values, fuse_all};

#[test]
fn chosen_kernels() {
    insta::glob!("cases/*.fw", |path| {
        let source = std::fs::read_to_string(path).unwrap();
        let (graph, kernel, roots) = &fuse_all(&source);
        let kernel = kernel.as_ref().unwrap();
        let values = &all_values(graph, &random_arguments(graph, 0));
        let trial = Trial { graph, values, kernel, roots, name: &source };
        let best = kernel.body.online().unwrap_or_else(|| kernel.body.clone()).skipping_masked_tiles();
        let rng = &mut Rng::with_seed(0);
        for round in 0..40 {
            trial.run(&kernel.body, round % 2 == 0, rng);
            trial.run(&best, round % 2 == 0, rng);
            trial.run(&best.lightened(), round % 2 == 0, rng);
        }

        let mut plan = Plan::whole(&best);
        for axis in (best.parallel_axes() | best.folded_axes()).iter().filter(|&axis| best.extent(axis) > 8) {
            plan.tiles[axis.index()] = 4;
        }
        plan.spread = 1;
        insta::assert_snapshot!(format!("{source}\n{best}\n{}", plan.outline(&best)));
    });
}

fn refusal(parameters: &str, statements: &str) -> BuildError {
    fuse_all(&format!("fn main({parameters}) {{ {statements} }}")).1.unwrap_err()
}

#[test]
fn a_gather_cannot_compute_its_table() {
    assert_eq!(refusal("x: f32[9, 4], ids: i32[3]", "return embedding(ids, exp(x));"), BuildError::ComputedTable);
}

#[test]
fn a_kernel_cannot_read_what_it_updates() {
    let parameters = "x: f32[9], block: f32[2], at: i32";
    assert_eq!(refusal(parameters, "return exp(update(x, block, [at]));"), BuildError::ReadsOwnUpdate);
    assert_eq!(refusal(parameters, "return update(x, x[:2], [at]);"), BuildError::ReadsOwnUpdate);
}

#[test]
fn a_kernel_of_too_many_axes_is_refused() {
    let chain = "for i in 0..40 { x = max_pool1d(x, 2, stride=1); } return x;";
    assert_eq!(refusal("x: f32[1, 1, 64]", chain), BuildError::TooLarge);
}

/// Whether `expression` of an 8x8 `x`, its indices `q` and `k`, and `v`, goes online, and whether it skips tiles.
fn shortcuts(expression: &str) -> (bool, bool) {
    let indices = "let q, k = iota(8)[:, None], iota(8);";
    let source = format!("fn main(x: f32[8, 8], v: f32[8, 3], at: i32) {{ {indices} return {expression}; }}");
    let body = fuse_all(&source).1.unwrap().body;
    (body.online().is_some(), body.clone().skipping_masked_tiles() != body)
}

#[test]
fn only_a_term_that_factors_goes_online() {
    let rowwise = |expression: &str| {
        expression.replace("MAX", "max(x, axis=1, keepdims=true)").replace("NORM", "norm(x, 1, true)")
    };
    for accepted in [
        "exp(x - MAX) @ v",
        "exp(2 * x - MAX) @ v",
        "x / NORM @ v",
        "sum(square(x / NORM), axis=1)",
        "where(MAX > 0, x, 0) @ v",
        "(x / NORM) as bf16 @ v as bf16",
    ] {
        assert!(shortcuts(&rowwise(accepted)).0, "{accepted}");
    }
    for refused in [
        "relu(x - MAX) @ v",
        "exp(x * MAX) @ v",
        "exp((x - MAX) * 2) @ v",
        "exp(x - MAX + x) @ v",
        "(exp(x - MAX) + 1) @ v",
        "square(exp(x - MAX)) @ v",
        "where(x > MAX / 2, x, 0) @ v",
        "where(isnan(x / MAX), 0, x / MAX) @ v",
        "exp(x - max(x, axis=0, keepdims=true)) @ v",
        "(exp(x - MAX) * x) as f16 @ v as f16",
        "(x / NORM) as f16 @ v as f16",
        "x / MAX @ v",
        "sum(square(x / MAX), axis=1)",
        "x / sum(abs(x), 1, true) @ v",
        "x / NORM / MAX @ v",
        "exp(x) / NORM @ v",
        "sum(x / NORM * x.T, axis=1)",
        "exp(x - MAX) * x.T / max(abs(x.T), 1, true) @ v",
        "exp(x - MAX) as f8 as f32 @ v",
    ] {
        assert!(!shortcuts(&rowwise(refused)).0, "{refused}");
    }
}

#[test]
fn only_a_static_mask_that_leaves_each_row_a_key_skips_tiles() {
    for skipped in [
        "q >= k, x, -inf",
        "k > q, -1e30, x @ x / 2",
        "(q >= k) & (q - k < 3), x, -inf",
        "(q >= k) & (k < at), x, -inf",
        "q >= k, x @ x, -1e9",
        "q >= k, (x @ x) as bf16, -1e9",
        "q >= k, (x @ x) as f16, -65504",
    ] {
        assert!(shortcuts(&format!("softmax(where({skipped})) as f32 @ v")).1, "{skipped}");
    }
    for kept in [
        "q > k, x, -inf",
        "k <= at, x, -inf",
        "q >= k, x @ x, -5",
        "q >= k, x @ x, -9e8",
        "q >= k, x @ x, -65504",
        "q >= k, (x @ x) as f16, -6e4",
        "q >= k, x, -1e30",
        "q >= k, x @ x + x, -1e30",
        "q >= k, x, 0",
        "(q >= k) & (k < at), x @ x, -1e30",
    ] {
        assert!(!shortcuts(&format!("softmax(where({kept})) as f32 @ v")).1, "{kept}");
    }
    assert!(!shortcuts("softmax(where(q >= k, x @ x, -1e9) - x) @ v").1);
    assert!(!shortcuts("sum(tril(x) / x, axis=1)").1);
}

/// The lightened body of `expression`, in which `y` is a product of `bf16` and `s` one of `f32`, as text.
/// One that is all in `f32` is also run.
fn lightened(expression: &str) -> String {
    let parameters = "x: bf16[8, 4], w: bf16[4, 8], m: bf16[8, 1], q: f32[8, 4], k: f32[4, 8], \
        z: f32[8, 8], v: f32[8, 3], shown: bool[8, 8]";
    let source = format!("fn main({parameters}) {{ let y, s = x @ w, q @ k; return {expression}; }}");
    let (graph, kernel, roots) = &fuse_all(&source);
    let kernel = kernel.as_ref().unwrap();
    let body = kernel.body.online().unwrap_or_else(|| kernel.body.clone()).lightened();
    if body.buffers().iter().all(|buffer| buffer.ty.dtype.bits() != 16) && !expression.contains("bf16") {
        let (values, rng) = (&all_values(graph, &random_arguments(graph, 0)), &mut Rng::with_seed(0));
        let trial = Trial { graph, values, kernel, roots, name: &source };
        (0..8).for_each(|round| _ = trial.run(&body, round % 2 == 0, rng));
    }
    body.to_string()
}

#[test]
fn a_rounding_stays_only_where_something_relies_on_it() {
    let halves = |expression: &str| {
        let body = lightened(expression);
        body.lines().filter(|line| line.contains(": bf16") && !line.contains("load")).count()
    };
    for dropped in ["exp(y * 3) as f32", "(y + m) as f32", "softmax(y as f32 / 8) @ v", "sum(exp(y) as f32, 1)"] {
        assert_eq!(halves(dropped), 0, "{dropped}");
    }
    for kept in [
        "(y as f32 * 3) as i8",
        "(y as f32 * 3) as f8",
        "floor(y as f32 * 3)",
        "y as f32 > 0.5",
        "exp(y as f32 - m as f32)",
        "exp(y as f32 + -(m as f32))",
        "max(y as f32, 1)",
        "s + (s as bf16) as f32 * -1",
    ] {
        assert_eq!(halves(kept), 1, "{kept}");
    }
    assert_eq!(lightened("y, y as f32 * 3").matches("convert").count(), 2);
}

#[test]
fn a_scale_moves_into_the_exponent_only_if_it_is_positive_and_the_fill_stays_finite() {
    let moves = |scores: &str| lightened(&format!("softmax({scores}) @ v")).contains(" times ");
    for moved in ["s / 8", "2 * s * 0.3", "where(shown, s / 8, -1e30)", "where(!shown, -inf, s * 4)"] {
        assert!(moves(moved), "{moved}");
    }
    for kept in ["s * -2", "s * 1e-20", "s / 8 + z", "where(shown, s / 8, -3e38)", "where(shown, s / 8, z)"] {
        assert!(!moves(kept), "{kept}");
    }
}
