//! Compiles every op of the library into one program, and holds its results to the interpreter's.

use std::fmt::Write;

use fusewright_graph::{BinaryOp, CompareOp, DType, Reducer, Scalar, ScalarOp, Tensor, TensorType, UnaryOp};
use itertools::{Itertools, iproduct};
use strum::IntoEnumIterator;

use super::{Argument, Form, Library};
use crate::c::testing::{Compiler, is_thorough, vector_widths};

/// The most by which an elementary function may miss, in units of the result's last place.
const ULPS: u64 = 6;

#[test]
fn every_op_gives_the_interpreters_value() {
    let compilers: &[_] = if is_thorough() { &[("gcc", "-O2"), ("clang", "-O2")] } else { &[("cc", "-O0")] };
    for (&(command, level), (lanes, flags)) in iproduct!(compilers, vector_widths()) {
        let mut program = Program::new(lanes);
        program.ops();
        program.ops_with_constants();
        program.memory();
        program.folds();
        program.check(Compiler::new(command).flags(flags).flags(&[level]).sanitised("undefined"));
    }
}

/// A C program that reads its operands from standard input and writes its results to standard output.
struct Program {
    library: Library,
    lanes: usize,
    functions: String,
    input: Vec<u8>,
    cases: Vec<Case>,
}

struct Case {
    name: String,
    operands: Vec<Tensor>,
    expected: Tensor,
    /// The type whose last place is the unit of error, and the error allowed.
    tolerance: (DType, u64),
}

impl Program {
    fn new(lanes: usize) -> Self {
        Self { library: Library::new(lanes), lanes, functions: String::new(), input: Vec::new(), cases: Vec::new() }
    }

    fn ops(&mut self) {
        let ops = (UnaryOp::iter().map(ScalarOp::Unary))
            .chain(BinaryOp::iter().map(ScalarOp::Binary))
            .chain(CompareOp::iter().map(ScalarOp::Compare))
            .chain(DType::iter().flat_map(|to| [ScalarOp::Convert(to), ScalarOp::Bitcast(to)]))
            .chain([ScalarOp::Select]);
        for (op, dtype) in iproduct!(ops, DType::iter()).filter(|(op, dtype)| op.accepts(*dtype)) {
            let (edges, drawn) = (edges(dtype), draws(dtype));
            let pairs = iproduct!(&edges, &edges).chain(drawn.iter().zip(drawn.iter().rev()));
            let rows = match op.arity() {
                1 => edges.iter().chain(&drawn).map(|&x| vec![x]).collect_vec(),
                2 => pairs.map(|(&x, &y)| vec![x, y]).collect(),
                _ => pairs.zip([0, 1, 1].iter().cycle()).map(|((&x, &y), &c)| vec![Scalar::int(c), x, y]).collect(),
            };
            self.map(op, dtype, &rows, None);
        }
    }

    fn ops_with_constants(&mut self) {
        use BinaryOp::{Div, Max, Min, Pow, Rem};
        let bounds = iproduct!([Max, Min], [DType::F32], [0.0, -0.0, 6.0, f64::NEG_INFINITY, f64::NAN]);
        let powers = iproduct!([Pow], [DType::F32, DType::F64], [0.0, 1.0, 2.0, 3.0, -1.0, -2.0, 0.5, -0.5, 1.5]);
        let divisors = iproduct!([Div, Rem], [DType::I8, DType::I32, DType::U32, DType::I64], [7.0, -1.0, -3e19, 5e19]);
        for (op, dtype, constant) in bounds.chain(powers).chain(divisors) {
            let constant = Scalar::from_f64(constant, dtype);
            let rows = edges(dtype).into_iter().chain(draws(dtype)).map(|x| vec![x, constant]).collect_vec();
            self.map(ScalarOp::Binary(op), dtype, &rows, Some(constant));
        }
    }

    /// Adds an op in both forms. Operands and results keep their registers' width, so a missing rounding shows.
    fn map(&mut self, op: ScalarOp, dtype: DType, rows: &[Vec<Scalar>], last: Option<Scalar>) {
        let rows = rows.iter().cycle().take(rows.len().next_multiple_of(self.lanes)).collect_vec();
        let type_of = |at| if op == ScalarOp::Select && at == 0 { DType::Bool } else { dtype };
        let operands =
            (0..op.arity()).map(|at| in_registers(type_of(at), rows.iter().map(|row| row[at]))).collect_vec();
        let result = op.result(dtype);
        let expected = in_registers(result, rows.iter().map(|row| op.apply(dtype, row)));
        for (form, step) in [(Form::Scalar, 1), (Form::Vector, self.lanes)] {
            // Compiling is slow, and the text is the same at every width. So wider vectors get only enough types
            // to reach each function that has code of its own for them.
            let is_common = |dtype| matches!(dtype, DType::Bool | DType::I8 | DType::I32 | DType::F16 | DType::F32);
            let is_sampled = self.lanes == 4 || form == Form::Vector && (is_common(dtype) || dtype == DType::I64);
            if !is_sampled && !is_thorough() {
                continue;
            }
            let mut code = format!("for (int i = 0; i < {}; i += {step}) {{", rows.len());
            let mut arguments = ["a", "b", "c"].map(Argument::variable)[..op.arity()].to_vec();
            for (at, (argument, operand)) in arguments.iter().zip(&operands).enumerate() {
                let value = match last.filter(|_| at == 1).map(|constant| Library::literal(dtype, constant)) {
                    Some(literal) if form == Form::Vector => self.library.splat(dtype, &literal),
                    Some(literal) => literal,
                    None => self.library.load(operand.ty().dtype, form, &format!("in[{at}]"), "i"),
                };
                write!(code, " {} {} = {value};", Library::type_name(type_of(at), form), argument.text).unwrap();
            }
            arguments[op.arity() - 1].constant = last;
            let value = self.library.map(op, dtype, form, &arguments);
            write!(code, " {}; }}", self.library.store(expected.ty().dtype, form, "out", "i", &value)).unwrap();
            let name = format!("{op:?} of {dtype}, {form:?}, constant {last:?}");
            self.add(name, &code, &operands, expected.clone(), (result, tolerance(op, dtype)));
        }
    }

    /// Adds loads and stores of each type, at odd offsets, and with lanes that lie outside the buffer masked off.
    fn memory(&mut self) {
        let lanes = self.lanes as i64;
        for dtype in DType::iter() {
            let values = edges(dtype).into_iter().cycle().take(self.lanes * 8 + 2).collect_vec();
            let stored = Tensor::new(TensorType::new(dtype, &[values.len()]), values.clone());
            let wide = in_registers(dtype, values.iter().copied());
            for (from, to) in [(&stored, &wide), (&wide, &stored)] {
                let type_of = |tensor: &Tensor| tensor.ty().dtype;
                let mut copy = |form| {
                    let value = self.library.load(type_of(from), form, "in[0]", "i");
                    self.library.store(type_of(to), form, "out", "i", &value)
                };
                let (scalar, vector, count) = (copy(Form::Scalar), copy(Form::Vector), values.len());
                let whole = format!(
                    "for (int i = 0; i < {count};) if (i % (4 * FW_LANES + 1)) {{ {vector}; i += FW_LANES; }} \
                     else {{ {scalar}; i++; }}"
                );
                self.add(format!("copy of {dtype}"), &whole, std::slice::from_ref(from), to.clone(), (dtype, 0));
            }

            let ends = [i64::MIN + 1, -1, 0, 1, 3, lanes - 1, lanes, lanes + 1, i64::MAX];
            let ranges = iproduct!(ends, ends).collect_vec();
            let table = ranges.iter().flat_map(|&(low, high)| [low, high]).map(Scalar::int);
            let operands = [stored, in_registers(DType::I64, table)];
            let loaded = self.library.load_lanes(dtype, "in[0]", "-fw_clamp_lane(low)", "low", "high");
            let stores = self.library.store_lanes(dtype, "out", "i * (FW_LANES + 1)", "value", "high");
            let whole = self.library.store(wide.ty().dtype, Form::Vector, "out", "i * (FW_LANES + 1)", "value");
            let first = self.library.load(dtype, Form::Vector, "in[0]", "0");
            for (value, store, is_load) in [(loaded, whole, true), (first, stores, false)] {
                let code = self.library.using(format!(
                    "for (int i = 0; i < {}; i++) {{ const int64_t *ends = in[1], low = ends[2 * i], \
                     high = ends[2 * i + 1]; {} value = {value}; {store}; }}",
                    ranges.len(),
                    Library::type_name(dtype, Form::Vector)
                ));
                let expected = iproduct!(&ranges, 0..=lanes).map(|(&(low, high), lane)| {
                    let low = if is_load { low.max(0) } else { 0 };
                    if (low..high.min(lanes)).contains(&lane) { values[(lane - low) as usize] } else { Scalar::ZERO }
                });
                let expected = if is_load { in_registers(dtype, expected) } else { vector(dtype, expected) };
                self.add(format!("lanes of {dtype}, load: {is_load}"), &code, &operands, expected, (dtype, 0));
            }
        }
    }

    /// Adds reductions across lanes and products, on values for which the order of a sum does not matter.
    fn folds(&mut self) {
        for dtype in [DType::Bool, DType::I8, DType::I32, DType::U32, DType::I64, DType::F32, DType::F64] {
            let values =
                (0..self.lanes as i64).map(|lane| Scalar::from_i64([2, -1, 1, 3, -2][lane as usize % 5], dtype));
            let (values, register) = (values.collect_vec(), in_registers(dtype, []).ty().dtype);
            let operand = [in_registers(dtype, values.iter().copied())];
            let x = self.library.load(register, Form::Vector, "in[0]", "0");
            let apply = |op, x, y| ScalarOp::Binary(op).apply(dtype, &[x, y]);
            for reducer in Reducer::iter().filter(|reducer| ScalarOp::Binary(reducer.binary()).accepts(dtype)) {
                let total = self.library.reduce(reducer, dtype, &x);
                let code = self.library.store(register, Form::Scalar, "out", "0", &total) + ";";
                let expected = values.iter().copied().reduce(|x, y| apply(reducer.binary(), x, y));
                self.add(format!("{reducer} of {dtype}"), &code, &operand, in_registers(dtype, expected), (dtype, 0));
            }
            if dtype != DType::Bool {
                let sum = self.library.multiply_add(dtype, Form::Vector, &x, &x, &x);
                let code = self.library.store(register, Form::Vector, "out", "0", &sum) + ";";
                let expected = values.iter().map(|&x| apply(BinaryOp::Add, apply(BinaryOp::Mul, x, x), x));
                self.add(
                    format!("multiply_add of {dtype}"),
                    &code,
                    &operand,
                    in_registers(dtype, expected),
                    (dtype, 0),
                );
            }
        }

        let bytes = |dtype, pattern: &[i64]| {
            vector(dtype, pattern.iter().cycle().take(4 * self.lanes).map(|&x| Scalar::int(x)))
        };
        let (u, s) =
            (bytes(DType::U8, &[255, 255, 255, 255, 0, 128, 7]), bytes(DType::I8, &[-128, -128, 127, 127, -3]));
        let products = u.to_f64().into_iter().zip(s.to_f64()).map(|(u, s)| (u * s) as i64).collect_vec();
        let sums = products.chunks(4).zip(0..).map(|(four, lane)| Scalar::int(lane + four.iter().sum::<i64>()));
        let [a, b] = ["in[0]", "in[1]"].map(|pointer| self.library.load(DType::I32, Form::Vector, pointer, "0"));
        let start = self.library.lane_numbers();
        let sum = self.library.dot4(&start, &a, &b);
        let code = self.library.store(DType::I32, Form::Vector, "out", "0", &sum) + ";";
        self.add("dot4".to_owned(), &code, &[u, s], vector(DType::I32, sums), (DType::I32, 0));
    }

    fn add(&mut self, name: String, code: &str, operands: &[Tensor], expected: Tensor, tolerance: (DType, u64)) {
        let sizes = operands.iter().map(|operand| operand.ty().bytes()).join(", ");
        let (number, bytes) = (self.cases.len(), expected.ty().bytes());
        writeln!(self.functions, "static void f{number}(const void **in, void *out) {{ {code} }}").unwrap();
        writeln!(self.functions, "static const struct test t{number} = {{f{number}, {{{sizes}}}, {bytes}}};").unwrap();
        operands.iter().for_each(|operand| self.input.extend_from_slice(&operand.to_le_bytes()));
        self.cases.push(Case { name, operands: operands.to_vec(), expected, tolerance });
    }

    fn check(self, compiler: Compiler) {
        let tests = (0..self.cases.len()).map(|number| format!("&t{number}")).join(", ");
        let table = format!("const struct test *const tests[] = {{{tests}, NULL}};");
        let source = [&self.library.text(), include_str!("tests.c"), &self.functions, &table].join("\n");
        let output = compiler.run(&source, &self.input);
        let (mut rest, mut failures) = (&output[..], Vec::new());
        for Case { name, operands, expected, tolerance } in &self.cases {
            let bytes = rest.split_off(..expected.ty().bytes() as usize).expect("the output is complete");
            let actual = Tensor::from_le_bytes(expected.ty().clone(), bytes).unwrap();
            let mut pairs = actual.elements().to_vec().into_iter().zip(expected.elements().to_vec());
            if let Some(at) = pairs.position(|(actual, expected)| !is_close(actual, expected, *tolerance)) {
                let show = |tensor: &Tensor| tensor.to_f64().get(at).copied();
                let operands = operands.iter().map(show).collect_vec();
                failures.push(format!("{name}: {operands:?} gave {:?}, not {:?}", show(&actual), show(expected)));
            }
        }
        assert!(failures.is_empty(), "with {} lanes and {compiler:?}:\n{}", self.lanes, failures.join("\n"));
    }
}

fn tolerance(op: ScalarOp, dtype: DType) -> u64 {
    use UnaryOp::{Abs, Ceil, Floor, Neg, Round, Sign, Sqrt};
    match op {
        ScalarOp::Unary(Neg | Abs | Sign | Floor | Ceil | Round | Sqrt) => 0,
        ScalarOp::Unary(_) | ScalarOp::Binary(BinaryOp::Pow | BinaryOp::Atan2) if dtype.is_float() => {
            if dtype.bits() < 32 { 1 } else { ULPS }
        }
        _ => 0,
    }
}

/// Whether two results agree. A NaN's sign and payload are free, and a zero's sign is not.
fn is_close(actual: Scalar, expected: Scalar, (dtype, ulps): (DType, u64)) -> bool {
    let (x, y) = (actual.as_float(), expected.as_float());
    let is_near =
        || Scalar::from_f64(x, dtype) == actual && actual.to_bits(dtype).abs_diff(expected.to_bits(dtype)) <= ulps;
    actual == expected || dtype.is_float() && (x.is_nan() && y.is_nan() || x.is_finite() && y.is_finite() && is_near())
}

fn vector(dtype: DType, values: impl IntoIterator<Item = Scalar>) -> Tensor {
    let values = values.into_iter().collect_vec();
    Tensor::new(TensorType::new(dtype, &[values.len()]), values)
}

/// Values of `dtype` as registers hold them.
fn in_registers(dtype: DType, values: impl IntoIterator<Item = Scalar>) -> Tensor {
    let register = match (dtype.is_float(), dtype.bits()) {
        (true, 64) => DType::F64,
        (true, _) => DType::F32,
        (false, 64) => DType::I64,
        (false, _) => DType::I32,
    };
    let widen = |x: Scalar| if dtype == DType::Bool { Scalar::int(-x.as_int()) } else { x.convert(dtype, register) };
    vector(register, values.into_iter().map(widen))
}

/// Zeros, ends of ranges, ties, shift amounts and special values.
fn edges(dtype: DType) -> Vec<Scalar> {
    let magnitudes = [0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 7.0, 8.0, 31.0, 32.0, 64.0, 88.7, 103.5, 127.5, 256.0, 464.0];
    let large = [65520.0, 2f64.powi(31), 2f64.powi(32), 2f64.powi(63), 2f64.powi(64), 1e30, 1e-40, f64::INFINITY];
    let values = magnitudes.into_iter().chain(large).flat_map(|x| [x, -x]).chain([f64::NAN]);
    let top = 1 << (dtype.bits() - 1);
    let codes = [1, top - 1, top, top + 1].map(|bits| Scalar::from_bits(bits, dtype));
    values.map(|x| Scalar::from_f64(x, dtype)).chain(codes).map(|x| quiet(x, dtype)).unique().collect()
}

/// Every value of a small type. For others: random codes, values of moderate size, and ties of narrower floats.
fn draws(dtype: DType) -> Vec<Scalar> {
    if dtype.bits() <= 8 {
        return (0..1 << dtype.bits()).map(|bits| quiet(Scalar::from_bits(bits, dtype), dtype)).collect();
    }
    let mut rng = fastrand::Rng::with_seed(13);
    let draw = |turn| {
        let moderate =
            Scalar::from_f64((rng.f64() - 0.5) * 2f64.powi(rng.i32(-8..9) * if turn % 8 < 4 { 1 } else { 3 }), dtype);
        let bits = if dtype.is_float() && turn % 4 != 0 { moderate.to_bits(dtype) } else { rng.u64(..) };
        let cut = rng.u32(..dtype.bits());
        let bits = if turn % 2 == 0 { bits } else { (bits >> cut << cut).wrapping_add_signed(rng.i64(-1..=1)) };
        quiet(Scalar::from_bits(bits, dtype), dtype)
    };
    (0..if is_thorough() { 40_000 } else { 1000 }).map(draw).collect()
}

/// One NaN stands for all, since CPUs differ in which payloads they keep.
fn quiet(value: Scalar, dtype: DType) -> Scalar {
    if dtype.is_float() && value.as_float().is_nan() { Scalar::from_f64(f64::NAN, dtype) } else { value }
}
