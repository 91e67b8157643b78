//! Each local rule where it fires, beside the near miss where it must not.

use fusewright_graph::BinaryOp::{Add, Div, Max, Mul, Sub};
use fusewright_graph::DType::{BF16, Bool, F32, F64, I8, I32};
use fusewright_graph::{Op, Opaque, Reducer, Role, ScalarOp, TensorType, Window};

use super::{Sketch, becomes, canonicalise, checked, formula, hoist};

const SELECT: Op = Op::Map(ScalarOp::Select);

#[test]
fn equal_nodes_are_shared_and_dead_ones_dropped() {
    let nodes = |op, wrap: Option<Op>| {
        let graph = Sketch::of(|s| {
            let (x, y) = (s.input("x", &[3]), s.input("y", &[3]));
            s.neg(x);
            let wrapped = |value| wrap.clone().map_or(value, |op| s.push(op, &[value]));
            s.output(wrapped(s.binary(op, x, y)));
            wrapped(s.binary(op, y, x))
        });
        checked(&graph, "sharing").0.len() - 2
    };
    assert_eq!([nodes(Add, None), nodes(Sub, None)], [1, 2]);
    assert_eq!([nodes(Add, Some(Op::Barrier)), nodes(Add, Some(Op::Copy))], [3, 3]);
}

#[test]
fn only_a_wide_concatenation_is_nested() {
    let joining = |parts| move |s: &Sketch| s.push(Op::Concatenate(0), &vec![s.input("x", &[2]); parts]);
    let sixteen = format!("concatenate({})", ["x"; 16].join(", "));
    becomes(&sixteen, joining(16));
    becomes(&format!("concatenate({sixteen}, x)"), joining(17));
}

#[test]
fn opaque_ops_are_neither_shared_nor_hoisted() {
    let graph = Sketch::of(|s| {
        let (w, results) = (s.weight("w", &[3]), vec![TensorType::new(F32, &[0]), TensorType::new(F32, &[3])]);
        let op = Op::Opaque(Box::new(Opaque { name: "noise".into(), results }));
        let draw = || s.push(Op::Result(1), &[s.push(op.clone(), &[w])]);
        s.binary(Add, draw(), draw())
    });
    let run = hoist(&canonicalise(&graph).unwrap()).run;
    assert_eq!((formula(&run).as_str(), run.len()), ("add(opaque(w), opaque(w))", 4));
}

#[test]
fn sources_are_kept() {
    let graph = Sketch::of(|s| s.neg(s.reshape(s.input("x", &[3]), &[3])));
    let canonical = checked(&graph, "sources").0;
    assert_eq!(canonical.ids().map(|id| canonical.source(id).as_str()).collect::<Vec<_>>(), ["x", "line 2"]);
}

#[test]
fn identities() {
    becomes("x", |s| {
        let x = s.broadcast(s.transpose(s.reshape(s.input("x", &[3]), &[3]), &[0]), &[3], &[0]);
        let x = s.reduce(Reducer::Sum, s.convert(s.pad(s.slice(x, 0, 3, 1), 0, 0, 0), F32), &[]);
        let x = s.push(Op::ReduceWindow { reducer: Reducer::Max, windows: vec![Window::UNIT] }, &[x]);
        s.push(Op::Concatenate(0), &[x])
    });
    let along_a_unit_axis = |axis| [Op::Reverse([axis][..].into()), Op::Cumulative { reducer: Reducer::Sum, axis }];
    let chain =
        |s: &Sketch, axis| along_a_unit_axis(axis).into_iter().fold(s.input("x", &[1, 3]), |x, op| s.push(op, &[x]));
    becomes("x", |s| chain(s, 0));
    becomes("cumulative(reverse(x))", |s| chain(s, 1));
    becomes("transpose(x)", |s| s.transpose(s.input("x", &[3, 3]), &[1, 0]));
    becomes("pad(slice(x), 9)", |s| s.pad(s.input("x", &[3]), 1, -1, 0));
    becomes("convert(convert(x))", |s| s.convert(s.convert(s.input("x", &[3]), BF16), F32));
}

#[test]
fn neutral_operands() {
    #[rustfmt::skip]
    let cases = [
        (Mul, F32, 1.0, "x"), (Div, F32, 1.0, "x"), (Max, F32, f64::NEG_INFINITY, "x"), (Add, I32, 0.0, "x"),
        (Sub, F32, 0.0, "x"), (Add, F32, -0.0, "x"),
        (Add, F32, 0.0, "add(x, 0)"), (Mul, F32, 0.0, "mul(x, 0)"), (Max, I32, 0.0, "max(x, 0)"),
    ];
    for (op, dtype, value, expected) in cases {
        becomes(expected, |s| s.binary(op, s.parameter("x", Role::Input, dtype, &[3]), s.splat(dtype, &[3], value)));
    }
    becomes("x", |s| s.binary(Mul, s.splat(F32, &[3], 1.0), s.input("x", &[3])));
    becomes("div(1, x)", |s| s.binary(Div, s.splat(F32, &[3], 1.0), s.input("x", &[3])));
}

#[test]
fn selects() {
    let between = |dtype, yes, no| {
        move |s: &Sketch| {
            let condition = s.parameter("c", Role::Input, Bool, &[3]);
            s.push(SELECT, &[condition, s.splat(dtype, &[3], yes), s.splat(dtype, &[3], no)])
        }
    };
    becomes("c", between(Bool, 1.0, 0.0));
    becomes("2", between(F32, 2.0, 2.0));
    becomes("not(c)", between(Bool, 0.0, 1.0));
    becomes("select(c, 1, 0)", between(I32, 1.0, 0.0));
    let on = |mask| {
        move |s: &Sketch| s.push(SELECT, &[s.constant(Bool, &[2], mask), s.input("x", &[2]), s.input("y", &[2])])
    };
    becomes("y", on(&[0.0, 0.0]));
    becomes("select([1.0, 0.0], x, y)", on(&[1.0, 0.0]));
}

#[test]
fn ops_on_unit_axes_are_reshapes() {
    let shape = [2, 1, 3];
    becomes("reshape(x)", |s| s.transpose(s.input("x", &shape), &[1, 0, 2]));
    becomes("transpose(x)", |s| s.transpose(s.input("x", &shape), &[2, 1, 0]));
    becomes("reshape(x)", |s| s.reduce(Reducer::Max, s.input("x", &shape), &[1]));
    becomes("reduce(x)", |s| s.reduce(Reducer::Max, s.input("x", &shape), &[1, 0]));
    becomes("reshape(x)", |s| s.broadcast(s.input("x", &[2, 3]), &shape, &[0, 2]));
    becomes("reshape(transpose(x))", |s| s.broadcast(s.input("x", &[3, 2]), &shape, &[2, 0]));
    becomes("broadcast(x)", |s| s.broadcast(s.input("x", &[2]), &shape, &[0]));
}

#[test]
fn chains() {
    let shape = [2, 3, 4];
    becomes("reshape(x)", |s| s.reshape(s.reshape(s.input("x", &shape), &[6, 4]), &[4, 6]));
    becomes("transpose(x)", |s| s.transpose(s.transpose(s.input("x", &shape), &[1, 2, 0]), &[1, 0, 2]));
    becomes("x", |s| s.transpose(s.transpose(s.input("x", &shape), &[1, 2, 0]), &[2, 0, 1]));
    becomes("broadcast(x)", |s| s.broadcast(s.broadcast(s.input("x", &[3]), &[3, 2], &[0]), &shape, &[1, 0]));
    becomes("slice(x)", |s| s.slice(s.slice(s.input("x", &[20]), 1, 19, 2), 2, 9, 3));
    becomes("slice(x)", |s| s.slice(s.slice(s.input("x", &[20]), 1, 19, 2), 2, 9, 1 << 44));
    becomes("reshape(barrier(reshape(x)))", |s| {
        s.reshape(s.push(Op::Barrier, &[s.reshape(s.input("x", &shape), &[24])]), &shape)
    });
}

#[test]
fn broadcasts_come_last() {
    let sum = |axis| {
        move |s: &Sketch| {
            let (x, y) = (s.input("x", &[3]), s.input("y", &[3]));
            s.binary(Sub, s.broadcast(x, &[3, 3], &[0]), s.broadcast(y, &[3, 3], &[axis]))
        }
    };
    becomes("broadcast(sub(x, y))", sum(0));
    becomes("sub(broadcast(x), broadcast(y))", sum(1));
    becomes("broadcast(neg(x))", |s| s.neg(s.broadcast(s.input("x", &[3, 1]), &[3, 2], &[0, 1])));
    becomes("broadcast(x)", |s| s.reshape(s.broadcast(s.input("x", &[]), &[6], &[]), &[2, 3]));
    becomes("reshape(broadcast(x))", |s| s.reshape(s.broadcast(s.input("x", &[3]), &[2, 3], &[1]), &[6]));
    let stretched = |from| move |s: &Sketch| s.broadcast(s.reshape(s.input("x", from), &[6, 1]), &[6, 2], &[0, 1]);
    becomes("broadcast(x)", stretched(&[6]));
    becomes("broadcast(reshape(x))", stretched(&[2, 3]));
}

#[test]
fn constants_fold_unless_they_would_grow() {
    let pair = |s: &Sketch| s.constant(F32, &[2], &[1.0, 257.0]);
    becomes("[2.0, 514.0]", |s| s.binary(Mul, pair(s), s.splat(F32, &[2], 2.0)));
    becomes("[1.0, 256.0]", |s| s.convert(pair(s), BF16));
    becomes("convert([1.0, 257.0])", |s| s.convert(pair(s), F64));
    becomes("broadcast([1.0, 257.0])", |s| s.broadcast(pair(s), &[2, 2], &[0]));
    becomes("pad([1.0, 257.0], 9)", |s| s.pad(pair(s), 2, 2, 0));
    becomes("neg(barrier([1.0, 257.0]))", |s| s.neg(s.push(Op::Barrier, &[pair(s)])));
    let iota = |axis| move |s: &Sketch| s.neg(s.push(Op::Iota { ty: TensorType::new(I32, &[1, 4]), axis }, &[]));
    becomes("0", iota(0));
    becomes("neg(iota())", iota(1));
}

#[test]
fn splats_stay_splats_at_any_size() {
    let shape = [10_000];
    becomes("5", |s| s.constant(F32, &[3], &[5.0; 3]));
    becomes("[0.0, -0.0]", |s| s.constant(F32, &[2], &[0.0, -0.0]));
    becomes("-3", |s| s.convert(s.neg(s.splat(I8, &shape, 3.0)), F64));
    becomes("9", |s| s.pad(s.splat(F32, &shape, 9.0), 1, 1, 0));
    becomes("pad(8, 9)", |s| s.pad(s.splat(F32, &shape, 8.0), 1, 1, 0));
    becomes("4992", |s| s.reduce(Reducer::Sum, s.splat(BF16, &shape, 0.5), &[0]));
    becomes("48", |s| s.reduce(Reducer::Sum, s.splat(I8, &shape, 3.0), &[0]));
    becomes("reduce(0.1)", |s| s.reduce(Reducer::Sum, s.splat(F64, &shape, 0.1), &[0]));
}

#[test]
fn a_gather_at_known_starts_is_a_slice() {
    let gather = |s: &Sketch, start| {
        s.push(Op::Gather { axes: [0][..].into(), sizes: [2][..].into() }, &[s.input("x", &[5]), start])
    };
    for start in [-1.0, 2.0, 9.0] {
        becomes("slice(x)", |s| gather(s, s.constant(I32, &[], &[start])));
    }
    becomes("broadcast(slice(x))", |s| gather(s, s.splat(I32, &[3], 1.0)));
    becomes("gather(x, [0.0, 2.0])", |s| gather(s, s.constant(I32, &[2], &[0.0, 2.0])));
    becomes("gather(x, i)", |s| gather(s, s.index()));
}

#[test]
fn nothing_reads_an_empty_tensor() {
    let empty = |s: &Sketch| s.input("e", &[0]);
    becomes("[]", |s| s.push(Op::Barrier, &[s.neg(empty(s))]));
    becomes("-inf", |s| s.reduce(Reducer::Max, empty(s), &[0]));
    becomes("0", |s| s.matmul(s.input("x", &[2, 0]), s.input("y", &[0, 3])));
    becomes("9", |s| s.pad(empty(s), 1, 2, 3));
    becomes("concatenate(x, y)", |s| s.push(Op::Concatenate(0), &[s.input("x", &[1]), empty(s), s.input("y", &[2])]));
    becomes("x", |s| s.push(Op::Update([0][..].into()), &[s.input("x", &[3]), empty(s), s.index()]));
}

#[test]
fn a_table_is_copied_unless_it_may_be_overwritten() {
    let state = |s: &Sketch| s.parameter("cache", Role::State, F32, &[4]);
    let replacing = |s: &Sketch, next| {
        s.0.borrow_mut().output_replacing(next, 0).unwrap();
        s.input("x", &[4])
    };
    becomes("update(cache, new, i); x", |s| replacing(s, s.update(state(s))));
    becomes("update(copy(cache), new, i)", |s| s.update(state(s)));
    becomes("update(update(neg(x), new, i), new, i)", |s| s.update(s.update(s.neg(s.input("x", &[4])))));
    becomes("update(cache, new, i); x", |s| {
        let cache = state(s);
        s.neg(cache);
        replacing(s, s.update(cache))
    });
    becomes("cache; update(copy(cache), new, i); x", |s| replacing(s, s.update(s.output(state(s)))));
    becomes("add(cache, update(copy(cache), new, i)); x", |s| {
        let cache = state(s);
        replacing(s, s.binary(Add, cache, s.update(cache)))
    });
    becomes("update(copy(x), new, i)", |s| s.update(s.input("x", &[4])));
    becomes("update(copy(neg(w)), new, i)", |s| s.update(s.neg(s.weight("w", &[4]))));
    becomes("update(copy(0), new, i)", |s| s.update(s.splat(F32, &[4], 0.0)));
    becomes("update(copy(reshape(x)), new, i)", |s| s.update(s.reshape(s.input("x", &[2, 2]), &[4])));
    becomes("update(copy(barrier(cache)), new, i)", |s| s.update(s.push(Op::Barrier, &[state(s)])));
    becomes("update(barrier(cache), new, i); x", |s| replacing(s, s.update(s.push(Op::Barrier, &[state(s)]))));
    becomes("add(neg(cache), update(cache, new, i)); x", |s| {
        let cache = state(s);
        replacing(s, s.binary(Add, s.neg(cache), s.update(cache)))
    });
}
