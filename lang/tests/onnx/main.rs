//! The ONNX importer, through its public API.
//!
//! Each paragraph of a `.txt` file here is a model, in the notation of [`testing`]. A line `// options: ...` gives
//! words that stand for the command line's: `NAME=N`, `opaque` and `outputs:A,B`.

use std::fs;
use std::path::Path;

use fusewright_graph::{Graph, Op, Role, Tensor, interpret};
use fusewright_lang::onnx::{self, WeightData, limits, testing};
use fusewright_lang::{Diagnostic, Options, Program, dsl, ir};
use itertools::Itertools;

/// An `output` line ends in the value that ONNX Runtime gives, where each input is a [`testing::wave`].
#[test]
fn results_are_as_expected() {
    insta::glob!("values/*.txt", |path| {
        for text in paragraphs(path) {
            let program = accepted(&text);
            let outputs = text.lines().take_while(|line| !line.starts_with("graph "));
            let expected = outputs.filter(|line| line.starts_with("output ")).filter_map(|line| line.split(' ').nth(2));
            for (actual, expected) in run(&program).iter().zip_eq(expected.map(testing::tensor)) {
                assert!(is_close(actual, &expected), "{text}\ngives {} {:?}", actual.ty(), actual.to_f64());
            }
        }
    });
}

#[test]
fn programs() {
    insta::glob!("programs/*.txt", |path| snapshot("graphs", path, |text| {
        let program = accepted(text);
        ir::print(&program.graph) + &program.warnings.iter().map(|warning| format!("warning: {warning}\n")).join("")
    }));
}

#[test]
fn messages() {
    insta::glob!("errors/*.txt", |path| snapshot("messages", path, |text| {
        lower(text).err().unwrap_or_else(|| panic!("accepted:\n{text}")).to_string()
    }));
}

#[test]
fn files_that_are_no_model() {
    let model = testing::encode("input x f32[2]\ny = Relu x\noutput y");
    let files: [&[u8]; 5] =
        [b"", b"<!DOCTYPE html>", b"\x08\x0a", &model[..model.len() / 2], &model[..model.len() - 4]];
    let refusal = |content: &[u8]| onnx::lower("model.onnx", content.to_vec(), &Options::default()).unwrap_err();
    insta::assert_snapshot!(files.map(refusal).iter().join("\n\n"));
}

#[test]
fn a_layer_has_the_primitives_that_the_language_gives_it() {
    let imported = accepted(
        "input x f32[4,8]\ninit g f32[8]\ninit b f32[8]\nn = LayerNormalization x,g,b epsilon=0.5
        a = Gelu n approximate=tanh\ny = Softmax a\noutput y",
    );
    let text = "fn main(x: f32[4, 8]) { weight g: f32[8]; weight b: f32[8];
        return softmax(gelu(layer_norm(x, g, b, 0.5), \"tanh\")); }";
    assert_eq!(imported.graph, dsl::lower("a.fw", text, &Options::default(), &mut dsl::NoImports).unwrap().graph);
}

/// None of these models holds its zero points, so each must be corrected for whatever they are.
#[test]
fn quantised_products_stay_narrow_and_count_as_written() {
    let cases = [
        ("Conv a,b pads=[1,1,1,1] group=2", "[1,4,5,5]", "[6,2,3,3]", 0, 6 * 25 * 18),
        ("MatMul a,b", "[2,5,4]", "[4,6]", 1, 2 * 5 * 4 * 6),
        ("Gemm a,b transB=1", "[5,4]", "[6,4]", 0, 5 * 4 * 6),
    ];
    for (node, x, w, axis, macs) in cases {
        let Program { graph, warnings, .. } = accepted(&format!(
            "input x u8{x}\ninit w i8{w}\ninit xs f32[]\ninit xz u8[]\ninit ws f32[6]\ninit wz i8[6]
            a = DequantizeLinear x,xs,xz\nb = DequantizeLinear w,ws,wz axis={axis}\ny = {node}\noutput y"
        ));
        assert_eq!((product_types(&graph), graph.macs(1), warnings), (vec!["u8 i8 i32".to_owned()], macs, vec![]));
    }
}

#[test]
fn damaged_files_never_panic() {
    let mut rng = fastrand::Rng::with_seed(1);
    insta::glob!("values/*.txt", |path| {
        for model in paragraphs(path).iter().map(|text| testing::encode(text)) {
            let read = |content: Vec<u8>| onnx::lower("model.onnx", content, &Options::default());
            assert!((0..model.len()).all(|end| read(model[..end].to_vec()).is_err()));
            for _ in 0..200 {
                let mut damaged = model.clone();
                damaged[rng.usize(..model.len())] = [rng.u8(..4), rng.u8(..), rng.alphabetic() as u8][rng.usize(..3)];
                assert!(read(damaged).err().is_none_or(|error| error.to_string().contains("model.onnx")));
            }
        }
    });
}

#[test]
fn extreme_numbers_never_panic() {
    let extremes = [0, 1, 1 << 31, 1 << 44, i64::MAX];
    insta::glob!("values/*.txt", |path| {
        for text in paragraphs(path) {
            let words = text.split_inclusive([' ', ',', '\n', '=', '[', ']', ':']).collect_vec();
            let is_number = |word: &&str| word[..word.len() - 1].parse::<i64>().is_ok();
            for (at, extreme) in words.iter().positions(is_number).cartesian_product(extremes) {
                let line = words[..at].concat().rsplit('\n').next().unwrap_or_default().to_owned();
                // The notation itself would allocate a stored tensor of that shape.
                if line.starts_with("output")
                    || (line.starts_with("init") || line.contains("value=")) && !line.contains(':')
                {
                    continue;
                }
                for value in [extreme, -extreme - 1] {
                    let end = &words[at][words[at].len() - 1..];
                    let changed = format!("{}{value}{end}{}", words[..at].concat(), words[at + 1..].concat());
                    assert!(lower(&changed).err().is_none_or(|error| error.to_string().len() < 4000), "{changed}");
                }
            }
        }
    });
}

/// A test's thread has a small stack, so this also shows that none of these overflows it.
#[test]
fn huge_models_get_a_short_refusal() {
    let call = "input x f32[2]\ny = local.F0 x\noutput y\n";
    let recursive = format!("{call}function local.F0 a b\nb = local.F0 a");
    let twice = |n| format!("function local.F{n} a c\nb = local.F{0} a\nc = local.F{0} b\n", n + 1);
    let doubling = format!("{call}{}function local.F40 a b\nb = Identity a", (0..40).map(twice).join(""));
    let branch = |n| format!("graph g{n}\ny{n} = If c then_branch=@g{}\noutput y{n}\n", n + 1);
    let nested = format!("input c bool[]\n{}graph g40", (0..40).map(branch).join("").replacen("graph g0\n", "", 1));
    assert!(lower(&recursive).unwrap_err().message.contains(&format!("limit of {}", limits::NESTING)));
    for text in [recursive, doubling, nested] {
        let error = lower(&text).unwrap_err().to_string();
        assert!(error.contains("limit") && error.len() < 4000, "{error}");
    }
}

fn lower(text: &str) -> Result<Program, Diagnostic> {
    let mut options = Options::default();
    for word in text.lines().filter_map(|line| line.strip_prefix("// options:")).flat_map(str::split_whitespace) {
        match (word.strip_prefix("outputs:"), word.split_once('=')) {
            (Some(names), _) => options.outputs = names.split(',').map(str::to_owned).collect(),
            (_, Some((name, value))) => options = options.with_dim(&name.replace('~', " "), value.parse().unwrap()),
            _ => options.opaque = word == "opaque",
        }
    }
    onnx::lower("model.onnx", testing::encode(text), &options)
}

fn accepted(text: &str) -> Program {
    lower(text).unwrap_or_else(|error| panic!("{text}\n{error}"))
}

fn run(program: &Program) -> Vec<Tensor> {
    let arguments = program.graph.parameters().iter().map(|parameter| match program.weights.get(&parameter.name) {
        Some(WeightData::Inline(data)) if parameter.role == Role::Weight => data.read().unwrap(),
        _ => testing::wave(program.graph[parameter.id].ty.clone()),
    });
    interpret(&program.graph, &arguments.collect_vec()).unwrap()
}

/// The element types of each product's operands and result.
fn product_types(graph: &Graph) -> Vec<String> {
    let products = graph.ids().filter(|&id| matches!(graph[id].op, Op::Dot(_) | Op::Conv(_)));
    products.map(|id| graph[id].operands.iter().chain([&id]).map(|&it| graph[it].ty.dtype).join(" ")).collect()
}

fn paragraphs(path: &Path) -> Vec<String> {
    fs::read_to_string(path).unwrap().replace("\r\n", "\n").split("\n\n").map(|text| text.trim().to_owned()).collect()
}

fn snapshot(name: &str, path: &Path, outcome: impl Fn(&str) -> String) {
    let explain = |text: &String| format!("{text}\n\n{}", outcome(text).trim_end());
    let all = paragraphs(path).iter().map(explain).join(&format!("\n\n{}\n", "=".repeat(80)));
    insta::with_settings!({ omit_expression => true }, { insta::assert_snapshot!(name, all) });
}

/// The expected values have five significant digits.
fn is_close(actual: &Tensor, expected: &Tensor) -> bool {
    let close = |(a, b): (f64, f64)| a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() / (b.abs() + 0.01) < 1e-4;
    let is_float = expected.ty().dtype.is_float();
    actual == expected
        || is_float && actual.ty() == expected.ty() && actual.to_f64().into_iter().zip(expected.to_f64()).all(close)
}
