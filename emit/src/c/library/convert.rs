//! Conversions between types, and between a value and its code: the bits in which memory holds it.

use fusewright_graph::{DType, Scalar};

use super::register::{Register, literal};

/// `x` as a value of type `to`, or `None` where vectors must be taken lane by lane.
pub(super) fn convert(from: Register, to: DType, x: &str) -> Option<String> {
    let to = from.of(to);
    let cast =
        |x: &str| from.pick(format!("(({}){x})", to.name()), format!("__builtin_convertvector({x}, {})", to.name()));
    let is_narrow_float = to.dtype.is_float() && to.dtype.bits() < 32;
    // Every integer that an `f32` would round is beyond the range of the other narrow floats.
    let rounds_twice = from.dtype == DType::F64 || to.dtype == DType::BF16 && from.dtype.bits() >= 32;
    Some(match from.dtype {
        _ if from.dtype == to.dtype => x.to_owned(),
        _ if to.dtype == DType::Bool && from.is_wide_vector() => return None,
        _ if to.dtype == DType::Bool => from.truth(&format!("{x} != 0")),
        // gcc 12 can crash on this conversion of a whole vector.
        _ if to.dtype == DType::F64 && !from.dtype.is_float() && !from.is_scalar() => return None,
        DType::Bool => cast(&format!("({x} & 1)")),
        _ if from.dtype.is_float() && !to.dtype.is_float() => return saturate(from, to, x),
        _ if !to.dtype.is_float() => to.wrap(&cast(&from.ordered(x))),
        _ if is_narrow_float && rounds_twice && from.dtype != DType::F32 => {
            let odd = match from.dtype {
                _ if !from.is_scalar() => return None,
                DType::F64 => format!("fw_odd_of_double({x})"),
                _ if from.dtype.is_signed() => format!("fw_odd_of_integer((uint64_t){x}, {x} < 0)"),
                _ => format!("fw_odd_of_integer({}, 0)", from.unsigned(x)),
            };
            round(to, &odd)
        }
        _ if from.name() == to.name() => round(to, x),
        _ => round(to, &cast(&from.ordered(x))),
    })
}

/// The value of the register's type that is nearest to `x`, which has the register's C type.
pub(super) fn round(register: Register, x: &str) -> String {
    match register.dtype {
        DType::F32 | DType::F64 => x.to_owned(),
        DType::F16 | DType::BF16 => register.call(&format!("fw_round_{}", register.dtype), &[x]),
        _ => decode(register, &encode(register, x)),
    }
}

/// A value's code, in the low bits of an integer register.
pub(super) fn encode(register: Register, x: &str) -> String {
    match register.dtype {
        DType::Bool => format!("(({x}) & 1)"),
        DType::F32 => register.pick(format!("fw_f32_bits({x})"), format!("((fw_vi)({x}))")),
        DType::F64 => register.pick(format!("fw_f64_bits({x})"), format!("((fw_vl)({x}))")),
        DType::BF16 => format!("({} >> 16)", encode(register.of(DType::F32), x)),
        dtype if dtype.is_float() => register.call(&format!("fw_encode_{dtype}"), &[x]),
        _ => x.to_owned(),
    }
}

/// The value of the code in the low bits of an integer register. For `bool` the other bits must be 0.
pub(super) fn decode(register: Register, code: &str) -> String {
    match register.dtype {
        DType::Bool => register.truth(&format!("{code} != 0")),
        DType::F32 => register.pick(format!("fw_f32_of_bits({code})"), format!("((fw_vf)({code}))")),
        DType::F64 => register.pick(format!("fw_f64_of_bits({code})"), format!("((fw_vd)({code}))")),
        DType::BF16 => {
            let integer = register.of(DType::I32);
            decode(register.of(DType::F32), &integer.wrap(&format!("{} << 16", integer.unsigned(code))))
        }
        dtype if dtype.is_float() => register.of(DType::I32).call(&format!("fw_decode_{dtype}"), &[code]),
        _ => register.wrap(code),
    }
}

/// A float as an integer: it truncates and saturates, and NaN gives 0.
fn saturate(from: Register, to: Register, x: &str) -> Option<String> {
    let bounds = |dtype| {
        let bound = |end| literal(dtype, Scalar::from_f64(end, to.dtype).convert(to.dtype, dtype));
        format!("{}, {}", bound(f64::NEG_INFINITY), bound(f64::INFINITY))
    };
    Some(match to.dtype {
        DType::U64 if from.is_scalar() => format!("fw_saturate_u64({x})"),
        _ if from.is_scalar() => format!("(({})fw_saturate({x}, {}))", to.name(), bounds(DType::I64)),
        _ if from.is_wide() => return None,
        DType::I32 => format!("fw_vf_saturate_i32({x})"),
        _ if to.dtype.bits() < 32 => format!("fw_vf_saturate({x}, {})", bounds(DType::F32)),
        _ => return None,
    })
}
