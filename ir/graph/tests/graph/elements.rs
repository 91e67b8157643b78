//! Rounding, conversion, storage and arithmetic of single elements.

use fusewright_graph::{BinaryOp as B, CompareOp, DType, Reducer, Scalar, ScalarOp, Tensor, TensorType, UnaryOp as U};
use half::{bf16, f16};
use itertools::Itertools;
use strum::IntoEnumIterator;

use crate::tensor;

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;
const NARROW: [DType; 5] = [DType::F4, DType::F8, DType::F8E5M2, DType::F16, DType::BF16];

fn round(value: f64, dtype: DType) -> f64 {
    Scalar::from_f64(value, dtype).to_f64(dtype)
}

fn decode(bits: u64, dtype: DType) -> f64 {
    Scalar::from_bits(bits, dtype).to_f64(dtype)
}

fn apply(op: ScalarOp, dtype: DType, args: &[f64]) -> f64 {
    let args = args.iter().map(|&value| Scalar::from_f64(value, dtype)).collect_vec();
    op.apply(dtype, &args).to_f64(op.result(dtype))
}

/// Tells -0 from 0, and takes all NaNs as one.
fn same(x: f64, y: f64) -> bool {
    x.to_bits() == y.to_bits() || x.is_nan() && y.is_nan()
}

#[test]
fn every_code_has_its_standard_value() {
    for bits in 0..=u16::MAX {
        assert!(same(decode(bits.into(), DType::F16), f16::from_bits(bits).to_f64()));
        assert!(same(decode(bits.into(), DType::BF16), bf16::from_bits(bits).to_f64()));
        assert!(same(decode((bits >> 8).into(), DType::F8E5M2), f16::from_bits(bits & 0xff00).to_f64()));
    }
    let f4 = (0..8).map(|bits| decode(bits, DType::F4)).collect_vec();
    assert_eq!(f4, [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0]);
    for (bits, value) in [(0x01, 1.0 / 512.0), (0x38, 1.0), (0x78, 256.0), (0xfe, -448.0), (0x7f, NAN)] {
        assert!(same(decode(bits, DType::F8), value));
    }
}

#[test]
fn bits_survive_a_round_trip_with_nan_payloads() {
    for dtype in DType::iter().filter(|&dtype| dtype != DType::Bool) {
        let mask = u64::MAX >> (64 - dtype.bits());
        for bits in (0..1 << 16).flat_map(|i: u64| [i, i << 16 | 1, i << 48 | 1]).map(|bits| bits & mask) {
            assert_eq!(Scalar::from_bits(bits, dtype).to_bits(dtype), bits, "{dtype}");
        }
    }
}

#[test]
fn every_midpoint_rounds_to_even_and_its_neighbours_do_not() {
    for dtype in NARROW {
        let values = (0..1 << (dtype.bits() - 1)).map(|bits| decode(bits, dtype)).take_while(|x| x.is_finite());
        for (code, (below, above)) in values.tuple_windows().enumerate() {
            let middle = below.midpoint(above);
            assert_eq!(round(middle, dtype), if code % 2 == 0 { below } else { above });
            assert_eq!(round(middle.next_down(), dtype), below);
            assert_eq!(round(-middle.next_up(), dtype), -above);
        }
    }
}

#[test]
fn conversions_at_the_ends_of_a_range() {
    #[rustfmt::skip]
    let cases = [
        (DType::F16, 65519.9, 65504.0), (DType::F16, 65520.0, INF), (DType::BF16, -f64::MAX, -INF),
        (DType::F16, -1e-320, -0.0), (DType::F8E5M2, 61440.0, INF),
        (DType::F8, 464.0, 448.0), (DType::F8, 464.1, NAN), (DType::F8, INF, NAN),
        (DType::F4, -INF, -6.0), (DType::F4, NAN, -0.0),
        (DType::I8, -1.9, -1.0), (DType::I8, 300.0, 127.0), (DType::I4, -INF, -8.0), (DType::I32, NAN, 0.0),
        (DType::U8, -3.0, 0.0), (DType::U64, INF, u64::MAX as f64), (DType::Bool, NAN, 1.0), (DType::Bool, -0.0, 0.0),
    ];
    for (dtype, value, expected) in cases {
        assert!(same(round(value, dtype), expected), "{value} as {dtype}");
    }
}

#[test]
fn integers_wrap_and_round_once() {
    assert_eq!(Scalar::from_i64(200, DType::I8).as_int(), -56);
    assert_eq!(Scalar::from_i64(-1, DType::U4).as_int(), 15);
    assert_eq!(Scalar::from_i64(256, DType::Bool).as_int(), 1);
    assert_eq!(Scalar::from_i64(-1, DType::U64).to_position(DType::U64), i64::MAX);
    // Rounding to f64 first would drop the 1 that breaks this tie.
    let above_tie = (1 << 60) + (1 << 36) + 1;
    assert_eq!(Scalar::from_i64(-above_tie, DType::F32).as_float(), f64::from(-above_tie as f32));
    assert_eq!(Scalar::int(-1).convert(DType::U64, DType::BF16).as_float(), 2f64.powi(64));
}

#[test]
fn binary_ops() {
    use DType::{BF16, Bool, F32, I8, U8};
    #[rustfmt::skip]
    let cases = [
        (B::Add, BF16, 256.0, 1.0, 256.0), (B::Add, I8, 127.0, 1.0, -128.0), (B::Sub, U8, 0.0, 1.0, 255.0),
        (B::Mul, I8, 16.0, 9.0, -112.0), (B::Div, F32, -1.0, 0.0, -INF), (B::Div, I8, -7.0, 2.0, -3.0),
        (B::Div, U8, 7.0, 0.0, 255.0), (B::Div, I8, -128.0, -1.0, -128.0), (B::Rem, I8, -7.0, 2.0, -1.0),
        (B::Rem, I8, 7.0, 0.0, 7.0), (B::Rem, F32, -5.5, 2.0, -1.5), (B::Pow, F32, 4.0, -0.5, 0.5),
        (B::Pow, I8, 3.0, 5.0, -13.0), (B::Pow, I8, 2.0, -1.0, 0.0), (B::Pow, I8, -1.0, -3.0, -1.0),
        (B::Max, F32, 1.0, NAN, NAN), (B::Max, F32, 0.0, -0.0, 0.0), (B::Min, F32, 0.0, -0.0, -0.0),
        (B::Min, Bool, 1.0, 0.0, 0.0), (B::Atan2, F32, -0.0, 1.0, -0.0), (B::And, I8, -2.0, 7.0, 6.0),
        (B::Or, U8, 5.0, 3.0, 7.0), (B::Xor, Bool, 1.0, 1.0, 0.0), (B::ShiftLeft, I8, 3.0, 6.0, -64.0),
        (B::ShiftLeft, I8, 1.0, -1.0, 0.0), (B::ShiftRightLogical, I8, -1.0, 1.0, 127.0),
        (B::ShiftRightArithmetic, U8, 128.0, 1.0, 192.0), (B::ShiftRightArithmetic, I8, -5.0, 99.0, -1.0),
    ];
    for (op, dtype, x, y, expected) in cases {
        assert!(same(apply(ScalarOp::Binary(op), dtype, &[x, y]), expected), "{op}({x}, {y}) in {dtype}");
    }
}

#[test]
fn unary_ops() {
    use DType::{Bool, F32, I4, I8, U8};
    #[rustfmt::skip]
    let cases = [
        (U::Neg, U8, 1.0, 255.0), (U::Abs, I8, -128.0, -128.0), (U::Sign, F32, -0.0, -0.0), (U::Sign, I8, -9.0, -1.0),
        (U::Not, Bool, 0.0, 1.0), (U::Not, U8, 1.0, 254.0), (U::PopCount, I8, -1.0, 8.0),
        (U::LeadingZeros, I4, 1.0, 3.0), (U::Floor, F32, -0.5, -1.0), (U::Ceil, F32, -0.5, -0.0),
        (U::Round, F32, 2.5, 2.0), (U::Sqrt, F32, -1.0, NAN), (U::Rsqrt, F32, 4.0, 0.5), (U::Cbrt, F32, -8.0, -2.0),
    ];
    for (op, dtype, x, expected) in cases {
        assert!(same(apply(ScalarOp::Unary(op), dtype, &[x]), expected), "{op}({x}) in {dtype}");
    }
    let (x, erf) = (0.5_f64, 0.520_499_877_813_046_5);
    #[rustfmt::skip]
    let functions = [
        (U::Exp, x.exp()), (U::Expm1, x.exp_m1()), (U::Log, x.ln()), (U::Log1p, x.ln_1p()), (U::Sin, x.sin()),
        (U::Cos, x.cos()), (U::Tan, x.tan()), (U::Tanh, x.tanh()), (U::Erf, erf), (U::Erfc, 1.0 - erf),
    ];
    for (op, expected) in functions {
        assert!((apply(ScalarOp::Unary(op), DType::F64, &[x]) - expected).abs() < 1e-15, "{op}");
    }
}

#[test]
fn comparisons() {
    let verdicts = |dtype, x, y| CompareOp::iter().map(|op| apply(ScalarOp::Compare(op), dtype, &[x, y])).collect_vec();
    assert_eq!(verdicts(DType::F32, NAN, NAN), [0.0, 1.0, 0.0, 0.0, 0.0, 0.0]);
    assert_eq!(verdicts(DType::F32, -0.0, 0.0), [1.0, 0.0, 0.0, 1.0, 0.0, 1.0]);
    assert_eq!(verdicts(DType::U64, 1.0, INF), [0.0, 1.0, 1.0, 1.0, 0.0, 0.0]);
}

#[test]
fn every_accepted_op_stays_in_its_type_on_extreme_values() {
    let converts = DType::iter().flat_map(|to| [ScalarOp::Convert(to), ScalarOp::Bitcast(to)]);
    let ops = U::iter().map(ScalarOp::Unary).chain(B::iter().map(ScalarOp::Binary)).chain(converts);
    for (op, dtype) in ops.cartesian_product(DType::iter()).filter(|(op, dtype)| op.accepts(*dtype)) {
        let extremes = [-INF, -1.0, 0.0, 64.0, INF, NAN].map(|value| Scalar::from_f64(value, dtype));
        for (x, y) in extremes.into_iter().cartesian_product(extremes) {
            let (result, to) = (op.apply(dtype, &[x, y]), op.result(dtype));
            let stored = Scalar::from_bits(result.to_bits(to), to);
            assert!(stored == result || result.to_f64(to).is_nan(), "{op:?} on {dtype}");
        }
    }
}

#[test]
fn an_identity_changes_nothing() {
    for (reducer, dtype) in Reducer::iter().cartesian_product(DType::iter()) {
        let op = ScalarOp::Binary(reducer.binary());
        for value in [-448.0, 0.0, 1.0, 448.0].into_iter().filter(|_| op.accepts(dtype)) {
            let x = Scalar::from_f64(value, dtype);
            assert_eq!(op.apply(dtype, &[reducer.identity(dtype), x]), x, "{reducer} of {dtype}");
        }
    }
}

#[test]
fn bytes_are_packed_and_little_endian() {
    assert_eq!(tensor(DType::I4, &[3], &[1, -1, 7]).to_le_bytes(), [0xf1, 0x07]);
    assert_eq!(tensor(DType::F32, &[], &[-2.5]).to_le_bytes(), (-2.5_f32).to_le_bytes());
    for dtype in DType::iter() {
        let ty = TensorType::new(dtype, &[7]);
        let original = Tensor::random(ty.clone(), 1, 4.0);
        let bytes = original.to_le_bytes();
        assert_eq!(Tensor::from_le_bytes(ty.clone(), &bytes), Some(original));
        assert_eq!(Tensor::from_le_bytes(ty, &bytes[1..]), None);
    }
}

#[test]
fn equal_elements_have_equal_bytes() {
    let read = |dtype, bytes| Tensor::from_le_bytes(TensorType::new(dtype, &[3]), bytes).unwrap();
    assert_eq!(read(DType::Bool, &[0, 1, 200]).as_bytes(), [0, 1, 1]);
    assert_eq!(read(DType::U4, &[0x21, 0xf3]), tensor(DType::U4, &[3], &[1, 2, 3]));
}

#[test]
fn a_signalling_nan_keeps_its_bits() {
    let x = Tensor::from_le_bytes(TensorType::scalar(DType::F32), &0x7f80_0001_u32.to_le_bytes()).unwrap();
    assert_eq!(Tensor::new(x.ty().clone(), x.elements()), x);
}

#[test]
fn storage_is_aligned_and_becomes_a_tensor_without_a_copy() {
    for elements in [16, 1000, 1 << 20] {
        let ty = TensorType::new(DType::F32, &[elements]);
        let storage = fusewright_graph::Storage::zeroed(ty.bytes()).unwrap();
        let address = storage.as_ptr();
        assert_eq!(address.addr() % 64, 0);
        assert_eq!(Tensor::from_storage(ty, storage).unwrap().as_bytes().as_ptr(), address);
    }
    assert!(fusewright_graph::Storage::zeroed(1 << 60).is_err());
}

#[test]
fn random_floats_fill_their_range() {
    let values = Tensor::random(TensorType::new(DType::F32, &[1000]), 7, 3.0).to_f64();
    let (least, greatest) = values.into_iter().minmax().into_option().unwrap();
    assert!((-3.0..-2.9).contains(&least) && (2.9..=3.0).contains(&greatest));
}
