//! Arithmetic in C for every op and type, with the interpreter's meaning and no undefined behaviour.
//!
//! Values in registers are wide: `float` for floats of up to 32 bits, `int32_t` for `bool` and integers of up to 32
//! bits, and otherwise `double` or `int64_t`. Each is already rounded or wrapped to its own type, and an unsigned one
//! that fills its register is held as its bits. A `bool` is 0 or -1 in a register, and 0 or 1 in memory. A vector is a
//! GNU vector of `FW_LANES` such scalars.

mod convert;
mod float;
mod integer;
mod memory;
mod register;
#[cfg(test)]
mod tests;

use fusewright_graph::{BinaryOp, DType, Reducer, Scalar, ScalarOp};
use itertools::Itertools;
use rustc_hash::FxHashSet;

use register::Register;

use crate::operator::comparison;

const TYPES: &str = include_str!("types.h");

/// Each paragraph of these files defines one function, after all that it calls.
const FUNCTIONS: [&str; 5] = [
    include_str!("lanes.c"),
    include_str!("arithmetic.c"),
    include_str!("memory.c"),
    include_str!("convert.c"),
    include_str!("elementary.c"),
];

/// Whether a value is one element, or one for each lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Form {
    Scalar,
    Vector,
}

/// An operand of an element-wise op.
#[derive(Clone, Copy, Debug)]
pub(super) struct Argument<'a> {
    /// A variable, a lane of one, or a literal. The result may repeat it.
    pub text: &'a str,
    /// Its value in every lane, if that is known.
    pub constant: Option<Scalar>,
}

impl<'a> Argument<'a> {
    /// An operand whose value is not known.
    pub fn variable(text: &'a str) -> Self {
        Self { text, constant: None }
    }
}

/// Prints C expressions, and remembers which functions they call so that a file holds only those.
pub(super) struct Library {
    lanes: usize,
    used: FxHashSet<String>,
}

impl Library {
    /// A library for vectors of 4, 8 or 16 lanes.
    pub fn new(lanes: usize) -> Self {
        Self { lanes, used: FxHashSet::default() }
    }

    pub fn lanes(&self) -> usize {
        self.lanes
    }

    /// The includes, the types, and the functions that have been used. It must open the file.
    pub fn text(&self) -> String {
        let mut needed: FxHashSet<&str> = self.used.iter().map(String::as_str).collect();
        let paragraphs = FUNCTIONS.iter().flat_map(|file| file.trim_end().split("\n\n")).collect_vec();
        let mut kept = Vec::new();
        for paragraph in paragraphs.into_iter().rev() {
            if defined_name(paragraph).is_some_and(|name| needed.contains(name)) {
                needed.extend(library_names(paragraph));
                kept.push(paragraph);
            }
        }
        format!("#define FW_LANES {}\n\n{TYPES}\n{}\n", self.lanes, kept.iter().rev().join("\n\n"))
    }

    /// The C type of a value in a register.
    pub fn type_name(dtype: DType, form: Form) -> &'static str {
        Register::new(dtype, form).name()
    }

    /// A constant in scalar form.
    pub fn literal(dtype: DType, value: Scalar) -> String {
        register::literal(dtype, value)
    }

    /// An element-wise op, whose last operand has type `dtype`.
    pub fn map(&mut self, op: ScalarOp, dtype: DType, form: Form, arguments: &[Argument]) -> String {
        self.using(map(op, Register::new(dtype, form), arguments))
    }

    /// A vector with `scalar` in every lane.
    pub fn splat(&mut self, dtype: DType, scalar: &str) -> String {
        self.using(Register::new(dtype, Form::Vector).spread(scalar))
    }

    /// The `bool` vector that holds in the lanes `low <= l < high`.
    pub fn lanes_between(&mut self, low: &str, high: &str) -> String {
        self.using(format!("fw_lanes_between({low}, {high})"))
    }

    /// The `i32` vector 0, 1, 2 and so on.
    pub fn lane_numbers(&mut self) -> String {
        "FW_LANE_NUMBERS".to_owned()
    }

    /// The lanes of `vector`, combined into a scalar.
    pub fn reduce(&mut self, reducer: Reducer, dtype: DType, vector: &str) -> String {
        let (op, register) = (ScalarOp::Binary(reducer.binary()), Register::new(dtype, Form::Vector));
        let ty = register.name();
        let steps = if register.is_wide() {
            let next = map(op, register.scalar(), &["fw_a[0]", "fw_a[fw_l]"].map(Argument::variable));
            format!("for (int fw_l = 1; fw_l < FW_LANES; fw_l++) fw_a[0] = {next};")
        } else {
            let next = map(op, register, &["fw_a", "fw_b"].map(Argument::variable));
            let step = |bit| format!("fw_b = ({ty})fw_exchange((fw_vi)fw_a, {}); fw_a = {next};", 1 << bit);
            format!("{ty} fw_b; {}", (0..self.lanes.ilog2()).rev().map(step).join(" "))
        };
        self.using(format!("({{ {ty} fw_a = {vector}; {steps} fw_a[0]; }})"))
    }

    /// `a * b + c`. For `f32` it is rounded once where the CPU can fuse the two.
    pub fn multiply_add(&mut self, dtype: DType, form: Form, a: &str, b: &str, c: &str) -> String {
        let apply = |op, x: &str, y: &str| {
            let (x, y) = (format!("({x})"), format!("({y})"));
            map(ScalarOp::Binary(op), Register::new(dtype, form), &[Argument::variable(&x), Argument::variable(&y)])
        };
        self.using(match (dtype, form) {
            (DType::F32, Form::Scalar) => format!("fw_fma({a}, {b}, {c})"),
            (DType::F32, Form::Vector) => format!("fw_vf_fma({a}, {b}, {c})"),
            (DType::Bool, _) => apply(BinaryOp::Or, &apply(BinaryOp::And, a, b), c),
            _ => apply(BinaryOp::Add, &apply(BinaryOp::Mul, a, b), c),
        })
    }

    /// Adds to each `i32` lane of `accumulator` the four products of that lane's `u8` and `i8` bytes.
    pub fn dot4(&mut self, accumulator: &str, unsigned: &str, signed: &str) -> String {
        self.using(format!("fw_dot4({accumulator}, {unsigned}, {signed})"))
    }

    /// Notes the library's functions that `code` calls, and gives it back.
    pub fn using(&mut self, code: String) -> String {
        for name in library_names(&code) {
            if !self.used.contains(name) {
                self.used.insert(name.to_owned());
            }
        }
        code
    }
}

/// An op on operands in `register`, lane by lane where it has no vector form.
fn map(op: ScalarOp, register: Register, arguments: &[Argument]) -> String {
    let x = arguments[0].text;
    let whole = match op {
        ScalarOp::Convert(to) => convert::convert(register, to, x),
        ScalarOp::Bitcast(to) => Some(convert::decode(register.of(to), &convert::encode(register, x))),
        ScalarOp::Select | ScalarOp::Compare(_) if register.is_wide_vector() => None,
        ScalarOp::Select => Some(register.select(x, arguments[1].text, arguments[2].text)),
        ScalarOp::Compare(op) => Some(register.compare(x, comparison(op), arguments[1].text)),
        ScalarOp::Unary(op) if register.dtype.is_float() => float::unary(op, register, x),
        ScalarOp::Unary(op) => integer::unary(op, register, x),
        ScalarOp::Binary(op) if register.dtype.is_float() => float::binary(op, register, arguments[0], arguments[1]),
        ScalarOp::Binary(op) => integer::binary(op, register, x, arguments[1]),
    };
    whole.unwrap_or_else(|| {
        assert_eq!(register.form, Form::Vector, "`{}` is not defined for {}", op.name(), register.dtype);
        let texts = arguments.iter().map(|argument| format!("({})[fw_l]", argument.text)).collect_vec();
        let lanes = texts.iter().zip(arguments).map(|(text, argument)| Argument { text, ..*argument }).collect_vec();
        format!("FW_EACH({}, {})", register.of(op.result(register.dtype)).name(), map(op, register.scalar(), &lanes))
    })
}

fn library_names(code: &str) -> impl Iterator<Item = &str> {
    code.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| word.starts_with("fw_"))
}

/// The function that a paragraph of C defines.
fn defined_name(paragraph: &str) -> Option<&str> {
    let signature = paragraph.lines().find(|line| line.starts_with("FW_"))?;
    library_names(signature.split('(').next()?).last()
}
