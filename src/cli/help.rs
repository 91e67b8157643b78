//! The examples that end each command's `--help`. A test runs them all.

use itertools::Itertools;

/// Each line is what follows `fusewright`. Those of one command may build on each other.
pub fn examples(lines: &[&str]) -> String {
    let listed = lines.iter().map(|line| format!("  fusewright {line}")).join("\n");
    let hint = "\n\n`fusewright examples --copy` writes the folder of examples.";
    format!("Examples:\n{listed}{}", if listed.contains(" examples/") { hint } else { "" })
}
