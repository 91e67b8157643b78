//! Each op on values small enough to work out by hand.

use fusewright_graph::{
    BinaryOp, DType, Dot, Op, Padding, Precision, Reducer, ScalarOp, SliceRange, Tensor, TensorType, Window,
};

use crate::{dims, ints, run, tensor};

fn matrix() -> Tensor {
    ints(&[2, 3], &[1, 2, 3, 4, 5, 6])
}

fn matmul(dtype: DType) -> Op {
    let (batch, contract) = (Default::default(), [dims(&[1]), dims(&[0])]);
    Op::Dot(Box::new(Dot { batch, contract, dtype, precision: Precision::Default }))
}

#[test]
fn maps() {
    let (x, y) = (tensor(DType::F32, &[2], &[1.0, 6.0]), tensor(DType::F32, &[2], &[3.0, 4.0]));
    assert_eq!(run(Op::Map(ScalarOp::Binary(BinaryOp::Div)), &[&x, &y]).to_f64(), [(1.0_f32 / 3.0).into(), 1.5]);
    assert_eq!(run(Op::Map(ScalarOp::Select), &[&tensor(DType::Bool, &[2], &[1, 0]), &x, &y]).to_f64(), [1.0, 4.0]);
    assert_eq!(run(Op::Map(ScalarOp::Bitcast(DType::I32)), &[&x]), ints(&[2], &[0x3f80_0000, 0x40c0_0000]));
}

#[test]
fn rearrangements() {
    let x = matrix();
    assert_eq!(run(Op::Iota { ty: x.ty().clone(), axis: 0 }, &[]), ints(&[2, 3], &[0, 0, 0, 1, 1, 1]));
    assert_eq!(run(Op::Transpose(dims(&[1, 0])), &[&x]), ints(&[3, 2], &[1, 4, 2, 5, 3, 6]));
    assert_eq!(run(Op::Reverse(dims(&[1])), &[&x]), ints(&[2, 3], &[3, 2, 1, 6, 5, 4]));
    assert_eq!(run(Op::Reverse(dims(&[0, 1])), &[&x]), ints(&[2, 3], &[6, 5, 4, 3, 2, 1]));
    let ranges = vec![SliceRange { start: 1, end: 2, step: 1 << 44 }, SliceRange { start: 0, end: 3, step: 2 }];
    assert_eq!(run(Op::Slice(ranges), &[&x]), ints(&[1, 2], &[4, 6]));
    let column = ints(&[2, 1], &[7, 8]);
    assert_eq!(run(Op::Concatenate(1), &[&column, &x]), ints(&[2, 4], &[7, 1, 2, 3, 8, 4, 5, 6]));
    let broadcast = Op::Broadcast { shape: dims(&[3, 2]), axes: dims(&[1, 0]) };
    assert_eq!(run(broadcast, &[&column]), ints(&[3, 2], &[7, 8, 7, 8, 7, 8]));
}

#[test]
fn moving_nothing_shares_the_elements() {
    let x = matrix();
    for op in [Op::Reshape(dims(&[6])), Op::Barrier, Op::Copy] {
        assert!(std::ptr::eq(run(op, &[&x]).as_bytes(), x.as_bytes()));
    }
}

#[test]
fn padding_adds_and_removes() {
    let pad = |low, high, interior| {
        run(Op::Pad(vec![Padding { low, high, interior }]), &[&ints(&[3], &[1, 2, 3]), &ints(&[], &[9])])
    };
    assert_eq!(pad(1, 0, 1), ints(&[6], &[9, 1, 9, 2, 9, 3]));
    assert_eq!(pad(-1, -2, 2), ints(&[4], &[9, 9, 2, 9]));
    assert_eq!(pad(-4, 3, 0), ints(&[2], &[9, 9]));
}

#[test]
fn reductions() {
    let (x, reduce) = (matrix(), |reducer, axes| Op::Reduce { reducer, axes: dims(axes) });
    assert_eq!(run(reduce(Reducer::Sum, &[0]), &[&x]), ints(&[3], &[5, 7, 9]));
    assert_eq!(run(reduce(Reducer::Min, &[1]), &[&x]), ints(&[2], &[1, 4]));
    assert_eq!(run(reduce(Reducer::Product, &[1, 0]), &[&x]), ints(&[], &[720]));
    assert_eq!(run(Op::Cumulative { reducer: Reducer::Sum, axis: 1 }, &[&x]), ints(&[2, 3], &[1, 3, 6, 4, 9, 15]));
    assert_eq!(run(reduce(Reducer::Max, &[0]), &[&tensor(DType::Bool, &[2], &[0, 1])]).to_f64(), [1.0]);
}

#[test]
fn sums_round_once() {
    let (x, ones) = (tensor(DType::BF16, &[1, 3], &[256, 1, 1]), tensor(DType::BF16, &[3, 1], &[1, 1, 1]));
    assert_eq!(run(Op::Reduce { reducer: Reducer::Sum, axes: dims(&[1]) }, &[&x]).to_f64(), [258.0]);
    assert_eq!(run(Op::Cumulative { reducer: Reducer::Sum, axis: 1 }, &[&x]).to_f64(), [256.0, 256.0, 258.0]);
    assert_eq!(run(matmul(DType::BF16), &[&x, &ones]).to_f64(), [258.0]);
}

#[test]
fn integer_products_wrap_in_the_result_type() {
    let (x, y) = (tensor(DType::I8, &[1, 2], &[-100, 3]), tensor(DType::U8, &[2, 1], &[200, 1]));
    assert_eq!(run(matmul(DType::I32), &[&x, &y]).to_f64(), [-19997.0]);
    assert_eq!(run(matmul(DType::I8), &[&x, &y]).to_f64(), [-29.0]);
}

#[test]
fn a_huge_window_over_padding_is_quick() {
    let padding = Padding { low: 1 << 40, high: 0, interior: 0 };
    let windows = vec![Window { size: (1 << 40) + 1, padding, ..Window::UNIT }];
    assert_eq!(run(Op::ReduceWindow { reducer: Reducer::Sum, windows }, &[&ints(&[2], &[3, 4])]), ints(&[2], &[3, 7]));
}

#[test]
fn gather_and_update_clamp_but_scatter_drops() {
    let (x, starts) = (matrix(), ints(&[4], &[1, -1, 0, 2]));
    let gathered = run(Op::Gather { axes: dims(&[1]), sizes: dims(&[1, 2]) }, &[&x, &starts]);
    assert_eq!(gathered, ints(&[4, 1, 2], &[2, 3, 1, 2, 1, 2, 2, 3]));

    let (block, far) = (ints(&[2, 1], &[8, 9]), tensor(DType::U64, &[], &[f64::INFINITY]));
    assert_eq!(run(Op::Update(dims(&[1])), &[&x, &block, &far]), ints(&[2, 3], &[1, 2, 8, 4, 5, 9]));

    let blocks = ints(&[4, 1, 2], &[10, 20, 99, 99, 30, 40, 99, 99]);
    let scatter = |reducer| run(Op::Scatter { axes: dims(&[1]), reducer }, &[&x, &blocks, &starts]);
    assert_eq!(scatter(None), ints(&[2, 3], &[30, 40, 20, 4, 5, 6]));
    assert_eq!(scatter(Some(Reducer::Sum)), ints(&[2, 3], &[31, 52, 23, 4, 5, 6]));
}

#[test]
fn empty_operands() {
    let (x, empty, zero) = (matrix(), ints(&[2, 0], &[]), ints(&[], &[0]));
    let lowest = ints(&[2], &[i32::MIN; 2]);
    assert_eq!(run(Op::Transpose(dims(&[1, 0])), &[&empty]).ty(), &TensorType::new(DType::I32, &[0, 2]));
    assert_eq!(run(Op::Reduce { reducer: Reducer::Max, axes: dims(&[1]) }, &[&empty]), lowest);
    assert_eq!(run(matmul(DType::I32), &[&empty, &ints(&[0, 1], &[])]), ints(&[2, 1], &[0, 0]));
    assert_eq!(run(Op::Concatenate(1), &[&empty, &x]), x);
    assert_eq!(run(Op::Update(dims(&[0])), &[&x, &empty, &zero]), x);
    assert_eq!(run(Op::Scatter { axes: dims(&[0]), reducer: None }, &[&x, &empty, &zero]), x);
    let padding = Padding { low: 1, high: 0, interior: 2 };
    assert_eq!(run(Op::Pad(vec![Padding::default(), padding]), &[&empty, &zero]), ints(&[2, 1], &[0, 0]));
    let windows = vec![Window::UNIT, Window { padding, ..Window::UNIT }];
    assert_eq!(run(Op::ReduceWindow { reducer: Reducer::Max, windows }, &[&empty]).elements(), lowest.elements());
}
