//! The IR as text, which `docs/ir.md` describes.
//!
//! Parsing what was printed gives an equal graph with the same sources, and printed text holds no control character
//! but the ends of its lines. One grammar serves every op: only `ops.rs` knows them by name.
//!
//! ```
//! let text = "fwir 1
//! %0 = input name=\"x\" : f32[4, 8]
//! %1 = reduce(%0) reducer=sum axes=[1] : f32[4]  @ \"sum.fw:2\"
//! return %1
//! ";
//! let graph = fusewright_lang::ir::parse("sum.fwir", text)?;
//! assert_eq!(fusewright_lang::ir::print(&graph), text);
//! # Ok::<(), fusewright_lang::Diagnostic>(())
//! ```

mod attribute;
mod block;
mod collective;
mod constant;
pub mod limits;
mod ops;
mod syntax;

use fusewright_graph::Graph;
use itertools::Itertools;

pub(crate) use constant::read_element;

use crate::trips::TripCounter;
use crate::{Diagnostic, SourceFile, printable};

/// The version of the format that [`print()`] writes, and the newest that [`parse`] reads.
pub const VERSION: u32 = 1;

/// The text of a graph.
pub fn print(graph: &Graph) -> String {
    print_with_comments(graph, &[])
}

/// The same with comments, which are given in order, each with the number of nodes that come before it.
pub fn print_with_comments(graph: &Graph, comments: &[(usize, String)]) -> String {
    let comments = comments.iter().map(|(place, text)| (*place, format!("// {}", printable(text, usize::MAX))));
    let lines = comments.merge_by(block::lines(graph).enumerate(), |comment, line| comment.0 <= line.0);
    format!("fwir {VERSION}\n{}\n", lines.map(|(_, line)| line).format("\n"))
}

/// The graph that a text spells. Every node's type is inferred afresh, and must be the one written. So is a
/// loop's count of trips, which is dropped where only a run can tell it.
pub fn parse(file_name: &str, text: &str) -> Result<Graph, Diagnostic> {
    block::read(&syntax::parse(SourceFile { name: file_name, text }, &TripCounter::default())?, false)
}
