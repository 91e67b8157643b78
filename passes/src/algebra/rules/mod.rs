//! The rules that tidy an island. Each matches an op on another, and adds an equal value only if it can prove its guard.
//!
//! Rules do not judge profit: extraction does.

mod broadcasts;
mod converts;
mod reshapes;
mod scales;
mod transposes;

pub(super) use converts::is_computed_in;
pub(super) use transposes::{inverse, pick};

use super::egraph::{Class, EGraph, Node};

/// How many ops a rule looks through. It also ends a walk around a cycle of the e-graph.
const REACH: usize = 6;

pub(super) const RULES: &[Rule] = &[
    Rule::exact("merge-transposes", transposes::merge),
    Rule::exact("sink-transpose", transposes::sink),
    Rule::exact("transpose-into-operand", transposes::into_operand),
    Rule::exact("transpose-into-result", transposes::into_result),
    Rule::exact("merge-reshapes", reshapes::merge),
    Rule::exact("sink-reshape", reshapes::sink),
    Rule::exact("rearrange-broadcast", broadcasts::rearrange),
    Rule::exact("broadcast-after-dot", broadcasts::after_dot),
    Rule::exact("skip-exact-convert", converts::skip_exact),
    Rule::relaxed("round-once", converts::round_once),
    Rule::relaxed("fold-output-scale", scales::fold_output),
    Rule::relaxed("fold-input-scale", scales::fold_input),
    Rule::relaxed("merge-shifts", scales::merge_shifts),
];

#[derive(Clone, Copy)]
pub(super) struct Rule {
    pub name: &'static str,
    /// Whether it keeps every rounding.
    pub exact: bool,
    pub rewrite: Rewrite,
}

/// Adds a value that equals the outer op, and returns it.
type Rewrite = fn(&mut EGraph, &Match) -> Option<Class>;

/// An op, and one way to compute its operand at `side`. Beside added rules, that may be an op with no operand.
pub(super) struct Match<'a> {
    pub outer: &'a Node,
    pub side: usize,
    pub inner: &'a Node,
}

impl Rule {
    const fn exact(name: &'static str, rewrite: Rewrite) -> Self {
        Self { name, exact: true, rewrite }
    }

    const fn relaxed(name: &'static str, rewrite: Rewrite) -> Self {
        Self { name, exact: false, rewrite }
    }
}
