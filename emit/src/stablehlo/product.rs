//! Contractions and convolutions.

use fusewright_graph::{Conv, DType, Dot, Precision, TensorType, Window};
use itertools::Itertools;

use super::function::{Function, Value, names, signature};
use super::syntax::list;

impl Function {
    pub(super) fn dot(&mut self, dot: &Dot, operands: &[Value], ty: &TensorType) -> Value {
        let pairs = |[left, right]: &[_; 2]| format!("{} x {}", list(left), list(right));
        let batch = (!dot.batch[0].is_empty()).then(|| format!(", batching_dims = {}", pairs(&dot.batch)));
        let (batch, contract, precision) = (batch.unwrap_or_default(), pairs(&dot.contract), precision(dot.precision));
        self.product(operands, ty, |operands| {
            format!(
                "dot_general {operands}{batch}, contracting_dims = {contract}, precision = {}",
                list([precision; 2])
            )
        })
    }

    pub(super) fn convolution(&mut self, conv: &Conv, operands: &[Value], ty: &TensorType) -> Value {
        let (input, output) = (roles(&conv.input, ["b", "f"]), roles(&conv.output, ["b", "f"]));
        let axes = format!("{input}x{}->{output}", roles(&conv.filter, ["o", "i"]));
        let each = |of: fn(&Window) -> usize| list(conv.windows.iter().map(of));
        let window = format!(
            "stride = {}, pad = {}, lhs_dilate = {}, rhs_dilate = {}",
            each(|window| window.stride),
            list(conv.windows.iter().map(|window| list([window.padding.low, window.padding.high]))),
            each(|window| window.padding.interior + 1),
            each(|window| window.dilation),
        );
        let window = if conv.windows.is_empty() { String::new() } else { window };
        let precision = format!("#stablehlo<precision {}>", precision(conv.precision));
        let attributes = format!(
            "batch_group_count = 1 : i64, feature_group_count = {} : i64, precision_config = {}",
            conv.groups,
            list([&precision; 2])
        );
        self.product(operands, ty, |operands| {
            format!("convolution({operands}) dim_numbers = {axes}, window = {{{window}}} {{{attributes}}}")
        })
    }

    /// StableHLO's operands have one type, which its result may only widen. Any other product is made wide.
    fn product(&mut self, operands: &[Value], ty: &TensorType, text: impl Fn(String) -> String) -> Value {
        let [left, right] = [0, 1].map(|side| operands[side].ty.dtype);
        let is_direct = left == right && [left, left.accumulator()].contains(&ty.dtype);
        let wide = if [left, right].contains(&DType::F64) { DType::F64 } else { ty.dtype.accumulator() };
        let (taken, given) = if is_direct { (left, ty.dtype) } else { (wide, wide) };
        let (operands, types) =
            (operands.iter().map(|it| self.convert(it, taken)).collect_vec(), [ty.with_dtype(given)]);
        let text = format!("stablehlo.{} : {}", text(names(&operands)), signature(&operands, &types));
        let result = self.assign(&text, &types);
        self.convert(&result[0], ty.dtype)
    }
}

/// What each axis is, given which are the two named ones and then the spatial ones.
fn roles(axes: &[usize], named: [&str; 2]) -> String {
    let roles = named.into_iter().map(str::to_owned).chain((0..).map(|spatial: usize| spatial.to_string()));
    list(axes.iter().zip(roles).sorted().map(|(_, role)| role))
}

fn precision(precision: Precision) -> &'static str {
    match precision {
        Precision::Default => "DEFAULT",
        _ => "HIGHEST",
    }
}
