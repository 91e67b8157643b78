//! The C type that holds a value, and the few expressions that are spelt differently for scalars and for vectors.

use fusewright_graph::{DType, Scalar};

use super::Form;

/// A type in one form.
#[derive(Clone, Copy)]
pub(super) struct Register {
    pub dtype: DType,
    pub form: Form,
}

impl Register {
    pub fn new(dtype: DType, form: Form) -> Self {
        Self { dtype, form }
    }

    /// Another type in the same form.
    pub fn of(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }

    pub fn scalar(self) -> Self {
        Self { form: Form::Scalar, ..self }
    }

    pub fn is_scalar(self) -> bool {
        self.form == Form::Scalar
    }

    /// Whether an element takes 64 bits.
    pub fn is_wide(self) -> bool {
        self.dtype.bits() == 64
    }

    /// Whether the value takes two of the CPU's vector registers. Few ops have a vector form for those.
    pub fn is_wide_vector(self) -> bool {
        self.is_wide() && !self.is_scalar()
    }

    /// The bits of one element's register.
    pub fn width(self) -> u32 {
        self.dtype.bits().max(32)
    }

    pub fn name(self) -> &'static str {
        match (self.dtype.is_float(), self.is_wide()) {
            (true, false) => self.pick("float", "fw_vf"),
            (true, true) => self.pick("double", "fw_vd"),
            (false, false) => self.pick("int32_t", "fw_vi"),
            (false, true) => self.pick("int64_t", "fw_vl"),
        }
    }

    /// The first for a scalar, and the second for a vector.
    pub fn pick<T>(self, scalar: T, vector: T) -> T {
        if self.is_scalar() { scalar } else { vector }
    }

    /// An integer's bits as unsigned, for arithmetic that wraps.
    pub fn unsigned(self, x: &str) -> String {
        let ty = if self.is_wide() { self.pick("uint64_t", "fw_vul") } else { self.pick("uint32_t", "fw_vu") };
        format!("({ty})({x})")
    }

    /// `x` in a C type that orders, divides and converts as `dtype` does. A true `bool` is then the greater.
    pub fn ordered(self, x: &str) -> String {
        if matches!(self.dtype, DType::Bool | DType::U32 | DType::U64) { self.unsigned(x) } else { x.to_owned() }
    }

    /// The low bits of an integer of the register's width, extended as `dtype` is.
    pub fn wrap(self, x: &str) -> String {
        let (ty, unused) = (self.name(), self.width() - self.dtype.bits());
        match unused {
            0 => format!("(({ty})({x}))"),
            _ if self.dtype.is_signed() => format!("(({ty})({} << {unused}) >> {unused})", self.unsigned(x)),
            _ => format!("(({ty})({x}) & {})", u32::MAX >> unused),
        }
    }

    /// The `bool` for a comparison by a C operator.
    pub fn compare(self, x: &str, symbol: &str, y: &str) -> String {
        self.truth(&format!("{} {symbol} {}", self.ordered(x), self.ordered(y)))
    }

    /// The `bool` for a C comparison, which gives 1 for scalars and -1 for vectors.
    pub fn truth(self, comparison: &str) -> String {
        format!("({}({comparison}))", self.pick("-", "(fw_vi)"))
    }

    pub fn select(self, condition: &str, yes: &str, no: &str) -> String {
        match self.form {
            Form::Scalar => format!("({condition} ? {yes} : {no})"),
            Form::Vector => format!("{}_select({condition}, {yes}, {no})", self.name()),
        }
    }

    /// A scalar in this form.
    pub fn spread(self, scalar: &str) -> String {
        match self.form {
            Form::Scalar => scalar.to_owned(),
            Form::Vector if self.is_wide() => {
                format!("({{ {} fw_s = {scalar}; FW_EACH({}, fw_s); }})", self.scalar().name(), self.name())
            }
            Form::Vector => format!("{}_splat({scalar})", self.name()),
        }
    }

    /// A call of a function that takes and gives vectors. A scalar goes through one lane, and so gets the same bits.
    pub fn call(self, function: &str, arguments: &[&str]) -> String {
        match self.form {
            Form::Vector => format!("{function}({})", arguments.join(", ")),
            Form::Scalar => {
                let vector = Self::new(self.dtype, Form::Vector);
                let spread: Vec<_> = arguments.iter().map(|x| vector.spread(x)).collect();
                format!("{function}({})[0]", spread.join(", "))
            }
        }
    }
}

/// A scalar constant, in parentheses if it is negative.
pub(super) fn literal(dtype: DType, value: Scalar) -> String {
    let text = match dtype {
        _ if dtype.is_float() => {
            let value = value.as_float();
            let (sign, magnitude) = (if value.is_sign_negative() { "-" } else { "" }, value.abs());
            match dtype {
                _ if value.is_nan() => format!("{sign}NAN"),
                _ if value.is_infinite() => format!("{sign}INFINITY"),
                DType::F64 => format!("{sign}{magnitude:?}"),
                _ => format!("{sign}{:?}f", magnitude as f32),
            }
        }
        DType::Bool => (-value.as_int()).to_string(),
        DType::I64 | DType::U64 if value.as_int() == i64::MIN => "INT64_MIN".to_owned(),
        DType::I64 | DType::U64 => format!("INT64_C({})", value.as_int()),
        _ if value.as_int() as i32 == i32::MIN => "INT32_MIN".to_owned(),
        _ => (value.as_int() as i32).to_string(),
    };
    if text.starts_with('-') { format!("({text})") } else { text }
}
