//! The front ends' tests of what each op computes, and programs chosen for the emitters.

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use fusewright::graph::testing::random_arguments;
use fusewright::graph::{Graph, Op, Role, Scalar, Tensor, evaluate};
use fusewright_lang::onnx::testing::{encode, wave};
use fusewright_lang::{Options, Program, dsl, onnx, stablehlo};
use itertools::Itertools;

use crate::Build;

#[test]
fn the_languages_ops_give_the_interpreters_values() {
    for_files("lang/tests/dsl/values", |build, path| {
        Opened::default().with(&lower(path, &Options::default())).check(&build, path);
    });
}

#[test]
fn stablehlos_ops_give_the_interpreters_values() {
    for_files("lang/tests/stablehlo/values", |build, path| {
        let (text, mut options) = (fs::read_to_string(path).unwrap(), Options::default());
        let lines = text.lines().filter_map(|line| line.split_once("=>"));
        let names = lines.filter_map(|(code, _)| code.split(' ').find(|word| word.starts_with('%')));
        options.outputs = names.map(str::to_owned).collect();
        Opened::default().with(&lower(path, &options)).check(&build, path);
    });
}

#[test]
fn onnxs_ops_give_the_interpreters_values() {
    for_files("lang/tests/onnx/values", |build, path| {
        let text = fs::read_to_string(path).unwrap().replace("\r\n", "\n");
        let models = text.split("\n\n").filter(|model| !model.contains("// options:"));
        let programs =
            models.map(|model| onnx::lower("model.onnx", encode(model.trim()), &Options::default()).unwrap());
        programs.fold(Opened::default(), |opened, program| opened.with(&program)).check(&build, path);
    });
}

#[test]
fn chosen_programs_give_the_interpreters_values() {
    for_files("tests/emitted/programs", |build, path| {
        let graph = lower(path, &Options::default()).graph;
        build.check(&graph, &random_arguments(&graph, 0), &path.display().to_string());
    });
}

#[test]
fn no_position_reaches_out_of_bounds() {
    for_files("tests/c/programs", |build, path| {
        let graph = lower(path, &Options::default()).graph;
        let mut ends =
            [i64::MIN, -1, 2, i64::MAX, 1, 1 << 32, i32::MIN.into(), 5, i32::MAX.into(), 0, 6].into_iter().cycle();
        let mut arguments = random_arguments(&graph, 0);
        for argument in arguments.iter_mut().filter(|argument| argument.ty().dtype.is_integer()) {
            let ty = argument.ty().clone();
            let elements = ends.by_ref().take(ty.elements()).map(|end| Scalar::from_i64(end, ty.dtype)).collect();
            *argument = Tensor::new(ty, elements);
        }
        build.sanitised().check(&graph, &arguments, &path.display().to_string());
    });
}

/// Several programs side by side, with their literal tensors as inputs so that the compiler cannot fold them.
#[derive(Default)]
struct Opened {
    graph: Graph,
    arguments: Vec<Tensor>,
}

impl Opened {
    fn with(mut self, Program { graph, weights, .. }: &Program) -> Self {
        let mut copies = Vec::new();
        for id in graph.ids() {
            let (node, source) = (&graph[id], graph.source(id).clone());
            let given = match node.op {
                Op::Parameter(position) => Some(match weights.get(&graph.parameters()[position].name) {
                    Some(onnx::WeightData::Inline(data)) => (Role::Weight, data.read().unwrap()),
                    _ => (Role::Input, wave(node.ty.clone())),
                }),
                Op::Constant(_) | Op::Iota { .. } if node.ty.elements() > 1 => {
                    Some((Role::Input, evaluate(&node.op, &[]).unwrap().remove(0)))
                }
                _ => None,
            };
            let copy = if let Some((role, tensor)) = given {
                self.arguments.push(tensor);
                self.graph.parameter(&format!("p{}", self.arguments.len()), role, node.ty.clone(), source)
            } else {
                self.graph.push(node.op.clone(), &node.operands.iter().map(|x| copies[x.index()]).collect_vec(), source)
            };
            copies.push(copy.unwrap());
        }
        graph.outputs().iter().for_each(|output| self.graph.output(copies[output.value.index()]));
        self
    }

    fn check(&self, build: &Build, path: &Path) {
        build.check(&self.graph, &self.arguments, &path.display().to_string());
    }
}

pub fn lower(path: &Path, options: &Options) -> Program {
    let text = fs::read_to_string(path).unwrap();
    if path.extension().is_some_and(|extension| extension == "mlir") {
        stablehlo::lower("program.mlir", &text, options).unwrap()
    } else {
        dsl::lower("program.fw", &text, options, &mut dsl::NoImports).unwrap()
    }
}

fn for_files(folder: &str, check: impl Fn(Build, &Path)) {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).unwrap();
    let paths = entries.map(|entry| entry.unwrap().path()).sorted();
    let fails = |(path, number): &(PathBuf, u64)| {
        let builds = *number..number + if crate::is_thorough() { 4 } else { 1 };
        builds
            .into_iter()
            .any(|number| catch_unwind(AssertUnwindSafe(|| check(Build::numbered(number), path))).is_err())
    };
    let failed = paths.zip(0..).filter(fails).collect_vec();
    assert!(failed.is_empty(), "{failed:?}");
}
