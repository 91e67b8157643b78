//! A program as the tables that `steps.c` executes.

use std::fmt::Write;

use itertools::Itertools;

use super::memory::Address;
use super::tasks::Tasks;

/// Steps in order. Those of a loop or a branch follow the row that opens it.
#[derive(Default)]
pub(super) struct Table {
    pub rows: Vec<Row>,
    pub arena_bytes: u64,
}

pub(super) struct Row {
    pub kind: RowKind,
    pub operands: Vec<Address>,
    /// How many of the following rows are inside it.
    pub inside: usize,
}

#[derive(Clone, Copy)]
pub(super) enum RowKind {
    /// So many tasks of a function, for the launch at a position of the profile.
    Launch {
        function: usize,
        tasks: u64,
        launch: usize,
    },
    Move {
        function: usize,
        tasks: u64,
    },
    Repeat {
        trips: u64,
    },
    While,
    Switch {
        bits: u32,
    },
    Case {
        choice: u64,
    },
}

impl Table {
    /// Adds a row with nothing inside it, and gives its number.
    pub fn push(&mut self, kind: RowKind, operands: Vec<Address>) -> usize {
        self.rows.push(Row { kind, operands, inside: 0 });
        self.rows.len() - 1
    }

    /// Puts all the rows after `row` inside it.
    pub fn close(&mut self, row: usize) {
        self.rows[row].inside = self.rows.len() - row - 1;
    }

    /// The most tasks of one step, and so the most threads that could help.
    pub fn most_tasks(&self) -> u64 {
        let tasks = |row: &Row| match row.kind {
            RowKind::Launch { tasks, .. } | RowKind::Move { tasks, .. } => tasks,
            _ => 1,
        };
        self.rows.iter().map(tasks).fold(1, u64::max)
    }

    /// The definition of an `fw_program` of this name.
    pub fn text(&self, name: &str, functions: &Tasks, launches: &[String]) -> String {
        let (mut steps, mut places, mut first) = (String::new(), String::new(), 0);
        for Row { kind, operands, inside } in &self.rows {
            let (word, count, function, launch) = match *kind {
                RowKind::Launch { function, tasks, launch } => ("LAUNCH", tasks, Some(function), Some(launch)),
                RowKind::Move { function, tasks } => ("MOVE", tasks, Some(function), None),
                RowKind::Repeat { trips } => ("REPEAT", trips.min(i64::MAX as u64), None, None),
                RowKind::While => ("WHILE", 0, None, None),
                RowKind::Switch { bits } => ("SWITCH", bits.into(), None, None),
                RowKind::Case { choice } => ("CASE", choice, None, None),
            };
            let function = function.map_or("NULL".to_owned(), |it| format!("FW_NAME({})", functions.name(it)));
            let comment = launch.and_then(|it| launches.get(it)).map(|it| format!(" /* {it} */")).unwrap_or_default();
            let launch = launch.unwrap_or(0);
            writeln!(steps, "    {{FW_{word}, {first}, {inside}, {launch}, {count}, {function}}},{comment}")
                .expect("a string grows");
            if !operands.is_empty() {
                writeln!(places, "    {},{comment}", operands.iter().join(", ")).expect("a string grows");
            }
            first += operands.len();
        }
        // C has no empty arrays, so each ends with a row that is not counted.
        format!(
            "static const fw_step {name}_steps[] = {{\n{steps}    {{0}}\n}};\n\n\
             static const fw_place {name}_places[] = {{\n{places}    {{0}}\n}};\n\n\
             static const fw_program {name} = {{{name}_steps, {name}_places, {}, {first}, {}u}};\n",
            self.rows.len(),
            self.arena_bytes
        )
    }
}
