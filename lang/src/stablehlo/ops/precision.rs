//! The types in which a product multiplies and sums: its operands' own, or those that its `algorithm` names.

use fusewright_graph::{DType, Id, Op, Precision};
use itertools::{Itertools, iproduct};

use super::{Site, formula, formulas, integer};
use crate::Result;
use crate::diagnostic::{bail, ensure};
use crate::dsl::Value;
use crate::stablehlo::importer::Importer;
use crate::stablehlo::types;

/// Multiplies two operands by the op that `product` makes for a result's type and a precision.
pub fn multiply(
    cx: &mut Importer<'_>,
    site: &Site<'_>,
    mut operands: [Id; 2],
    product: impl Fn(DType, Precision) -> Op,
) -> Result<Id> {
    let (result, precision) = (site.result()?.dtype, precision(cx, site)?);
    if let Some(algorithm) = Algorithm::read(site)? {
        let total = algorithm.multiply(cx, operands, product)?;
        return cx.b.convert(total, result);
    }
    // The IR multiplies floats into a float or integers into an integer, so other operands are converted first.
    let dtype = if result == DType::Bool { DType::I32 } else { result };
    for operand in &mut operands {
        let own = cx.b.dtype(*operand);
        if own == DType::Bool || own.is_float() != dtype.is_float() {
            *operand = cx.b.convert(*operand, dtype)?;
        }
    }
    let total = cx.b.push(product(dtype, precision), &operands)?;
    cx.b.convert(total, result)
}

/// The highest precision that an operand asks for. What `HIGH` means is up to each chip, so it is given every bit.
pub fn precision(cx: &mut Importer<'_>, site: &Site<'_>) -> Result<Precision> {
    let asked = site.attribute(&["precision", "precision_config"]).list()?;
    let levels: Vec<_> =
        asked.iter().map(|it| it.case(&[("DEFAULT", 0), ("HIGH", 1), ("HIGHEST", 2)])).try_collect()?;
    let level = levels.into_iter().max().unwrap_or(0);
    if level == 1 {
        cx.warn("a product of `HIGH` precision is costed as one of the highest precision");
    }
    Ok(if level == 0 { Precision::Default } else { Precision::Highest })
}

/// Each operand is the sum of some components of a narrow format, and the result sums products of those.
struct Algorithm {
    formats: [Format; 2],
    accumulator: DType,
    components: usize,
    /// How many pairs of components are multiplied, the weightiest first.
    products: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Plain(DType),
    /// 10 bits of mantissa. A GPU's matrix unit rounds `f32` so at the default precision, for free, so no op does.
    Tf32,
}

impl Algorithm {
    fn read(site: &Site<'_>) -> Result<Option<Self>> {
        if !site.attribute(&["lhs_precision_type"]).is_present() {
            return Ok(None);
        }
        let format = |name| match site.attribute(&[name]).word()? {
            "tf32" => Ok(Format::Tf32),
            other => types::element(other).map(Format::Plain),
        };
        let formats = [format("lhs_precision_type")?, format("rhs_precision_type")?];
        let accumulator = types::element(site.attribute(&["accumulation_type"]).word()?)?;
        let products = site.attribute(&["num_primitive_operations"]).index_or(1)?;
        let is_split = matches!(formats, [Format::Tf32, Format::Tf32] | [BF16, BF16]) && accumulator == DType::F32;
        let components = match products {
            1 => 1,
            3 | 4 if is_split => 2,
            6 | 9 if is_split => 3,
            _ => bail!(
                "an `algorithm` of {products} products in these types is not supported";
                help: "choose one product, or 3, 4, 6 or 9 of bf16 or tf32 that sum in f32"
            ),
        };
        // XLA writes 1 here whatever the algorithm, and the specification the true number.
        for name in ["lhs_component_count", "rhs_component_count"] {
            let count = site.attribute(&[name]).index_or(1)?;
            ensure!(count == 1 || count == components, "`{name}` must be 1 or {components} in this `algorithm`");
        }
        Ok(Some(Self { formats, accumulator, components, products }))
    }

    fn multiply(&self, cx: &mut Importer<'_>, [a, b]: [Id; 2], product: impl Fn(DType, Precision) -> Op) -> Result<Id> {
        let (left, right) = (self.split(cx, a, self.formats[0])?, self.split(cx, b, self.formats[1])?);
        let is_full = self.formats.iter().any(|it| matches!(it, Format::Plain(DType::F32 | DType::F64)));
        let op = product(self.accumulator, if is_full { Precision::Highest } else { Precision::Default });
        let pairs = iproduct!(0..self.components, 0..self.components).sorted_by_key(|(i, j)| i + j).take(self.products);
        let terms: Vec<_> = pairs.map(|(i, j)| cx.b.push(op.clone(), &[left[i], right[j]])).try_collect()?;
        formula(cx, "sum_of_passes", &terms, &[])
    }

    /// An operand's components, the greatest first.
    fn split(&self, cx: &mut Importer<'_>, x: Id, format: Format) -> Result<Vec<Id>> {
        let (dtype, mantissa) = match format {
            Format::Plain(dtype) if self.components == 1 => return Ok(vec![cx.b.convert(x, dtype)?]),
            Format::Plain(dtype) => (dtype, 7),
            Format::Tf32 => (DType::F32, 10),
        };
        Ok(formulas(cx, "components", &[x], &[integer(self.components), Value::DType(dtype), integer(mantissa)])?
            .to_vec())
    }
}

const BF16: Format = Format::Plain(DType::BF16);
