//! What moves to load time, and what stays.

use fusewright_graph::BinaryOp::{Add, Mul};
use fusewright_graph::DType::{BF16, F32, I8};
use fusewright_graph::{Id, Op, Role};

use super::windows::{conv, upsampling};
use super::{Sketch, checked, formula};

#[track_caller]
fn splits_into(load: &str, run: &str, build: impl FnOnce(&Sketch) -> Id) {
    let hoisted = checked(&Sketch::of(build), run).1;
    assert_eq!([formula(&hoisted.load), formula(&hoisted.run)], [load, run]);
}

fn bytes(s: &Sketch, shape: &[usize]) -> Id {
    s.parameter("q", Role::Weight, I8, shape)
}

#[test]
fn work_on_weights_moves() {
    splits_into("transpose(w)", "dot(x, w.hoisted.0)", |s| {
        s.matmul(s.input("x", &[2, 3]), s.transpose(s.weight("w", &[4, 3]), &[1, 0]))
    });
    splits_into("mul(w, broadcast(scale))", "w.hoisted.0", |s| {
        s.binary(Mul, s.broadcast(s.weight("scale", &[3]), &[3, 4], &[0]), s.weight("w", &[3, 4]))
    });
    splits_into("convert(neg(convert(w)))", "w.hoisted.0", |s| {
        s.convert(s.neg(s.convert(s.parameter("w", Role::Weight, BF16, &[4]), F32)), BF16)
    });
}

#[test]
fn many_weights_joined_move() {
    let graph = Sketch::of(|s| s.neg(s.push(Op::Concatenate(0), &[(); 40].map(|()| s.weight("w", &[2])))));
    assert_eq!(formula(&checked(&graph, "joined").1.run), "w.hoisted.0");
}

#[test]
fn what_is_larger_than_its_weights_stays() {
    splits_into("neg(w)", "broadcast(w.hoisted.0)", |s| s.neg(s.broadcast(s.weight("w", &[3]), &[2, 3], &[1])));
    splits_into("", "mul(convert(q), 2)", |s| s.binary(Mul, s.convert(bytes(s, &[8]), F32), s.splat(F32, &[8], 2.0)));
    splits_into("", "dot(a, b)", |s| s.matmul(s.weight("a", &[8, 1]), s.weight("b", &[1, 8])));
    splits_into("", "pad(w, 9)", |s| s.pad(s.weight("w", &[2]), 0, 17, 0));
    splits_into("slice(q)", "convert(q.hoisted.0)", |s| s.convert(s.slice(bytes(s, &[64]), 0, 4, 1), F32));
}

#[test]
fn a_weight_counts_once_however_many_paths_reach_it() {
    splits_into("", "add(convert(q), neg(convert(q)))", |s| {
        let wide = s.convert(bytes(s, &[8]), BF16);
        s.binary(Add, wide, s.neg(wide))
    });
}

#[test]
fn inputs_copies_and_plain_constants_stay() {
    splits_into("", "add(x, w)", |s| s.binary(Add, s.input("x", &[2]), s.weight("w", &[2])));
    splits_into("neg(w)", "update(copy(w.hoisted.0), new, i)", |s| s.update(s.neg(s.weight("w", &[4]))));
    splits_into("", "neg(barrier(2))", |s| s.neg(s.push(Op::Barrier, &[s.constant(F32, &[], &[2.0])])));
}

#[test]
fn a_filter_with_zero_taps_moves() {
    let run = "slice(reshape(transpose(reshape(conv(x, w.hoisted.0)))))";
    splits_into("reshape(transpose(reverse(reshape(pad(w, 0)))))", run, |s| conv(s, &[4, 4], upsampling(3, 1, 2, 1)));
}
