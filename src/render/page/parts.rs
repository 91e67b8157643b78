//! The pieces that all pages are made of.

use itertools::Itertools;
use maud::{Markup, Render, html};

use super::chart::px;
use crate::render::text::{doubts, percent, si};
use crate::report::Basis;
use crate::{Options, Report};

pub const RANGES: &str = "A likely range held four in five errors on measurements that the fit did not see.";

/// `caption` says how to read what follows.
pub fn section(id: &str, title: &str, caption: &str, body: Markup) -> Markup {
    html! {
        section id=(id) {
            h2 { (title) }
            @if !caption.is_empty() { p.caption { (caption) } }
            (body)
        }
    }
}

/// One figure, large.
pub fn tile(label: &str, figure: impl Render, remarks: &[String]) -> Markup {
    html! { div.tile { span.label { (label) } strong { (figure) } @for remark in remarks { span { (remark) } } } }
}

/// The terms that are not zero, the greatest first, each as a share of `whole`. A term's name picks its colour.
pub fn shares<'a>(title: &str, terms: impl IntoIterator<Item = (&'a str, f64)>, whole: f64, unit: &str) -> Markup {
    let terms = terms.into_iter().filter(|&(_, value)| value > 0.0).sorted_by(|a, b| b.1.total_cmp(&a.1));
    html! {
        h3 { (title) }
        div.shares {
            @for (name, value) in terms {
                span { (name) }
                (bar(name, value / whole))
                span.number { (si(value, unit)) }
                span.number.faint { (percent(value, whole)) }
            }
        }
    }
}

pub fn bar(colour: &str, fraction: f64) -> Markup {
    let width = if fraction > 0.0 { px(100.0 * fraction.min(1.0)) } else { 0.0 };
    html! { span.track { i class=(colour) style={ "width:" (width) "%" } {} } }
}

/// Each entry is a colour's class and its meaning.
pub fn legend<C: Render, N: Render>(entries: impl IntoIterator<Item = (C, N)>) -> Markup {
    html! { ul.legend { @for (colour, name) in entries { li { i class={ "dot " (colour) } {} (name) } } } }
}

/// A table that sorts by any column. Those of `figures` are aligned to the right.
pub fn table(headings: &[&str], figures: std::ops::Range<usize>, rows: Markup) -> Markup {
    html! {
        div.scroll {
            table.sortable {
                thead {
                    tr {
                        @for (column, heading) in headings.iter().enumerate() {
                            th.number[figures.contains(&column)] scope="col" { button type="button" { (heading) } }
                        }
                    }
                }
                tbody { (rows) }
            }
        }
    }
}

/// A cell that sorts by its value, and not by how that is shown.
pub fn figure(value: f64, shown: impl Render) -> Markup {
    html! { td.number data-value=[(!value.is_nan()).then(|| format!("{value:.6e}"))] { (shown) } }
}

pub fn quantity(value: f64, unit: &str) -> Markup {
    figure(value, si(value, unit))
}

/// A few words on how far an estimate can be trusted.
pub fn likely(basis: &Basis, estimate: f64, unit: &str) -> String {
    match basis.error.map(|error| error.around(estimate).map(|end| si(end, unit))) {
        Some([least, most]) => format!("likely {least} to {most}"),
        None if !basis.doubts.is_empty() => doubts(basis.doubts.iter().map(|doubt| doubt.kind)).unwrap_or_default(),
        None if basis.calibrated => "calibrated, error unknown".to_owned(),
        None => "datasheet-only".to_owned(),
    }
}

pub fn warnings(warnings: impl IntoIterator<Item = impl AsRef<str>>) -> Markup {
    const MOST: usize = 200;
    let mut warnings = warnings.into_iter();
    html! {
        ul.warnings {
            @for warning in warnings.by_ref().take(MOST) { li { (fusewright_lang::printable(warning.as_ref(), 1000)) } }
            @if let rest @ 1.. = warnings.count() { li { "and " (rest) " more, which --json lists" } }
        }
    }
}

/// The fields that were set in the chip.
pub fn overrides(report: &Report) -> Vec<String> {
    report.options.set.iter().map(|(key, value)| format!("{key} = {value}")).collect()
}

/// The options that are not the defaults. Types and pins have warnings of their own.
pub fn choices(options: &Options) -> impl Iterator<Item = String> + use<> {
    let spelt = |Options { objective, fusion, layout, numerics, .. }: &Options| {
        [
            format!("objective {objective}"),
            format!("fusion {fusion}"),
            format!("layout {layout}"),
            format!("numerics {numerics}"),
        ]
    };
    let usual = spelt(&Options::default());
    spelt(options).into_iter().filter(move |choice| !usual.contains(choice))
}

pub fn dims<'a>(dims: impl IntoIterator<Item = (&'a String, &'a i64)>) -> impl Iterator<Item = String> {
    dims.into_iter().map(|(name, value)| format!("{name} = {value}"))
}
