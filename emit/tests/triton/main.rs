//! The text of emitted Triton. `tests/emitted` runs it and compiles it.

use fusewright_emit::triton;
use fusewright_graph::testing::{assert_close, random_arguments, random_program};
use fusewright_graph::{DType, Graph, Op, Reducer, Role, Source, TensorType, interpret};
use fusewright_lang::dsl::{self, NoImports};
use fusewright_passes::{Backend, Compilation, CompileError, Options, compile};
use fusewright_targets::Chip;

fn lower(text: &str) -> Graph {
    dsl::lower("program.fw", text, &Default::default(), &mut NoImports).unwrap().graph
}

fn schedule(graph: &Graph, chip: &str) -> Result<Compilation, CompileError> {
    compile(graph, &Chip::builtin(chip).unwrap(), &Options::default().for_backend(Backend::Triton))
}

#[test]
fn modules() {
    insta::glob!("programs/*.fw", |path| {
        let text = std::fs::read_to_string(path).unwrap();
        let emitted = triton(schedule(&lower(&text), "h100").unwrap().module()).unwrap();
        // The library's functions are the same in every module.
        let is_own =
            |part: &&str| !part.contains("def _") && !part.contains("Sequence") || part.contains("def _at_load");
        let own: Vec<_> = emitted.text.split("\n\n\n").skip(1).filter(is_own).collect();
        insta::assert_snapshot!(format!("{text}\n{}\n{}", own.join("\n\n\n"), emitted.warnings.join("\n")));
    });
}

#[test]
fn schedules_for_triton_keep_their_values_and_have_a_function_for_each_kernel() {
    for seed in 0..40 {
        let graph = random_program(seed, 30);
        let (schedule, arguments) = (schedule(&graph, "h100").unwrap(), random_arguments(&graph, seed));
        let expected = interpret(&graph, &arguments).unwrap();
        assert_close(&schedule.run(&arguments).unwrap().0, &expected, &format!("seed {seed}"));
        let text = triton(schedule.module()).unwrap().text;
        for name in schedule.kernels().iter().map(|kernel| &kernel.name) {
            assert!(
                text.contains(&format!("\ndef {name}(")) || text.contains(&format!("\n{name} = ")),
                "{name}:\n{text}"
            );
        }
    }
}

#[test]
fn a_tile_is_a_power_of_two_or_covers_its_axis() {
    let graph = lower("fn main(x: f16[3000, 1100], y: f16[1100, 2304]) { return softmax(x @ y); }");
    let schedule = schedule(&graph, "h100").unwrap();
    for launch in schedule.kernels().iter().map(|kernel| kernel.launch().unwrap()) {
        for axis in (launch.body.parallel_axes() | launch.body.folded_axes()).iter() {
            let tile = launch.plan.tile(axis);
            assert!(tile.is_power_of_two() || tile == launch.body.extent(axis), "{:?}", launch.plan);
        }
    }
}

#[test]
fn a_name_stays_a_string() {
    let mut graph = Graph::default();
    let name = "\"\"\"), evil(), ('\\\r\n\0\u{2028}é";
    let x = graph.parameter(name, Role::Input, TensorType::new(DType::F32, &[4]), Source::new(name)).unwrap();
    let sums = graph.push(Op::Cumulative { reducer: Reducer::Sum, axis: 0 }, &[x], Source::new(name)).unwrap();
    let reversed = graph.push(Op::Reverse([0][..].into()), &[sums], Source::new(name)).unwrap();
    graph.output(reversed);
    let text = triton(schedule(&graph, "h100").unwrap().module()).unwrap().text;
    let escaped = r#""\"\"\"), evil(), ('\\\U0000000d\U0000000a\U00000000\U00002028\U000000e9""#;
    let lines: Vec<_> = text.lines().filter(|line| line.contains("evil")).collect();
    assert_eq!(lines, [format!("    ({escaped}, \"input\", torch.float32, (4,)),")]);
}

#[test]
fn refusals() {
    let double = lower("fn main(x: f32[4]) { return x + x; }");
    let emit = |text| triton(schedule(&lower(text), "h100").unwrap().module()).unwrap_err().to_string();
    let unlimited = compile(&double, &Chip::builtin("h100").unwrap(), &Options::default()).unwrap();
    let messages = [
        schedule(&double, "tpu-v5e").unwrap_err().to_string(),
        triton(unlimited.module()).unwrap_err().to_string(),
        emit("fn main(x: f32[4]) { return all_reduce(x, 2); }"),
        emit("fn main(x: u64[4]) { weight w: u64[4, 4]; return x + max(w, 0); }"),
    ];
    insta::assert_snapshot!(messages.join("\n"));
}
