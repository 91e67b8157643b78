//! The graph and the warnings that programs give.

use fusewright_graph::Op;
use fusewright_lang::ir;

use crate::{lower, read};

#[test]
fn graphs() {
    insta::glob!("programs/*.mlir", |path| {
        let program = lower(&read(path)).unwrap_or_else(|error| panic!("{error}"));
        let shown = format!("{}\n{}", ir::print(&program.graph), program.warnings.join("\n"));
        insta::with_settings!({ omit_expression => true }, { insta::assert_snapshot!(shown) });
    });
}

#[test]
fn trips_follow_from_start_step_and_bound() {
    let cases = [
        (0, "LT, %i, %n", 10, "add", 3, Some(4)),
        (0, "LE, %i, %n", 9, "add", 3, Some(4)),
        (0, "GT, %n, %i", 9, "add", 3, Some(3)),
        (9, "GE, %i, %n", 0, "subtract", 1, Some(10)),
        (9, "GT, %i, %n", 0, "add", -2, Some(5)),
        (0, "NE, %i, %n", 8, "add", 2, Some(4)),
        (3, "EQ, %i, %n", 3, "add", 1, Some(1)),
        (5, "LT, %i, %n", 5, "add", 1, Some(0)),
        (0, "NE, %i, %n", 7, "add", 2, None),
        (0, "NE, %i, %n", -4, "add", 2, Some(126)),
        (0, "LT, %i, %n", 5, "add", 0, None),
        (0, "LT, %i, %n", 5, "subtract", 1, Some(129)),
        (1, "LT, %i, %n", 9, "multiply", 2, Some(4)),
        (120, "LT, %i, %n", 127, "add", 5, Some(155)),
        (0, "LE, %i, %n", 127, "add", 1, None),
        (0, "LT, %i, %limit", 5, "add", 1, None),
    ];
    for (start, test, bound, op, step, expected) in cases {
        let text = format!(
            "func.func @main(%limit: tensor<i8>) -> tensor<i8> {{
              %start = stablehlo.constant dense<{start}> : tensor<i8>
              %n = stablehlo.constant dense<{bound}> : tensor<i8>
              %0 = stablehlo.while(%i = %start) : tensor<i8> cond {{
                %more = stablehlo.compare {test} : (tensor<i8>, tensor<i8>) -> tensor<i1>
                stablehlo.return %more : tensor<i1>
              }} do {{
                %step = stablehlo.constant dense<{step}> : tensor<i8>
                %next = stablehlo.{op} %i, %step : tensor<i8>
                stablehlo.return %next : tensor<i8>
              }}
              return %0 : tensor<i8>
            }}"
        );
        let graph = lower(&text).unwrap().graph;
        let Op::Loop { trips, .. } = graph[graph.outputs()[0].value].op else { panic!("no loop in {text}") };
        assert_eq!(trips, expected, "{text}");
    }
}
