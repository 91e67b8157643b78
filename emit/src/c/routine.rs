//! The ops that have no body: sorts, cumulative ops, and reductions with their own combiner.
//!
//! Each is printed as a kernel of one nest, whose buffers are the op's operands and then its results.

use fusewright_graph::{DType, Graph, Id, Op, Padding, Reducer, ScalarOp, TensorType, Window};
use itertools::Itertools;

use super::kernel::{Kernel, Nest, Operand};
use super::library::{Argument, Form, Library};
use super::region::inline;

/// About how many elements make a task worth a dispatch.
const TASK_WORK: usize = 4096;

/// Statements that do one of several independent pieces of work, whose number is the variable `line`.
struct Lines {
    statements: Vec<String>,
    count: usize,
    /// The elements that each visits.
    work: usize,
    scratch_bytes: usize,
}

/// The kernel for a node, or why there is none.
pub(super) fn routine(graph: &Graph, id: Id, library: &mut Library) -> Result<Kernel, String> {
    let node = &graph[id];
    let types = node.operands.iter().map(|&operand| &graph[operand].ty).collect_vec();
    let lines = match &node.op {
        Op::Cumulative { reducer, axis } => cumulative(types[0], *reducer, *axis, library),
        Op::Sort { axis, before } => sort(&types, *axis, before, library)?,
        Op::ReduceWith { windows, combine } => reduce_with(&types, &node.ty, windows, combine, library)?,
        Op::Collective(_) => return Err("the C runs on one device; emit StableHLO for several".to_owned()),
        _ => return Err("no kernel could be made of it".to_owned()),
    };
    let (count, each) = (lines.count, TASK_WORK.div_ceil(lines.work.max(1)));
    let opening = format!("for (int64_t line = first * {each}; line < end * {each} && line < {count}; line++) {{");
    Ok(Kernel {
        nests: vec![Nest {
            body: indented([vec![opening], lines.statements, vec!["}".to_owned()]].concat()),
            tasks: count.div_ceil(each) as u64,
        }],
        operands: (0..types.len() + graph.result_types(id).len()).map(Operand::Buffer).collect(),
        scratch_bytes: lines.scratch_bytes,
    })
}

/// Runs along the axis, with the axes after it across the lanes. A float's total is kept in the next wider register.
fn cumulative(ty: &TensorType, reducer: Reducer, axis: usize, library: &mut Library) -> Lines {
    let (dtype, extent, row) = (ty.dtype, ty.shape[axis], ty.shape[axis + 1..].iter().product::<usize>());
    let wide = match reducer {
        Reducer::Sum | Reducer::Product if dtype == DType::F32 => DType::F64,
        _ => reducer.accumulator(dtype),
    };
    let (form, lanes) = if row > 1 { (Form::Vector, library.lanes()) } else { (Form::Scalar, 1) };
    let strips = row.div_ceil(lanes).max(1);
    let (load, store) = match form {
        Form::Scalar => {
            (library.load(dtype, form, "buffers[0]", "at"), library.store(dtype, form, "buffers[1]", "at", "x"))
        }
        Form::Vector => {
            let high = format!("{row} - column");
            (
                library.load_lanes(dtype, "buffers[0]", "at", "0", &high),
                library.store_lanes(dtype, "buffers[1]", "at", "x", &high),
            )
        }
    };
    let mut map = |op, dtype, arguments: &[&str]| {
        library.map(op, dtype, form, &arguments.iter().map(|text| Argument::variable(text)).collect_vec())
    };
    let (narrow_name, wide_name) = (Library::type_name(dtype, form), Library::type_name(wide, form));
    let statements = vec![
        format!("int64_t column = line % {strips} * {lanes}, at = line / {strips} * {} + column;", extent * row),
        format!("{wide_name} total = {{0}};"),
        format!("for (int64_t i = 0; i < {extent}; i++, at += {row}) {{"),
        format!("{narrow_name} x = {load};"),
        format!("{wide_name} term = {};", map(ScalarOp::Convert(wide), dtype, &["x"])),
        format!("total = i ? {} : term;", map(ScalarOp::Binary(reducer.binary()), wide, &["total", "term"])),
        format!("x = {};", map(ScalarOp::Convert(dtype), wide, &["total"])),
        format!("{store};"),
        "}".to_owned(),
    ];
    Lines { statements, count: ty.elements() / (extent * row).max(1) * strips, work: extent, scratch_bytes: 0 }
}

/// The interpreter's merge sort, on offsets. It stays in bounds, and gives the same order, under any comparator.
fn sort(types: &[&TensorType], axis: usize, before: &Graph, library: &mut Library) -> Result<Lines, String> {
    let (extent, stride) = (types[0].shape[axis], types[0].shape[axis + 1..].iter().product::<usize>().max(1));
    let mut statements = vec![
        format!("int64_t start = line / {stride} * {} + line % {stride};", stride * extent),
        format!("int64_t *from = (int64_t *)scratch, *to = from + {extent};"),
        format!("for (int64_t i = 0; i < {extent}; i++) from[i] = start + i * {stride};"),
        format!("for (int64_t width = 1; width < {extent}; width *= 2) {{"),
        format!("for (int64_t out = 0; out < {extent};) {{"),
        format!("int64_t left = out, middle = left + width < {extent} ? left + width : {extent}, right = middle;"),
        format!("int64_t stop = middle + width < {extent} ? middle + width : {extent};"),
        "while (left < middle && right < stop) {".to_owned(),
    ];
    let mut entries = Vec::new();
    for ((operand, ty), side) in types.iter().enumerate().cartesian_product(["right", "left"]) {
        let entry = library.load(ty.dtype, Form::Scalar, &format!("buffers[{operand}]"), &format!("from[{side}]"));
        statements.push(format!("{} {side}{operand} = {entry};", Library::type_name(ty.dtype, Form::Scalar)));
        entries.push(format!("{side}{operand}"));
    }
    let overtakes = inline(before, &entries, library, &mut statements)?.remove(0);
    statements.extend([
        format!("to[out++] = from[{overtakes} ? right : left];"),
        format!("right += {overtakes} & 1, left += ~{overtakes} & 1;"),
    ]);
    let closing = [
        "}",
        "while (left < middle) to[out++] = from[left++];",
        "while (right < stop) to[out++] = from[right++];",
        "}",
        "int64_t *merged = to;",
        "to = from, from = merged;",
        "}",
    ];
    statements.extend(closing.map(str::to_owned));
    for (operand, ty) in types.iter().enumerate() {
        let entry = library.load(ty.dtype, Form::Scalar, &format!("buffers[{operand}]"), "from[i]");
        let (result, at) = (format!("buffers[{}]", types.len() + operand), format!("start + i * {stride}"));
        let store = library.store(ty.dtype, Form::Scalar, &result, &at, &entry);
        statements.push(format!("for (int64_t i = 0; i < {extent}; i++) {store};"));
    }
    let work = extent.saturating_mul(extent.max(2).ilog2() as usize);
    Ok(Lines { statements, count: types[0].elements() / extent.max(1), work, scratch_bytes: 16 * extent })
}

/// One position of the window at a time, with its taps in row-major order.
fn reduce_with(
    types: &[&TensorType],
    result: &TensorType,
    windows: &[Window],
    combine: &Graph,
    library: &mut Library,
) -> Result<Lines, String> {
    let (tensors, shape) = (&types[..types.len() / 2], &types[0].shape);
    let (mut statements, mut source, mut inside) = (Vec::new(), "0".to_owned(), Vec::new());
    for (operand, ty) in tensors.iter().enumerate() {
        let fill = library.load(ty.dtype, Form::Scalar, &format!("buffers[{}]", tensors.len() + operand), "0");
        let name = Library::type_name(ty.dtype, Form::Scalar);
        statements.push(format!("{name} fill{operand} = {fill}, total{operand} = fill{operand};"));
    }
    for (axis, &Window { size, stride, dilation, padding }) in windows.iter().enumerate() {
        let inner = result.shape[axis + 1..].iter().product::<usize>().max(1);
        let (position, spacing) = (format!("line / {inner} % {}", result.shape[axis].max(1)), padding.interior + 1);
        statements.push(format!("for (int64_t tap{axis} = 0; tap{axis} < {size}; tap{axis}++) {{"));
        statements
            .push(format!("int64_t at{axis} = {position} * {stride} + tap{axis} * {dilation} + {};", -padding.low));
        source = format!("({source}) * {} + at{axis} / {spacing}", shape[axis]);
        if padding != Padding::default() {
            inside
                .push(format!("at{axis} >= 0 && at{axis} % {spacing} == 0 && at{axis} / {spacing} < {}", shape[axis]));
        }
    }
    for (operand, ty) in tensors.iter().enumerate() {
        let mut element = library.load(ty.dtype, Form::Scalar, &format!("buffers[{operand}]"), &source);
        if !inside.is_empty() {
            element = format!("{} ? {element} : fill{operand}", inside.join(" && "));
        }
        statements.push(format!("{} x{operand} = {element};", Library::type_name(ty.dtype, Form::Scalar)));
    }
    let arguments = ["total", "x"].iter().cartesian_product(0..tensors.len()).map(|(name, at)| format!("{name}{at}"));
    let totals = inline(combine, &arguments.collect_vec(), library, &mut statements)?;
    statements.extend(totals.iter().enumerate().map(|(operand, total)| format!("total{operand} = {total};")));
    statements.extend(windows.iter().map(|_| "}".to_owned()));
    for (operand, ty) in tensors.iter().enumerate() {
        let (pointer, total) = (format!("buffers[{}]", types.len() + operand), format!("total{operand}"));
        statements.push(library.store(ty.dtype, Form::Scalar, &pointer, "line", &total) + ";");
    }
    let work = windows.iter().map(|window| window.size).fold(1, usize::saturating_mul);
    Ok(Lines { statements, count: result.elements(), work, scratch_bytes: 0 })
}

fn indented(statements: Vec<String>) -> String {
    let mut depth = 1;
    let line = |statement: String| {
        depth -= usize::from(statement.starts_with('}'));
        let line = "    ".repeat(depth) + &statement;
        depth += usize::from(statement.ends_with('{'));
        line
    };
    statements.into_iter().map(line).join("\n")
}
