//! A table of figures that is too wide is cut between its columns into panels, each of which repeats the rows' names.
//! No figure is wrapped or left out.

use comfy_table::{CellAlignment, Table, presets};
use itertools::Itertools;

use super::{terminal, text};

const GAP: usize = 2;

/// A heading, and a cell for each row.
pub struct Column {
    cells: Vec<String>,
    alignment: CellAlignment,
}

impl Column {
    pub fn words(heading: &str, cells: impl IntoIterator<Item = String>) -> Self {
        let cells = [heading.to_owned()].into_iter().chain(cells).map(|cell| text::clean(&cell));
        Self { cells: cells.collect(), alignment: CellAlignment::Left }
    }

    pub fn figures(heading: &str, cells: impl IntoIterator<Item = String>) -> Self {
        Self { alignment: CellAlignment::Right, ..Self::words(heading, cells) }
    }

    fn width(&self) -> usize {
        self.cells.iter().map(|cell| cell.chars().count()).max().unwrap_or(0)
    }
}

/// One table if that fits. Otherwise each group of columns starts a panel, and takes as many as it needs.
pub fn render(names: &[Column], groups: &[Vec<Column>]) -> String {
    render_within(terminal::table_width(), names, groups)
}

pub fn render_within(width: usize, names: &[Column], groups: &[Vec<Column>]) -> String {
    let fits = |columns: &[&Column]| {
        let widths = names.iter().chain(columns.iter().copied()).map(|column| column.width() + GAP);
        widths.sum::<usize>().saturating_sub(GAP) <= width
    };
    let all = groups.iter().flatten().collect_vec();
    if fits(&all) {
        return panel(names, &all);
    }
    let mut panels = Vec::new();
    for group in groups.iter().filter(|group| !group.is_empty()) {
        let group = group.iter().collect_vec();
        // Panels of like length, so that no column is left on its own.
        let mut lengths = (1..=group.len()).map(|parts| group.len().div_ceil(parts));
        let length = lengths.find(|&length| group.chunks(length).all(fits)).unwrap_or(group.len());
        panels.extend(group.chunks(length).map(|columns| panel(names, columns)));
    }
    panels.join("\n\n")
}

fn panel(names: &[Column], columns: &[&Column]) -> String {
    let columns = names.iter().chain(columns.iter().copied()).collect_vec();
    let lines =
        (0..columns[0].cells.len()).map(|line| columns.iter().map(move |column| &column.cells[line]).collect_vec());
    let mut table = Table::new();
    table.load_style(presets::NOTHING).add_rows(lines);
    for (shown, column) in table.column_iter_mut().zip(&columns) {
        shown.set_padding((0, GAP as u16)).set_cell_alignment(column.alignment);
    }
    table.trim_fmt()
}
