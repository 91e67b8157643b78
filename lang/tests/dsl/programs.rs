//! The shape of what programs lower to: parameters, sources, and which primitives are used.

use fusewright_graph::{Graph, Op, Precision, Role};
use fusewright_lang::Options;
use fusewright_lang::dsl::{NoImports, lower};
use itertools::Itertools;

use crate::{lower_file, lower_text};

#[test]
fn weights_are_named_by_path() {
    let program = lower_file("lang/tests/dsl/paths.fw", &Options::default());
    let names_and_warnings = format!("{}\n\n{}", names(&program.graph).join("\n"), program.warnings.join("\n"));
    insta::assert_snapshot!(names_and_warnings);
}

#[test]
fn an_override_reaches_the_dims_derived_from_it() {
    let text = "dim a = 8; dim b = a / 2; const c = 3; fn main(x: f32[b, c]) { return x; }";
    let program = lower("a.fw", text, &Options::default().with_dim("a", 6), &mut NoImports).unwrap();
    assert_eq!(program.dims.into_iter().collect_vec(), [("a".to_owned(), 6), ("b".to_owned(), 3)]);
    assert_eq!(program.graph[program.graph.outputs()[0].value].ty.to_string(), "f32[3, 3]");
}

#[test]
fn assigned_states_follow_the_results_in_order_of_declaration() {
    let graph = graph(
        "fn main(x: f32[1, 2], at: i32) {
            state first: f32[4, 2];
            state untouched: f32[1];
            state last: f32[1, 2];
            last += x;
            first = update(first, x, [at, 0]);
            if true { let last = x; last = -x; }
            last *= 2;
            return first, last;
        }",
    );
    let outputs = graph.outputs();
    assert_eq!(outputs.iter().map(|output| output.replaces).collect_vec(), [None, None, Some(2), Some(4)]);
    assert_eq!([outputs[0].value, outputs[1].value], [outputs[2].value, outputs[3].value]);
    assert_eq!(graph[outputs[0].value].op, Op::Update([0][..].into()));
    assert_eq!(graph.parameters()[3].role, Role::State);
}

#[test]
fn a_file_that_two_others_import_is_loaded_once() {
    let program = lower_file("lang/tests/dsl/imports/diamond.fw", &Options::default().with_dim("width", 3));
    assert_eq!(names(&program.graph), ["x", "left.0.scale.0.w", "right.0.scale.0.w"]);
    assert_eq!(program.dims["width"], 3);
}

#[test]
fn a_source_is_the_innermost_line_outside_the_prelude() {
    let graph = graph("import \"layers/base.fw\";\nfn main(x: f32[2]) {\nreturn softmax(\nscale(x)\n)\n+ x; }");
    let sources = graph.ids().map(|id| graph.source(id).as_str()).dedup().collect_vec();
    assert_eq!(sources, ["model.fw:2", "base.fw:4", "base.fw:5", "model.fw:3", "model.fw:6"]);
}

#[test]
fn a_function_hides_a_builtin_from_its_own_file_alone() {
    let hiding = graph("fn exp(x) { return x; } fn main(x: f32[2]) { return sigmoid(exp(x)); }");
    assert_eq!(hiding, graph("const inf = 0; fn main(x: f32[2]) { return sigmoid(x); }"));
}

#[test]
fn line_endings_and_marks_change_nothing() {
    let plain = graph("fn main(x: f32[2]) {\n  return -x;\n}\n");
    assert_eq!(plain, graph("\u{feff}// größe 层\r\nfn main(x: f32[2]) {\r\n\treturn -x;\r\n} // end"));
}

#[test]
fn long_chains_are_not_nesting() {
    let (terms, arms) = (" + x".repeat(20_000), "if false {} else ".repeat(20_000));
    assert_eq!(graph(&format!("fn main(x: f32[2]) {{ {arms} {{ return x{terms}; }} }}")).len(), 20_001);
}

#[test]
fn a_literal_that_its_type_cannot_hold_is_a_warning() {
    let program =
        lower_text("fn main(x: f16[2]) { for i in 0..3 { x = x * -1e9 + 1e-12 - inf + 0; } return x; }").unwrap();
    let expected = [
        "model.fw:1: -1000000000.0 is out of the range of f16, and becomes -inf",
        "model.fw:1: 1e-12 is out of the range of f16, and becomes 0",
    ];
    assert_eq!(program.warnings, expected);
}

#[test]
fn spellings_suit_fusion() {
    let cases = [
        ("x @ w", "Dot"),
        ("x @ w[None, None]", "Reshape Reshape Dot"),
        ("linear(x, w)", "Dot"),
        ("einsum(\"bhqd,bhkd->bhqk\", x, x)", "Dot"),
        ("resize(x, scale_factor=2)", "Broadcast Reshape"),
        ("embedding(ids, w)", "Gather Reshape"),
        ("softmax(x)", "Reduce Reshape Broadcast Map Map Reduce Reshape Broadcast Map"),
        ("cumsum(x, 1)", "Cumulative"),
        ("barrier(x as f32)[...].reshape(x.shape).permute(0, 1, 2, 3)", "Barrier"),
    ];
    for (expression, expected) in cases {
        let graph =
            graph(&format!("fn main(x: f32[2, 3, 4, 4], w: f32[4, 4], ids: i32[5]) {{ return {expression}; }}"));
        let name = |id| format!("{:?}", graph[id].op).chars().take_while(char::is_ascii_alphabetic).collect::<String>();
        assert_eq!(graph.ids().skip(3).map(name).join(" "), expected, "{expression}");
    }
}

#[test]
fn batch_norm_touches_its_input_twice() {
    let graph = graph("fn main(x: f32[2, 3, 4], c: f32[3]) { return batch_norm(x, c, c, c, c); }");
    assert_eq!(graph.ids().filter(|&id| matches!(graph[id].op, Op::Map(_)) && graph[id].ty.rank() == 3).count(), 2);
}

#[test]
fn products_keep_what_cost_depends_on() {
    let transposed =
        graph("fn main(x: f32[1, 4, 5, 5], w: f32[4, 3, 3, 3]) { return conv_transpose2d(x, w, stride=2); }");
    assert_eq!(transposed.macs(1), 5 * 5 * 4 * 3 * 3 * 3);
    let exact = graph("fn main(x: f32[2, 2]) { return matmul(x, x, precision=\"highest\"); }");
    assert!(matches!(&exact[exact.outputs()[0].value].op, Op::Dot(dot) if dot.precision == Precision::Highest));
}

fn graph(text: &str) -> Graph {
    lower_text(text).unwrap_or_else(|error| panic!("{error}")).graph
}

fn names(graph: &Graph) -> Vec<&str> {
    graph.parameters().iter().map(|parameter| parameter.name.as_str()).collect()
}
