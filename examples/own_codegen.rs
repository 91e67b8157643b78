//! A framework that keeps Fusewright's kernels, tiles and memory plan, and generates the code itself.
//!
//! It prints each kernel's loop nest as pseudo-code, and then the call with the place of each buffer. A real generator
//! has the same shape. Try `cargo run --example own_codegen`.

use fusewright::schedule::lowered::{Lowered, Node, Step};
use fusewright::target::Launch;
use fusewright::{Error, LoadOptions, Model, Options, load_chip};

const PROGRAM: &str = "fn main(x: f16[4096, 4096]) { weight w: f16[4096, 4096]; return relu(x @ w) @ x; }";

/// Prints the inside of one loop, or the top of a nest.
fn print_scope(launch: &Launch, lowered: &Lowered, scope: usize, depth: usize, lines: &mut Vec<String>) {
    let nest = lowered.nest();
    for &step in &nest.scopes[scope].steps {
        let line = match step {
            Step::Loop(inner) => {
                let (_, axis) = nest.scopes[inner].within.expect("a loop has an axis");
                let keyword = if nest.scopes[inner].spread { "parallel for" } else { "for" };
                format!("{keyword} {axis} in 0..{} step {}:", launch.body.extent(axis), launch.plan.tile(axis))
            }
            Step::Compute { tile, .. } => format!("t{tile} = {}", expression(lowered, tile)),
            Step::Start(tile) => format!("start t{tile}: {}", lowered.facts(tile).dtype),
            Step::Accumulate(tile) => format!("t{tile} += {}", expression(lowered, tile)),
            Step::Finish(tile) => format!("rescale t{tile}"),
            Step::Store(store) => {
                let (access, operands) = (&lowered.stores()[store].access, &nest.writes[store].operands);
                format!("b{}[{}] = {}", access.buffer, access.offset, operand(lowered, operands[operands.len() - 1]))
            }
            Step::Free(_) => continue,
        };
        lines.push("  ".repeat(depth) + &line);
        if let Step::Loop(inner) = step {
            print_scope(launch, lowered, inner, depth + 1, lines);
        }
    }
}

fn expression(lowered: &Lowered, tile: usize) -> String {
    let function = match lowered.node(tile) {
        Node::Load(access) => return format!("b{}[{}]", access.buffer, access.offset),
        Node::Index(_, index) => return index.to_string(),
        Node::Constant(dtype, value) => return value.to_f64(*dtype).to_string(),
        Node::Map(op, _) => op.name(),
        Node::Fold(_) => "fold",
        Node::RunningMax(..) => "running_max",
        Node::Window { .. } => "window",
    };
    let operands: Vec<_> = lowered.nest().tiles[tile].at.operands.iter().map(|&it| operand(lowered, it)).collect();
    format!("{function}({})", operands.join(", "))
}

/// A tile with no buffer is computed where it is read.
fn operand(lowered: &Lowered, tile: usize) -> String {
    if lowered.nest().tiles[tile].held { format!("t{tile}") } else { expression(lowered, tile) }
}

fn generate() -> Result<String, Error> {
    let model = Model::parse("layers.fw", PROGRAM, &LoadOptions::default())?;
    let compiled = model.compile(&load_chip("h100", &[])?, &Options::default())?;
    let run = &compiled.module().run;
    let mut lines = vec![format!("allocate an arena of {} bytes", run.arena_bytes)];
    for step in &run.steps {
        for dispatch in &step.dispatches {
            let (Some(launch), Some(lowered)) = (dispatch.launch(), dispatch.lowered()) else { continue };
            lines.push(format!("kernel {}, a {} with {}:", dispatch.name, dispatch.kind, launch.mapping));
            for top in (0..lowered.nest().scopes.len()).filter(|&it| lowered.nest().scopes[it].within.is_none()) {
                print_scope(launch, &lowered, top, 1, &mut lines);
            }
            lines.push(format!("call {} on {:?}", dispatch.name, [&step.arguments[..], &step.results].concat()));
        }
    }
    Ok(lines.join("\n"))
}

fn main() -> Result<(), Error> {
    println!("{}", generate()?);
    Ok(())
}

#[test]
fn it_sees_the_loops_the_epilogue_and_the_places() -> Result<(), Error> {
    let code = generate()?;
    for expected in ["parallel for i0 in 0..4096", "+= fold(", "max(", "on [Parameter(0), Parameter(1), Arena(0)]"] {
        assert!(code.contains(expected), "no `{expected}` in:\n{code}");
    }
    Ok(())
}
