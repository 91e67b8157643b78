//! The parts of the documentation that are generated. `INSTA_UPDATE=always` rewrites them.

use std::path::Path;
use std::{env, fs};

use fusewright_lang::{onnx, stablehlo};
use itertools::Itertools;

#[test]
fn the_lists_of_ops_are_current() {
    keep_current("docs/import.md", |page| {
        let current = with_table(page, "<!-- onnx ops -->", "Domain", "ai.onnx", onnx::supported_ops());
        with_table(&current, "<!-- stablehlo ops -->", "Dialect", "custom calls", stablehlo::supported_ops())
    });
}

#[test]
fn no_op_is_defined_twice() {
    assert_eq!(onnx::supported_ops().chain(stablehlo::supported_ops()).duplicates().collect_vec(), [""; 0]);
}

/// Asserts that a page is what `refresh` makes of it.
pub fn keep_current(name: &str, refresh: impl Fn(&str) -> String) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(name);
    let page = fs::read_to_string(&path).unwrap().replace("\r\n", "\n");
    let current = refresh(&page);
    if env::var("INSTA_UPDATE").is_ok_and(|update| update == "always") {
        fs::write(&path, current).unwrap();
    } else {
        assert!(page == current, "{name} is out of date: run this test with INSTA_UPDATE=always");
    }
}

/// Replaces what lies between two markers by a table with a row for each prefix of the ops' names.
fn with_table<'a>(
    page: &str,
    marker: &str,
    heading: &str,
    bare: &'a str,
    ops: impl Iterator<Item = &'a str>,
) -> String {
    let (before, _, after) = page.split(marker).collect_tuple().unwrap();
    let split = |op: &'a str| op.rsplit_once('.').filter(|_| !op.starts_with('@')).unwrap_or((bare, op));
    let groups = ops.map(split).into_group_map().into_iter().sorted();
    let rows = groups.map(|(prefix, names)| format!("| {prefix} | `{}` |\n", names.join("`, `"))).join("");
    format!("{before}{marker}\n| {heading} | Ops |\n|---|---|\n{rows}{marker}{after}")
}
