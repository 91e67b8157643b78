//! A C program that embeds models, as `docs/emit.md` describes it.

use std::fs;
use std::process::Command;

use fusewright::graph::{DType, Graph, Role, Source, TensorType};
use fusewright_lang::{dsl, stablehlo};
use itertools::Itertools;

use crate::Build;
use crate::testing::{Compiler, succeed};

const LAYER: &str = "fn main(x: f32[64, 48]) {
    weight w: f32[48, 80];
    state calls: i32;
    calls = calls + 1;
    return relu(x @ (2 * w));
}";

/// Counts down to 0, which a negative number never reaches within the limit.
const COUNTDOWN: &str = "func.func @main(%n: tensor<i64>) -> tensor<i64> {
  %r = stablehlo.while(%i = %n) : tensor<i64>
  cond {
    %zero = stablehlo.constant dense<0> : tensor<i64>
    %more = stablehlo.compare NE, %i, %zero : (tensor<i64>, tensor<i64>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %one = stablehlo.constant dense<1> : tensor<i64>
    %next = stablehlo.subtract %i, %one : tensor<i64>
    stablehlo.return %next : tensor<i64>
  }
  return %r : tensor<i64>
}";

#[test]
fn two_models_link_into_one_program() {
    let folder = tempfile::tempdir().unwrap();
    let layer = dsl::lower("layer.fw", LAYER, &Default::default(), &mut dsl::NoImports).unwrap();
    let countdown = stablehlo::lower("countdown.mlir", COUNTDOWN, &Default::default()).unwrap();
    for (name, program) in [("layer", layer), ("countdown", countdown)] {
        let emitted = Build { is_cramped: true, ..Build::numbered(0) }.emit(&program.graph);
        fs::write(folder.path().join(format!("{name}.c")), emitted.text).unwrap();
        fs::write(folder.path().join(format!("{name}.h")), emitted.header.unwrap()).unwrap();
    }
    fs::write(folder.path().join("main.c"), include_str!("embedding.c")).unwrap();
    let is_installed = |command: &&str| *command == "cc" || Command::new(command).arg("--version").output().is_ok();
    for command in ["cc", "clang"].into_iter().filter(is_installed) {
        let compiler = Compiler::new(command).flags(&["-O2", "-std=c11", "-Wall", "-Wextra"]);
        for part in 0..2 {
            let (which, object) = (format!("-DFW_PART={part}"), format!("layer{part}.o"));
            compiler
                .call(folder.path(), &["-DFW_PREFIX=layer_", "-DFW_PARTS=2", &which, "-c", "layer.c", "-o", &object]);
        }
        let sources = ["main.c", "countdown.c", "layer0.o", "layer1.o"];
        compiler
            .call(folder.path(), &[&sources[..], &["-DFW_MOST_TRIPS=100", "-o", "main", "-lm", "-pthread"]].concat());
        let printed = succeed(&mut Command::new(folder.path().join("main")));
        assert_eq!(String::from_utf8(printed).unwrap(), "w f32[48, 80]\n", "{command}");
    }
}

#[test]
fn a_name_stays_text() {
    let names = ["\"}; int x; /*", "*/ ??/\n#error\\", "@GUARD@ é %n"];
    let mut graph = Graph::default();
    for name in names {
        let id = graph.parameter(name, Role::Input, TensorType::new(DType::F32, &[2]), Source::new(name)).unwrap();
        graph.output(id);
    }
    let emitted = Build::numbered(0).emit(&graph);
    let main =
        "#include <stdio.h>\nint main(void) { for (int i = 0; fw_inputs[i].name; i++) puts(fw_inputs[i].name); }";
    let source = [&emitted.text, emitted.header.as_deref().unwrap(), main].join("\n");
    let printed = Compiler::new("cc").flags(&["-std=c11"]).run(&source, &[]);
    assert_eq!(String::from_utf8(printed).unwrap(), names.iter().map(|name| format!("{name}\n")).join(""));
}
