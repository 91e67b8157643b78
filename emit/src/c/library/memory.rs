//! Loads and stores. Memory holds each type at its own width.
//!
//! A `pointer` is to any type, an `offset` counts elements, and `low` and `high` are any `int64_t`.

use fusewright_graph::DType;

use super::convert::{decode, encode};
use super::register::Register;
use super::{Form, Library};

impl Library {
    /// The element at `offset`, or the vector that starts there.
    pub fn load(&mut self, dtype: DType, form: Form, pointer: &str, offset: &str) -> String {
        let (register, bits, address) = (Register::new(dtype, form), dtype.bits(), address(dtype, pointer, offset));
        let (prefix, letter) = if dtype.is_signed() { ("", 'i') } else { ("u", 'u') };
        let narrow = || {
            register.pick(
                format!("((int32_t)FW_AT({prefix}int{bits}_t, {address}))"),
                format!("fw_load_{letter}{bits}({address})"),
            )
        };
        self.using(match bits {
            32.. => format!("FW_AT({}, {address})", register.name()),
            4 => decode(register, &format!("fw_load_nibble{}({pointer}, {offset})", register.pick("", "s"))),
            _ if dtype == DType::F16 && form == Form::Vector => format!("fw_load_f16({address})"),
            _ if dtype.is_integer() => narrow(),
            _ => decode(register, &narrow()),
        })
    }

    /// The vector that starts at `offset`, with 0 outside the lanes `low <= l < high`. Only those lanes are read.
    pub fn load_lanes(&mut self, dtype: DType, pointer: &str, offset: &str, low: &str, high: &str) -> String {
        let codes = match dtype.bits() {
            4 => format!("fw_load_lanes_nibbles({pointer}, {offset}, {low}, {high})"),
            bits => format!("fw_load_lanes_u{bits}({}, {low}, {high})", address(dtype, pointer, offset)),
        };
        self.using(decode(Register::new(dtype, Form::Vector), &codes))
    }

    /// An expression that stores an element at `offset`, or a vector from there on.
    pub fn store(&mut self, dtype: DType, form: Form, pointer: &str, offset: &str, value: &str) -> String {
        let (register, address) = (Register::new(dtype, form), address(dtype, pointer, offset));
        let code = encode(register, value);
        self.using(match (dtype.bits(), form) {
            (32.., _) => format!("FW_AT({}, {address}) = {value}", register.name()),
            (4, Form::Scalar) => format!("fw_store_nibble({pointer}, {offset}, {code})"),
            (4, Form::Vector) => format!("fw_store_lanes_nibbles({pointer}, {offset}, {code}, FW_LANES)"),
            (bits, Form::Scalar) => format!("FW_AT(uint{bits}_t, {address}) = (uint{bits}_t)({code})"),
            _ if dtype == DType::F16 => format!("fw_store_f16({address}, {value})"),
            (bits, Form::Vector) => format!("fw_store_{bits}({address}, {code})"),
        })
    }

    /// An expression that stores the lanes `l < high` of a vector from `offset` on, and touches no other.
    pub fn store_lanes(&mut self, dtype: DType, pointer: &str, offset: &str, value: &str, high: &str) -> String {
        let codes = encode(Register::new(dtype, Form::Vector), value);
        self.using(match dtype.bits() {
            4 => format!("fw_store_lanes_nibbles({pointer}, {offset}, {codes}, {high})"),
            64 => format!("fw_store_lanes_64({}, (fw_vl[]){{{codes}}}, {high})", address(dtype, pointer, offset)),
            bits => format!("fw_store_lanes_{bits}({}, {codes}, {high})", address(dtype, pointer, offset)),
        })
    }
}

fn address(dtype: DType, pointer: &str, offset: &str) -> String {
    format!("FW_ADDRESS({pointer}, {offset}, {})", dtype.bits() / 8)
}
