//! Looks over the ops that a program reaches before any is lowered, so that one error lists all that are unknown,
//! and a program that is too large once inlined is refused at once.

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::module::{Function, Module};
use super::sharding::is_sharded;
use super::syntax::{Operation, value_name};
use super::{limits, ops};
use crate::diagnostic::{bail, ensure};
use crate::{Diagnostic, Result};

/// Checks these operations of the entry function, and says whether any that they reach is sharded.
///
/// If they pass, inlining them ends, within the [`limits`].
pub fn survey<'a>(module: &'a Module<'a>, operations: &[&'a Operation<'a>], opaque: bool) -> Result<bool> {
    let mut survey = Survey { module, sizes: FxHashMap::default(), unknown: IndexMap::new(), is_sharded: false };
    let (mut total, mut first_unknown) = (Size::default(), None);
    for (position, op) in operations.iter().enumerate() {
        total.add(survey.operation(op, 1)?).map_err(|error| module.locate(error, op.name))?;
        first_unknown = first_unknown.or((!survey.unknown.is_empty()).then_some(position));
    }
    match first_unknown {
        Some(position) if !opaque => Err(survey.refusal(&operations[..position], operations[position])),
        _ => Ok(survey.is_sharded),
    }
}

struct Survey<'a> {
    module: &'a Module<'a>,
    /// The size of each function seen, which one that is under way has not got yet.
    sizes: FxHashMap<&'a str, Option<Size>>,
    /// The ops of each unknown kind.
    unknown: IndexMap<String, Vec<&'a Operation<'a>>>,
    is_sharded: bool,
}

/// What some operations come to once inlined.
#[derive(Clone, Copy, Default)]
struct Size {
    operations: usize,
    bytes: usize,
    depth: usize,
}

impl<'a> Survey<'a> {
    fn operation(&mut self, op: &'a Operation<'a>, depth: usize) -> Result<Size> {
        self.measure(op, depth).map_err(|error| self.module.locate(error, op.name))
    }

    fn measure(&mut self, op: &'a Operation<'a>, depth: usize) -> Result<Size> {
        check_depth(depth)?;
        self.is_sharded |= is_sharded(op)?;
        let mut size = Size { operations: 1, bytes: if is_constant(op) { 0 } else { op.text.len() }, depth: 0 };
        if !op.is_return() && ops::find(op).is_none() {
            self.unknown.entry(ops::title(op)).or_default().push(op);
            return Ok(size);
        }
        for inner in op.regions().flat_map(|region| &region.operations) {
            size.add(self.operation(inner, depth + 1)?)?;
        }
        if ops::is_call(op) {
            size.add(self.function(self.module.callee(op)?, depth + 1)?)?;
        }
        check_depth(depth + size.depth)?;
        Ok(Size { depth: size.depth + 1, ..size })
    }

    fn function(&mut self, function: &'a Function<'a>, depth: usize) -> Result<Size> {
        match self.sizes.get(function.name) {
            Some(Some(size)) => return Ok(*size),
            Some(None) => bail!("`@{}` calls itself", function.name; help: "calls are inlined, so write a loop"),
            None => self.sizes.insert(function.name, None),
        };
        self.is_sharded |= is_sharded(function.operation)?;
        let mut size = Size::default();
        for op in &function.body.operations {
            size.add(self.operation(op, depth)?)?;
        }
        self.sizes.insert(function.name, Some(size));
        Ok(size)
    }

    /// `first` is the first operation of the entry function that reaches an unknown op, and `before` precede it.
    fn refusal(&self, before: &[&Operation<'a>], first: &Operation<'a>) -> Diagnostic {
        let kinds = self.unknown.iter().map(|(title, ops)| format!("`{title}` ({})", self.lines(ops))).collect_vec();
        let mut rows = kinds.chunks(KINDS_IN_A_ROW).map(|row| row.join(", "));
        let subject = if kinds.len() == 1 { "an op is".to_owned() } else { format!("{} ops are", kinds.len()) };
        let mut error = Diagnostic::new(format!("{subject} not supported: {}", rows.next().unwrap_or_default()));
        for ops in self.unknown.values().take(KINDS_IN_A_ROW) {
            error = self.module.label(error, ops[0].name, "");
        }
        error.notes.extend(rows.map(|row| format!("also {row}")));
        let computing = before.iter().filter(|op| !is_constant(op));
        let computed: FxHashSet<_> = computing.flat_map(|op| &op.results).map(|result| result.name).collect();
        let cut = first.operands().into_iter().filter(|name| computed.contains(value_name(name).0)).unique().join(",");
        let opaque = "add `--opaque` to cost each by the bytes that it reads and writes";
        error.help(if cut.is_empty() { opaque.into() } else { format!("{opaque}, or `--outputs {cut}` to stop short") })
    }

    fn lines(&self, ops: &[&Operation<'a>]) -> String {
        let lines = ops.iter().take(LINES_SHOWN).map(|op| self.module.line(op.text)).join(", ");
        match ops.len() {
            1 => format!("line {lines}"),
            count if count <= LINES_SHOWN => format!("lines {lines}"),
            count => format!("lines {lines} and {} more", count - LINES_SHOWN),
        }
    }
}

const LINES_SHOWN: usize = 3;

/// As many as fit in one line of a message.
const KINDS_IN_A_ROW: usize = 3;

impl Size {
    fn add(&mut self, other: Self) -> Result<()> {
        self.operations += other.operations;
        self.bytes += other.bytes;
        self.depth = self.depth.max(other.depth);
        let (operations, bytes) = (limits::OPERATIONS, limits::INLINED_BYTES);
        ensure!(self.operations <= operations, "the inlined program exceeds the limit of {operations} operations");
        ensure!(self.bytes <= bytes, "the inlined program exceeds the limit of {} MiB", bytes >> 20);
        Ok(())
    }
}

fn check_depth(depth: usize) -> Result<()> {
    ensure!(depth <= limits::NESTING, "calls and regions nest deeper than the limit of {}", limits::NESTING);
    Ok(())
}

fn is_constant(op: &Operation<'_>) -> bool {
    op.name.ends_with(".constant")
}
