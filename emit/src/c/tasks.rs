//! The file's functions. Equal ones are printed once, and each is assigned to a part of the build.

use std::fmt::Write;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

/// The bytes of a kernel's text that take about as long to compile as the pool and the tables, which part 0 also has.
const DRIVER_WEIGHT: usize = 12_000;

/// What any function costs to compile, in the same unit.
const FUNCTION_WEIGHT: usize = 200;

/// Functions of the type `fw_task`.
#[derive(Default)]
pub(super) struct Tasks {
    /// From statements to the function's name.
    names: IndexMap<String, String, FxBuildHasher>,
}

impl Tasks {
    /// The number of the function with these statements. A new one is named after `launch`, an identifier.
    pub fn add(&mut self, launch: &str, statements: String) -> usize {
        let entry = self.names.entry(statements);
        let number = entry.index();
        entry.or_insert_with(|| format!("task{number}_{launch}"));
        number
    }

    pub fn name(&self, number: usize) -> &str {
        &self.names[number]
    }

    pub fn declarations(&self) -> String {
        self.names.values().map(|name| format!("FW_TASK({name});\n")).collect()
    }

    /// Each part takes a stretch of the functions, so any number of parts are balanced to within one function.
    pub fn definitions(&self) -> String {
        let weight = |statements: &String| statements.len() + FUNCTION_WEIGHT;
        let total = DRIVER_WEIGHT + self.names.keys().map(weight).sum::<usize>();
        let (mut text, mut before) = (String::new(), DRIVER_WEIGHT);
        for (statements, name) in &self.names {
            let (middle, body) = ((before + weight(statements) / 2) * 1000 / total, statements.trim_end());
            writeln!(text, "#if FW_HOLDS({middle})\nFW_TASK({name}) {{\n{body}\n}}\n#endif\n").expect("a string grows");
            before += weight(statements);
        }
        text
    }
}
