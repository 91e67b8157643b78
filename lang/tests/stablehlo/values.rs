//! What each op computes.
//!
//! In a program under `values`, `// => 1 2` gives the elements of the value that its line defines, and
//! `// %name => 1 2` those of any value. They are XLA's or worked out by hand, with floats to six digits.

use fusewright_graph::{DType, Tensor, interpret};
use fusewright_lang::{Options, stablehlo};
use itertools::{Itertools, izip};

use crate::{read, texts};

#[test]
fn results_are_as_expected() {
    insta::glob!("values/*.mlir", |path| {
        let text = read(path);
        let graph = stablehlo::lower("values.mlir", &text, &asking(&text)).unwrap_or_else(|e| panic!("{e}")).graph;
        let results = interpret(&graph, &[]).unwrap();
        let wrong = izip!(expectations(&text), &results).filter(|((_, expected), actual)| !agree(actual, expected));
        let wrong = wrong.map(|((name, _), actual)| format!("{name} is {:?}", actual.to_f64())).collect_vec();
        assert!(wrong.is_empty(), "{}\n{}", path.display(), wrong.join("\n"));
        assert_eq!(results.len(), text.matches("=>").count());
    });
}

#[test]
fn every_op_is_checked() {
    // Collectives need several devices, so the root crate's tests check them.
    let sharded = include_str!("../../../tests/cli/programs/sharded.mlir");
    let text = texts("values").concat() + sharded + include_str!("../../../tests/cli/programs/replicas.mlir");
    let words = text.split([' ', '"', '(', '\n']).collect_vec();
    assert_eq!(stablehlo::supported_ops().filter(|name| !words.contains(name)).collect_vec(), [""; 0]);
}

/// Options that return each value of which something is expected.
pub fn asking(text: &str) -> Options {
    let mut options = Options::default();
    options.outputs = expectations(text).map(|(name, _)| name.to_owned()).collect();
    options
}

fn expectations(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let lines = text.lines().filter_map(|line| line.split_once("=>"));
    lines.filter_map(|(code, elements)| Some((code.split(' ').find(|word| word.starts_with('%'))?, elements)))
}

fn agree(actual: &Tensor, expected: &str) -> bool {
    let dtype = actual.ty().dtype;
    let is_same = |(element, word): (&fusewright_graph::Scalar, &str)| match dtype {
        DType::U64 => word == element.to_bits(dtype).to_string(),
        _ if !dtype.is_float() => word == element.as_int().to_string(),
        _ => {
            let (a, b) = (element.as_float(), word.parse::<f64>().unwrap());
            a == b || (a.is_nan() && b.is_nan()) || (a / b - 1.0).abs() < 2e-5
        }
    };
    let words = expected.split_whitespace().collect_vec();
    words.len() == actual.ty().elements() && izip!(&actual.elements(), words).all(is_same)
}
