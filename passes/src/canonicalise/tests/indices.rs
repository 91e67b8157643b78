//! The rules on indices, choices, parts and products, each beside its near misses.

use fastrand::Rng;
use fusewright_graph::testing::{assert_close, random_arguments};
use fusewright_graph::{Graph, Op, interpret};
use fusewright_lang::dsl;

use super::{canonicalise, checked, formula};

fn program(result: &str) -> Graph {
    let parameters = "x: f32[20, 20], y: f32[20, 2], h: bf16[20, 20], n: i8[20, 20], p: bool[20], q: bool[20], at: i32";
    let source = format!("fn main({parameters}) {{ let i, joined = iota(20), concat([x, y], 1); return {result}; }}");
    dsl::lower("test.fw", &source, &Default::default(), &mut dsl::NoImports).unwrap().graph
}

#[track_caller]
fn assert_become(cases: &[(&str, &str)]) {
    for (written, expected) in cases {
        assert_eq!(formula(&checked(&program(written), written).0), *expected, "{written}");
    }
}

#[test]
fn bounds_settle_what_they_can() {
    assert_become(&[
        ("i < 0", "0"),
        ("i < 1", "compare(iota(), 1)"),
        ("floor_divide(i, 4)", "div(iota(), 4)"),
        ("i % 4", "rem(iota(), 4)"),
        ("floor_divide(i, 20)", "0"),
        ("(sign(i) != 1) & (fmod(i, 4) != 0)", "0"),
        ("(sign(i) != 1) & (fmod(i, 4) == 0) & p", "and(p, and(compare(sign(iota()), 1), compare(rem(iota(), 4), 0)))"),
        ("i[1:] - i[:-1]", "1"),
        ("i + at < 0", "compare(add(iota(), broadcast(at)), 0)"),
        ("(i * 6) as i8 < 0", "0"),
        ("(i * 7) as i8 < 0", "compare(convert(mul(iota(), 7)), 0)"),
    ]);
}

#[test]
fn positions_on_a_line_are_iotas() {
    assert_become(&[
        ("cumsum(ones([20], i32))", "add(iota(), 1)"),
        ("cumsum(i)", "cumulative(iota())"),
        ("cumsum(ones([20], i32) << 30)", "cumulative(1073741824)"),
        ("concat([i[:1] - 2, i * 2])", "add(mul(iota(), 2), -2)"),
        ("concat([i[:1] - 2, i])", "concatenate(-2, iota())"),
        ("broadcast_to(range(20) as i32, [2, 20])", "broadcast(iota())"),
        ("broadcast_to(repeat(iota(5), 4, 0), [2, 20])", "broadcast(div(iota(), 4))"),
        ("broadcast_to(tile(iota(5), [4]), [2, 20])", "broadcast(rem(iota(), 5))"),
        ("cumsum((i - concat([i[:1] - 1, i[:-1]]) != 1) as i32)", "0"),
    ]);
}

#[test]
fn a_gather_along_a_line_is_a_slice() {
    let gathers = |result: &str| formula(&checked(&program(result), result).0).contains("gather");
    for sliced in ["x[i]", "x[i[:9] * 2 + 1]", "x[i[:, None], i[:5]]", "x[i[:5], i[:, None]]", "x[:, i[3:]]"] {
        assert!(!gathers(sliced), "{sliced}");
    }
    for kept in ["x[i, i]", "x[i + 1]", "x[19 - i]", "x[i[:5, None] + i[:5]]", "x[i + at]"] {
        assert!(gathers(kept), "{kept}");
    }
}

/// Narrow types make some of these wrap.
#[test]
fn a_gather_that_repeats_each_position_is_a_broadcast() {
    let gathers = |result: &str| formula(&checked(&program(result), result).0).contains("gather");
    assert!(!gathers("x[floor((iota(40) as f32 + 0.5) * 20 / 40) as i32]"));
    assert!(!gathers("x[:, floor_divide(iota([6, 10], 0) * 10 + iota([6, 10], 1), 3)]"));
    for kept in ["x[floor(iota(50) as f32 * 0.4) as i32]", "x[iota(40) % 20]", "x[floor_divide(iota(40), 2) + at]"] {
        assert!(gathers(kept), "{kept}");
    }
}

#[test]
fn a_gather_by_a_broadcast_index_takes_whole_rows() {
    let gathered_axes = |result: &str| {
        let graph = checked(&program(result), result).0;
        graph.ids().find_map(|id| if let Op::Gather { axes, .. } = &graph[id].op { Some(axes.to_vec()) } else { None })
    };
    assert_eq!(gathered_axes("take_along_axis(x, (n[:3, :1] as i32), 0)"), Some(vec![0]));
    assert_eq!(gathered_axes("take_along_axis(x, (n[:1, :3] as i32), 1)"), Some(vec![1]));
    assert_eq!(gathered_axes("dynamic_slice(x, [at, at], [3, 20])"), Some(vec![0]));
    assert_eq!(gathered_axes("take_along_axis(x, (n[:3] as i32), 0)"), Some(vec![0, 1]));
}

#[test]
fn random_arithmetic_on_positions_keeps_its_values() {
    const STEPS: &str = "A + B; A - B; A * K; A * B; A + K; -A; abs(A); sign(A); floor_divide(A, K); A % K; fmod(A, K); \
        maximum(A, B); where(A < B, A, B); (A >= K && B != K) as i32; (A == B || A > K) as i32; A as i8 as i32; \
        A as u8 as i32; cumsum(A, 0); flip(A, 1); reshape(A.T, 4, 6); concat([A[:1] - K, A[:-1]]); roll(A, 2, 1); \
        reshape(reshape(A, 2, 12)[:, 1::2], 4, 3)[:, floor_divide(iota(6), 2)]; A[iota(4)[:, None], B]";
    let (steps, mut rng) = (STEPS.split("; ").collect::<Vec<_>>(), Rng::with_seed(0));
    for _ in 0..300 {
        let mut source = "fn main() { let v0, v1, v2 = iota([4, 6], 0), iota([4, 6], 1), ones([4, 6], i32);".to_owned();
        for value in 3..10 {
            let [a, b] = [(); 2].map(|()| format!("v{}", rng.usize(..value)));
            let k = rng.choice([-3, 1, 2, 6, 50]).unwrap().to_string();
            let step = rng.choice(&steps).unwrap().replace('A', &a).replace('B', &b).replace('K', &k);
            source += &format!(" let v{value} = {step};");
        }
        source += " return v3, v4, v5, v6, v7, v8, v9; }";
        checked(&dsl::lower("test.fw", &source, &Default::default(), &mut dsl::NoImports).unwrap().graph, &source);
    }
}

#[test]
fn arithmetic_on_choices_is_a_choice() {
    assert_become(&[
        ("(1 - p as f32) * -9", "select(p, -0, -9)"),
        ("where(p, 1, 0)[None] == 0", "not(reshape(p))"),
        ("p as f32 * q as f32", "convert(and(p, q))"),
        ("where(p, where(q, 2.0, 3.0), 3.0)", "select(and(p, q), 2, 3)"),
        ("where(p, q, false)", "and(p, q)"),
        ("p as f32 + q as f32", "add(convert(p), convert(q))"),
        ("where(p, at, 0) + 1", "add(select(p, broadcast(at), 0), 1)"),
    ]);
}

#[test]
fn a_product_takes_narrow_operands_only_if_both_were_widened() {
    assert_become(&[
        ("h as f32 @ (h as f32).T", "dot(h, transpose(h))"),
        ("n as i32 @ n as i32", "dot(n, n)"),
        ("h as f32 @ x", "dot(convert(h), x)"),
        ("n as f32 @ n as f32", "dot(convert(n), convert(n))"),
        ("h as f16 @ h as f16", "dot(convert(h), convert(h))"),
    ]);
}

#[test]
fn a_concatenation_is_split_only_if_nothing_needs_it_whole() {
    let is_split = |result: &str| {
        let graph = program(result);
        let (canonical, arguments) = (canonicalise(&graph).unwrap(), random_arguments(&graph, 0));
        assert_close(&interpret(&canonical, &arguments).unwrap(), &interpret(&graph, &arguments).unwrap(), result);
        canonical.ids().all(|id| !matches!(canonical[id].op, Op::Concatenate(_) | Op::Pad(_)))
    };
    for split in [
        "softmax(joined)[:, :20]",
        "softmax(joined)[3:, 21:], softmax(joined)[:, 1:9:2]",
        "softmax(where(iota(22) > at, joined, -9))[:, :20]",
        "softmax(joined * concat([x, -y], 1))[:, :20]",
        "softmax(pad(x, [2, 1], value=1))[:, 2:22]",
        "sum(joined as bf16), joined[:, 20:]",
    ] {
        assert!(is_split(split), "{split}");
    }
    for kept in [
        "softmax(joined)",
        "sum(joined, 1)",
        "softmax(joined)[:, 1:]",
        "softmax(joined, 0)[:, :20]",
        "softmax(joined)[:, :20], joined",
        "softmax(joined * concat([y, x], 1))[:, :20]",
        "softmax(pad(x, 1))[:, 1:21]",
    ] {
        assert!(!is_split(kept), "{kept}");
    }
}
