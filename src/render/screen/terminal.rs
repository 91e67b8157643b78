//! How wide the output may be.

use std::env;

/// The width that reports are designed for.
const USUAL: usize = 100;
/// Below this nothing reads well, so lines are left to wrap.
const NARROWEST: usize = 40;

/// What `COLUMNS` says, or else the terminal. A pipe or a file has no width.
pub fn width() -> Option<usize> {
    let stated = env::var("COLUMNS").ok().and_then(|columns| columns.trim().parse::<u16>().ok()).filter(|&it| it > 0);
    let measured = || console::Term::stdout().size_checked().map(|(_, columns)| columns);
    stated.or_else(measured).map(|columns| usize::from(columns).max(NARROWEST))
}

/// The width for a table, which may use all of a wide terminal.
pub fn table_width() -> usize {
    width().unwrap_or(USUAL)
}

/// The width for sentences, which gain nothing from one.
pub fn text_width() -> usize {
    table_width().min(USUAL)
}
