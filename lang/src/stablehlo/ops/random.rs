//! Random numbers, from the generators that XLA has on CPUs and GPUs.

use fusewright_graph::{DType, Id, TensorType};

use super::Lowering::{Many, One};
use super::{Site, Table, formula, formulas, integer};
use crate::Result;
use crate::diagnostic::{bail, ensure};
use crate::dsl::Value;
use crate::stablehlo::importer::{Ids, Importer};

pub const OPS: Table = &[("stablehlo.rng", One(rng)), ("stablehlo.rng_bit_generator", Many(bit_generator))];

fn rng(cx: &mut Importer<'_>, site: &Site<'_>) -> Result<Id> {
    cx.warn("`rng` has no state here, so it draws the same numbers on every run and every trip of a loop");
    let [a, b, _] = site.operands()?;
    let distributions = [("UNIFORM", "random_uniform"), ("NORMAL", "random_normal")];
    let name = site.attribute(&["distribution", "rng_distribution"]).case(&distributions)?;
    let seed = cx.module.offset(site.op.text) + cx.b.graph.len();
    formula(cx, name, &[a, b], &[integer(seed), shape(site.result()?)?])
}

fn bit_generator(cx: &mut Importer<'_>, site: &Site<'_>) -> Result<Ids> {
    let [_, ty] = &site.results[..] else { bail!("`rng_bit_generator` gives a state and the bits") };
    let [state] = site.operands()?;
    let held = cx.b.ty(state);
    ensure!(
        held.dtype == DType::U64 && matches!(held.shape[..], [length] if length >= 2),
        "the state must be two or more u64, not {held}"
    );
    let generators = [("DEFAULT", "philox_bits"), ("PHILOX", "philox_bits"), ("THREE_FRY", "threefry_bits")];
    let generator = site.attribute(&["algorithm", "rng_algorithm"]).case(&generators)?;
    formulas(cx, generator, &[state], &[shape(ty)?, Value::DType(ty.dtype)])
}

fn shape(ty: &TensorType) -> Result<Value> {
    Value::list(ty.shape.iter().copied().map(integer).collect())
}
