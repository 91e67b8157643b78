//! Emitted StableHLO, read back by our own importer. `tests/emitted` has XLA run it.

use fusewright_emit::stablehlo;
use fusewright_graph::testing::{assert_close, random_arguments, random_program};
use fusewright_graph::{DType, Graph, Op, Opaque, Role, Scalar, Source, Tensor, TensorType, interpret};
use fusewright_lang::dsl::{self, NoImports};
use fusewright_passes::{Compilation, Options, compile};
use fusewright_targets::Chip;

fn schedule(graph: &Graph, chip: &str) -> Compilation {
    compile(graph, &Chip::builtin(chip).unwrap(), &Options::default()).unwrap()
}

fn read_back(graph: &Graph, chip: &str) -> Graph {
    let schedule = schedule(graph, chip);
    let text = stablehlo(schedule.module()).unwrap().text;
    for kernel in schedule.kernels() {
        assert!(text.contains(&format!("call @{}(", kernel.name)), "nothing calls {}:\n{text}", kernel.name);
    }
    let program = fusewright_lang::stablehlo::lower("emitted.mlir", &text, &Default::default());
    program.unwrap_or_else(|error| panic!("{}\n{text}", error.render(false))).graph
}

#[test]
fn modules() {
    insta::glob!("programs/*.fw", |path| {
        let text = std::fs::read_to_string(path).unwrap();
        let graph = dsl::lower("program.fw", &text, &Default::default(), &mut NoImports).unwrap().graph;
        let emitted = stablehlo(schedule(&graph, "h100").module()).unwrap();
        insta::assert_snapshot!(format!("{text}\n{}\n{}", emitted.text, emitted.warnings.join("\n")));
    });
}

#[test]
fn random_programs_keep_their_values() {
    for (seed, chip) in (0..90).zip(["h100", "tpu-v5e", "edge-npu"].into_iter().cycle()) {
        let graph = random_program(seed, 30);
        let arguments = random_arguments(&graph, seed);
        let [got, expected] = [&read_back(&graph, chip), &graph].map(|it| interpret(it, &arguments).unwrap());
        assert_close(&got, &expected, &format!("seed {seed}"));
    }
}

#[test]
fn constants_of_every_type_keep_their_bits() {
    use strum::IntoEnumIterator;
    for (dtype, shape) in DType::iter().flat_map(|dtype| [(dtype, [2, 5]), (dtype, [10, 10])]) {
        let values = [0.0, -0.0, 1.0, -3.0, 1e-7, 0.1, 1e30, f64::INFINITY, f64::NEG_INFINITY, 1e-42];
        let elements = values.map(|value| Scalar::from_f64(value, dtype)).repeat(shape[0] * shape[1] / 10);
        let tensor = Tensor::new(TensorType::new(dtype, &shape), elements);
        let mut graph = Graph::default();
        let constant = graph.push(Op::Constant(tensor.clone()), &[], Source::default()).unwrap();
        graph.output(constant);
        let got = interpret(&read_back(&graph, "h100"), &[]).unwrap().remove(0);
        assert_eq!((got.ty(), got.to_le_bytes()), (tensor.ty(), tensor.to_le_bytes()));
    }
}

#[test]
fn a_name_stays_a_string() {
    let mut graph = Graph::default();
    let name = "x\")) { return } // \\\né";
    let x = graph.parameter(name, Role::Input, TensorType::scalar(DType::F32), Source::new(name)).unwrap();
    graph.output(x);
    let text = stablehlo(schedule(&graph, "h100").module()).unwrap().text;
    assert!(text.contains(r#"loc("x\22)) { return } // \5C\0A\C3\A9")"#), "{text}");
    assert_eq!(read_back(&graph, "h100").outputs().len(), 1);
}

#[test]
fn an_opaque_op_is_refused() {
    let (mut graph, ty) = (Graph::default(), TensorType::scalar(DType::F32));
    let x = graph.parameter("x", Role::Input, ty.clone(), Source::default()).unwrap();
    let op = Op::Opaque(Box::new(Opaque { name: "mystery".to_owned(), results: vec![ty] }));
    let y = graph.push(op, &[x], Source::new("a.mlir:3")).unwrap();
    graph.output(y);
    let error = stablehlo(schedule(&graph, "h100").module()).unwrap_err();
    assert_eq!(error.to_string(), "cannot emit `mystery` (at a.mlir:3): it is opaque, so only its types are known");
}
