//! The limits that the manual states, and programs that are long, wide or deep within them.

#[path = "../../benches/scaling/programs.rs"]
mod programs;

use std::collections::HashMap;
use std::fs::File;
use std::sync::Arc;
use std::thread;

use fusewright::graph::{self, DType, Graph, Op, Role, Source, TensorType, TypeError};
use fusewright::tensors::Arguments;
use fusewright::{Backend, LoadOptions, Model, Options, Scenario, load_chip};
use fusewright_lang::{dsl, ir, onnx, stablehlo};

use crate::Sandbox;

/// Half of what a thread has by default, and what the main thread has on Windows.
const SMALL_STACK: usize = 1 << 20;

#[test]
fn the_manual_states_the_limits() {
    let rows = include_str!("../../docs/limits.md").lines().map(|line| line.split(" | ").collect::<Vec<_>>());
    let stated: HashMap<_, _> = rows.filter_map(|cells| Some((*cells.get(1)?, figure(cells.get(2)?)?))).collect();
    for (what, limit) in [
        ("Axes of a tensor", graph::limits::RANK),
        ("Elements of a tensor", graph::limits::ELEMENTS),
        ("Multiply-accumulates or window positions of one op", graph::limits::WORK as usize),
        ("Primitives, with those inside regions", graph::limits::NODES),
        ("Nesting of loops, conditionals and other regions", graph::limits::NESTING),
        ("Devices", graph::limits::DEVICES),
        ("Size of a file of source or rules", dsl::limits::FILE_BYTES),
        ("Files of one program", dsl::limits::FILES),
        ("Bytes of a name, number or string", dsl::limits::TOKEN_BYTES),
        ("Nesting of brackets, operators or lists; `a + b + c` does not nest", dsl::limits::NESTING),
        ("Calls under way at once", dsl::limits::CALL_DEPTH),
        ("Nested expressions and blocks, over all those calls", dsl::limits::TOTAL_NESTING),
        ("Items of a list, with those of its lists", dsl::limits::LIST_ITEMS),
        ("Iterations of one `for`", dsl::limits::ITERATIONS),
        ("Operations, once unrolled", dsl::limits::OPERATIONS),
        ("Steps of compile-time work: about one an expression", dsl::limits::STEPS),
        ("Rules of one file", dsl::limits::RULES),
        ("Steps of compile-time work for one side", dsl::limits::RULE_STEPS),
        ("Tokens, a constant being one", stablehlo::limits::TOKENS),
        ("Nesting of brackets", stablehlo::limits::BRACKETS),
        ("Nesting of calls and regions together", stablehlo::limits::NESTING),
        ("Ops, once calls are inlined", stablehlo::limits::OPERATIONS),
        ("Text of those ops, without constants", stablehlo::limits::INLINED_BYTES),
        ("Elements under the window of a `select_and_scatter`", stablehlo::limits::SELECTION_WINDOW),
        ("Size of a model, without its external data", onnx::limits::FILE_BYTES as usize),
        ("Nodes, once functions are inlined", onnx::limits::NODES),
        ("Nesting of functions and subgraphs together", onnx::limits::NESTING),
        ("Elements computed to find shapes", onnx::limits::FOLDED_ELEMENTS),
        ("Tokens", ir::limits::TOKENS),
        ("Nesting of lists and regions", ir::limits::BRACKETS),
        ("Elements held at once, over all devices", graph::limits::INTERPRETED_ELEMENTS),
        ("Trips, over all loops", graph::limits::INTERPRETED_TRIPS as usize),
        ("Devices that are run", graph::limits::INTERPRETED_DEVICES),
    ] {
        assert_eq!(stated.get(what), Some(&limit), "{what}");
    }
}

#[test]
fn the_largest_llama_may_prefill_a_million_tokens() {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/llama3_8b_prefill.fw");
    let dims = [("layers", 126), ("width", 16384), ("hidden", 53248), ("heads", 128), ("prompt", 1 << 20)];
    let options = dims.into_iter().fold(LoadOptions::default(), |options, (name, n)| options.with_dim(name, n));
    // The scores and their product with the values, in every layer.
    assert!(Model::load(file, &options).unwrap().graph().macs(1) > 126 * 2 * 16384 * (1 << 40));
}

/// A step that followed the graph's depth would overflow, and one that doubled at each level would never end.
#[test]
fn long_and_deep_programs_need_little_stack() {
    let text = |file, parts| (programs::SHAPES.iter().find(|shape| shape.file == file).unwrap().text)(parts);
    let deepest = stablehlo::limits::NESTING - 1;
    let sized = [("element_chain.fw", 4000), ("nested_loops.mlir", deepest), ("nested_branches.mlir", deepest)];
    let work = move || sized.into_iter().for_each(|(file, parts)| take_through_every_stage(file, &text(file, parts)));
    thread::Builder::new().stack_size(SMALL_STACK).spawn(work).unwrap().join().unwrap();
}

#[test]
fn every_shape_of_the_benchmark_compiles() {
    let chip = load_chip("h100", &[]).unwrap();
    for shape in programs::SHAPES {
        let model = Model::parse(shape.file, (shape.text)(shape.parts.min(6)), &LoadOptions::default()).unwrap();
        assert!(model.compile(&chip, &Options::default()).unwrap().report().kernel_count > 0, "{}", shape.file);
    }
}

#[test]
fn a_graph_built_by_hand_is_held_to_the_limits_on_regions() {
    let refusal = |branches| {
        (0..).try_fold(Arc::new(around(Op::Barrier).unwrap()), |inner, level| {
            around(Op::Conditional(vec![inner; branches])).map(Arc::new).map_err(|error| (level, error.to_string()))
        })
    };
    assert_eq!(refusal(1).unwrap_err(), (64, "regions nest deeper than the limit of 64".to_owned()));
    // Shared regions take no memory, but every pass visits each use.
    assert_eq!(refusal(2).unwrap_err(), (18, "the program exceeds the limit of 2000000 operations".to_owned()));
}

#[test]
fn a_model_of_too_many_nodes_is_refused_before_it_is_decoded() {
    let (sandbox, mut model) = (Sandbox::new(), onnx::testing::encode("input x f32[2]\ny = Abs x\noutput y"));
    // Repeating a message's field merges the two. This is the graph again, with one empty node.
    model.extend([0x3a, 2, 0x0a, 0].repeat(onnx::limits::NODES));
    sandbox.write("many.onnx", model);
    assert!(sandbox.run("check many.onnx").stderr.starts_with("error: the model exceeds the limit of 500000 nodes"));
}

#[test]
fn stablehlo_has_more_room_than_other_text() {
    let sandbox = Sandbox::new();
    sandbox.write("weights.mlir", "module @weights {\n".repeat(10_000));
    File::options().write(true).open(sandbox.path("weights.mlir")).unwrap().set_len(3 << 30).unwrap();
    assert!(sandbox.run("check weights.mlir").stderr.contains("it exceeds the limit of 2048 MiB"));
}

fn take_through_every_stage(file: &str, text: &str) {
    let model = Model::parse(file, text, &LoadOptions::default()).unwrap();
    assert!(ir::parse("again.fwir", &ir::print(model.graph())).unwrap() == *model.graph());
    let (chip, options) = (load_chip("h100", &[]).unwrap(), Options::default().for_backend(Backend::Triton));
    let compiled = model.compile(&chip, &options).unwrap();
    let mut arguments = Arguments::default();
    arguments.seed = Some(1);
    let arguments = arguments.bind(&model).unwrap().tensors;
    assert_eq!(compiled.run(&arguments).unwrap().0.len(), model.run(&arguments).unwrap().len());
    assert!(compiled.page(&Scenario::default()).unwrap().contains("Fused graph"));
    for backend in [Backend::Triton, Backend::StableHlo] {
        assert!(compiled.emit(backend).unwrap().text.contains("main("));
    }
}

/// A graph that applies an op to its one parameter, which also chooses a conditional's branch.
fn around(op: Op) -> Result<Graph, TypeError> {
    let mut graph = Graph::default();
    let x = graph.parameter("x", Role::Input, TensorType::scalar(DType::I32), Source::default())?;
    let operands = vec![x; if op == Op::Barrier { 1 } else { 2 }];
    let result = graph.push(op, &operands, Source::default())?;
    graph.output(result);
    Ok(graph)
}

/// The value of a last cell such as `4,096 |`, `4 MiB |` or `2<sup>48</sup> |`.
fn figure(cell: &str) -> Option<usize> {
    let cell = cell.trim_end_matches(" |").replace(',', "");
    match (cell.strip_prefix("2<sup>"), cell.split_once(' ')) {
        (Some(power), _) => Some(1 << power.strip_suffix("</sup>")?.parse::<u32>().ok()?),
        (_, Some((count, "MiB"))) => Some(count.parse::<usize>().ok()? << 20),
        (_, Some((count, "GiB"))) => Some(count.parse::<usize>().ok()? << 30),
        _ => cell.parse().ok(),
    }
}

#[test]
fn a_table_with_an_endless_line_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("wide.csv", format!("target,op,dtype,dims,latency_us\n{}", "1,".repeat(1 << 20)));
    let stderr = sandbox.run("validate wide.csv").stderr;
    assert!(stderr.contains("limit of 1 MiB") && stderr.contains("wide.csv:2"), "{stderr}");
}
