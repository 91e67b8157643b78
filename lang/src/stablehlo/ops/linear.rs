//! Factorising and solving, as loops that find one row or column on each trip.

use fusewright_graph::{Dims, Id};

use super::Lowering::One;
use super::control::repeat;
use super::{Site, Table, formula, formulas};
use crate::Result;
use crate::diagnostic::ensure;
use crate::dsl::Value;
use crate::stablehlo::importer::Importer;

pub const OPS: Table = &[("stablehlo.cholesky", One(cholesky)), ("stablehlo.triangular_solve", One(triangular_solve))];

fn cholesky(cx: &mut Importer<'_>, site: &Site<'_>) -> Result<Id> {
    let ([a], is_upper) = (site.operands()?, !site.attribute(&["lower"]).flag()?);
    let size = square_size(cx, site, a)?;
    let a = transposed_if(cx, a, is_upper)?;
    let zeros = formula(cx, "zeros_like", &[a], &[])?;
    let step = |cx: &mut Importer<'_>, column, values: &[Id]| {
        formulas(cx, "cholesky_column", &[values[0], values[1], column], &[])
    };
    let lower = if size == 0 { a } else { repeat(cx, size, &[zeros, a], step)?[0] };
    transposed_if(cx, lower, is_upper)
}

/// Transposing and reversing turn every case into `a x = b` for a lower triangle.
fn triangular_solve(cx: &mut Importer<'_>, site: &Site<'_>) -> Result<Id> {
    let [a, b] = site.operands()?;
    let (size, rank) = (square_size(cx, site, a)?, cx.b.rank(a));
    ensure!(cx.b.rank(b) == rank, "cannot solve {} for {}", cx.b.ty(a), cx.b.ty(b));
    let flag = |name| site.attribute(&[name]).flag();
    let (is_left, is_lower, is_unit) = (flag("left_side")?, flag("lower")?, flag("unit_diagonal")?);
    let cases = [("NO_TRANSPOSE", false), ("TRANSPOSE", true), ("ADJOINT", true)];
    let transposes = site.attribute(&["transpose_a"]).case(&cases)? == is_left;
    let (a, b) = (transposed_if(cx, a, transposes)?, transposed_if(cx, b, !is_left)?);
    ensure!(cx.b.shape(a)[..rank - 1] == cx.b.shape(b)[..rank - 1], "cannot solve {} for {}", cx.b.ty(a), cx.b.ty(b));
    let (both, rows): (&[usize], &[usize]) =
        if is_lower == transposes { (&[rank - 2, rank - 1], &[rank - 2]) } else { (&[], &[]) };
    let (a, b) = (cx.b.reverse(a, both)?, cx.b.reverse(b, rows)?);
    let step = |cx: &mut Importer<'_>, row, values: &[Id]| {
        formulas(cx, "solve_row", &[values[0], values[1], row], &[Value::Bool(is_unit)])
    };
    let x = if size == 0 { b } else { repeat(cx, size, &[b, a], step)?[0] };
    let x = cx.b.reverse(x, rows)?;
    transposed_if(cx, x, !is_left)
}

fn square_size(cx: &mut Importer<'_>, site: &Site<'_>, a: Id) -> Result<usize> {
    cx.warn_of_placeholder(&format!(
        "`{}` is costed a row at a time, which is slower than a library's blocks",
        site.op.name
    ));
    let ty = cx.b.ty(a);
    let is_square = matches!(ty.shape[..], [.., rows, columns] if rows == columns);
    ensure!(is_square && ty.dtype.is_float(), "`{}` needs square matrices of floats, not {ty}", site.op.name);
    Ok(ty.shape[ty.rank() - 1])
}

fn transposed_if(cx: &mut Importer<'_>, x: Id, transposes: bool) -> Result<Id> {
    let rank = cx.b.rank(x);
    if transposes { cx.b.transpose(x, &(0..rank - 2).chain([rank - 1, rank - 2]).collect::<Dims>()) } else { Ok(x) }
}
