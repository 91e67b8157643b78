//! Every message. Each paragraph of a file under `errors` must be refused.

use fusewright_lang::stablehlo;
use itertools::Itertools;

use crate::values::asking;
use crate::{lower, read, texts};

#[test]
fn messages() {
    insta::glob!("errors/*.mlir", |path| {
        let explain = |paragraph: &str| {
            let error = lower(&completed(paragraph)).err().unwrap_or_else(|| panic!("accepted:\n{paragraph}"));
            format!("{}\n\n{error}", paragraph.trim_end())
        };
        let messages = read(path).split("\n\n").map(explain).join(&format!("\n\n{}\n", "=".repeat(80)));
        insta::with_settings!({ omit_expression => true }, { insta::assert_snapshot!(messages) });
    });
}

#[test]
fn a_file_that_is_cut_short_never_panics() {
    for text in texts("programs") {
        let ends = (0..text.len()).filter(|&end| text.is_char_boundary(end));
        for (prefix, error) in ends.map(|end| &text[..end]).filter_map(|it| Some((it, lower(it).err()?))) {
            assert!(!error.labels.is_empty(), "no place for {error} in:\n{prefix}");
        }
    }
}

/// Replaces one word by another of the same file, or by an extreme number.
#[test]
fn a_damaged_file_never_panics() {
    let mut rng = fastrand::Rng::with_seed(1);
    for text in [texts("values"), texts("programs")].concat() {
        let (pieces, options) = (text.split_inclusive(SEPARATORS).collect_vec(), asking(&text));
        for _ in 0..300 {
            let (place, other) = (rng.usize(..pieces.len()), pieces[rng.usize(..pieces.len())]);
            let numbers = ["", "0", "1", "2", "3", "-1", "70", "9223372036854775807", "-9223372036854775808"];
            let word = if rng.bool() { other.trim_end_matches(SEPARATORS) } else { rng.choice(numbers).unwrap() };
            let separator = pieces[place].trim_start_matches(|character| !SEPARATORS.contains(&character));
            let damaged = [&pieces[..place], &[word, separator], &pieces[place + 1..]].concat().concat();
            if let Err(error) = stablehlo::lower("damaged.mlir", &damaged, &options) {
                assert!(!error.labels.is_empty() && error.to_string().len() < 4000, "{error}");
            }
        }
    }
}

/// A test's thread has a small stack, so this also shows that none of these overflows it.
#[test]
fn huge_programs_get_a_short_refusal() {
    let chain = |length: usize, calls: usize, padding: usize| {
        let function = |level| {
            let call = format!("func.call @f{}() {{tool.note = \"{}\"}} : () -> ()\n", level + 1, "a".repeat(padding));
            format!("func.func private @f{level}() {{ {} return }}\n", call.repeat(calls))
        };
        let functions: String = (0..length).map(function).collect();
        format!("func.func @main() {{ call @f0() : () -> () return }} {functions} func.func @f{length}() {{ return }}")
    };
    let texts = [
        format!("module {}", "(".repeat(200_000)),
        "module {".repeat(200_000),
        chain(5000, 1, 0),
        chain(40, 2, 0),
        chain(16, 2, 10_000),
        completed(&format!("%0 = stablehlo.iota dim = 0 : tensor<{}f32>", "1x".repeat(200_000))),
        completed("%0 = stablehlo.constant dense<0> : tensor<99999999999x99999999999999999999999xi8>"),
    ];
    insta::assert_snapshot!(texts.map(|text| lower(&text).unwrap_err().message).join("\n"));
    assert_eq!(lower(&chain(stablehlo::limits::NESTING - 2, 1, 0)).unwrap_err().message, "`@main` returns no tensor");
}

const SEPARATORS: [char; 11] = [' ', ',', ':', 'x', '(', ')', '[', ']', '<', '>', '\n'];

/// A paragraph that starts with a value is the body of a function, from line 2.
fn completed(paragraph: &str) -> String {
    if !paragraph.starts_with('%') {
        return paragraph.to_owned();
    }
    let parameters = "%x: tensor<2x3xf32>, %s: tensor<f32>, %i: tensor<2xi32>";
    format!("func.func @main({parameters}) -> tensor<f32> {{\n{paragraph}\nreturn %s : tensor<f32>\n}}")
}
