//! Ops on quantised tensors, as the specification defines them: dequantise, compute in floats, and quantise.

use fusewright_graph::{DType, Dims, Id, Op, Tensor, TensorType};
use itertools::{Itertools, izip};

use super::{Lowering, Site, formula};
use crate::diagnostic::ensure;
use crate::dsl::Value;
use crate::stablehlo::importer::{Ids, Importer};
use crate::stablehlo::types;
use crate::{Diagnostic, Result};

/// Lowers an op once its site has floats in place of quantised tensors.
pub fn in_floats<'a>(cx: &mut Importer<'a>, site: &mut Site<'a>, lowering: Lowering) -> Result<Ids> {
    if !site.op.name.starts_with("stablehlo.uniform_") {
        cx.warn_of_placeholder("arithmetic on quantised tensors is costed in the floats that they stand for");
    }
    // Without an arrow, the last type is that of the result and of every operand that has none of its own.
    let written = &site.op.signature.results;
    let operand_types = site.op.signature.operands.as_ref().unwrap_or(written);
    let operand_types = operand_types.iter().chain(written.last().into_iter().cycle());
    let result_types = &written[written.len().saturating_sub(site.results.len())..];

    for (operand, ty) in izip!(&mut site.operands, operand_types) {
        if let Some(scheme) = Scheme::read(ty)? {
            let [scale, zero] = scheme.parameters(cx, *operand)?;
            *operand = formula(cx, "dequantise", &[*operand, scale, zero], &[])?;
        }
    }
    let schemes: Vec<_> = result_types.iter().map(|ty| Scheme::read(ty)).try_collect()?;
    for (ty, scheme) in izip!(&mut site.results, &schemes) {
        ty.dtype = scheme.as_ref().map_or(ty.dtype, |scheme| scheme.expressed);
    }
    let mut results = lowering.apply(cx, site)?;
    for (result, scheme) in izip!(&mut results, &schemes) {
        if let Some(scheme) = scheme {
            let [scale, zero] = scheme.parameters(cx, *result)?;
            let [least, greatest] = scheme.range.map(Value::Float);
            *result =
                formula(cx, "quantise", &[*result, scale, zero], &[least, greatest, Value::DType(scheme.stored)])?;
        }
    }
    Ok(results)
}

/// `i8<-127:127>:f32, 0.5:3`, or with a scale and a zero point for each position of an axis, `i8:f32:1, {0.5, 0.1:2}`.
struct Scheme {
    stored: DType,
    range: [f64; 2],
    expressed: DType,
    axis: Option<usize>,
    scales: Vec<f64>,
    zero_points: Vec<f64>,
}

impl Scheme {
    fn read(ty: &str) -> Result<Option<Self>> {
        let unreadable = || Diagnostic::new(format!("the quantisation of `{ty}` is not supported"));
        types::quantisation(ty).map(|text| Self::parse(text).ok_or_else(unreadable)).transpose()
    }

    fn parse(text: &str) -> Option<Self> {
        let (head, steps) = text.split_once(',')?;
        let fields = head.split([':', '<', '>']).map(str::trim).filter(|field| !field.is_empty()).collect_vec();
        let (stored, range, expressed, axis) = match fields[..] {
            [stored, least, greatest, expressed, ref axis @ ..] => {
                (stored, [least.parse().ok()?, greatest.parse().ok()?], expressed, axis)
            }
            [stored, expressed, ref axis @ ..] => (stored, [f64::NEG_INFINITY, f64::INFINITY], expressed, axis),
            _ => return None,
        };
        let step = |step: &str| -> Option<(f64, f64)> {
            let (scale, zero_point) = step.split_once(':').unwrap_or((step, "0"));
            scale.trim().parse().ok().zip(zero_point.trim().parse().ok())
        };
        let (scales, zero_points) = steps.trim_matches([' ', '{', '}']).split(',').map(step).collect::<Option<_>>()?;
        let axis = axis.first().map(|axis| axis.parse()).transpose().ok()?;
        let (stored, expressed) = (types::element(stored).ok()?, types::element(expressed).ok()?);
        Some(Self { stored, range, expressed, axis, scales, zero_points })
    }

    /// The scale and the zero point of each element of `x`. The zero point's type holds its distance from any element.
    fn parameters(&self, cx: &mut Importer<'_>, x: Id) -> Result<[Id; 2]> {
        ensure!(self.axis.is_some() || self.scales.len() == 1, "several scales need an axis");
        let own: Dims = self.axis.iter().map(|_| self.scales.len()).collect();
        let mut spread = |values: &[f64], dtype| {
            let tensor = Tensor::from_f64(TensorType::new(dtype, &own), values.iter().copied());
            let constant = cx.b.push(Op::Constant(tensor), &[])?;
            cx.b.push(Op::Broadcast { shape: cx.b.shape(x), axes: self.axis.into_iter().collect() }, &[constant])
        };
        let whole = if self.stored.bits() < 32 { DType::I32 } else { DType::I64 };
        Ok([spread(&self.scales, self.expressed)?, spread(&self.zero_points, whole)?])
    }
}
