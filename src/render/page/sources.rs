//! The lines of the user's files that kernels came from, with links both ways.

use std::collections::BTreeMap;

use fusewright_lang::printable;
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use maud::{Markup, html};

use super::parts::{bar, section};
use super::profile::Profile;
use crate::Model;
use crate::report::{self, Class};

/// A longer file is shown only in the lines that the table links to.
const LONGEST_WHOLE_FILE: usize = 300;
const MOST_LINES: usize = 600;
const MOST_LINKS: usize = 8;
const MOST_NAMES: usize = 2;
const MOST_KERNELS: usize = 3;
const LONGEST_LINE: usize = 200;

pub struct Sources<'a> {
    profile: &'a Profile<'a>,
    files: IndexMap<String, Vec<&'a str>>,
    /// The lines that the table links to.
    linked: IndexSet<Place>,
    uses: BTreeMap<Place, Use>,
}

/// A position among the files, and a line's number.
type Place = (usize, usize);

/// The kernels that hold some op of a line.
#[derive(Default)]
struct Use {
    time_s: f64,
    /// The dearest first.
    classes: IndexSet<usize>,
}

impl<'a> Sources<'a> {
    pub fn new(model: &'a Model, profile: &'a Profile<'a>) -> Self {
        let files = model.texts.by_name().map(|(name, text)| (name, text.lines().collect())).collect();
        let mut this = Self { profile, files, linked: IndexSet::new(), uses: BTreeMap::new() };
        for kernel in profile.classes.values().flat_map(Class::kernels) {
            for place in kernel.sources.iter().filter_map(|source| this.place(source)).unique().collect_vec() {
                let line = this.uses.entry(place).or_default();
                line.time_s += kernel.total_s();
                line.classes.insert(kernel.class);
            }
        }
        let linked = profile.listed().flat_map(|class| this.places(class).take(MOST_LINKS).collect_vec());
        this.linked = linked.unique().take(MOST_LINES).collect();
        this
    }

    /// Where a class came from: links to the lines that the page shows, and other sources by name.
    pub fn links(&self, class: &Class<'_>) -> Markup {
        let places = self.places(class).take(MOST_LINKS).sorted().collect_vec();
        let names = sources(class).filter(|source| self.place(source).is_none()).collect_vec();
        let unlisted = self.places(class).skip(MOST_LINKS).count() + names.len().saturating_sub(MOST_NAMES);
        html! {
            @for places in places.chunk_by(|a, b| a.0 == b.0) {
                div {
                    (self.files.keys()[places[0].0]) ":"
                    @for place in places { " " a href=[self.is_shown(*place).then(|| format!("#{}", id(*place)))] { (place.1) } }
                }
            }
            @for name in names.iter().take(MOST_NAMES) { div { (printable(name, 120)) } }
            @if unlisted > 0 { small { "and " (unlisted) " more" } }
        }
    }

    /// Nothing if no kernel came from a line, as in ONNX.
    pub fn listing(&self) -> Markup {
        let caption = "Beside each line is the share of the time in kernels that hold any of its operations. A fused \
                       kernel counts for all its lines, so the shares pass 100%.";
        let body = html! {
            @for file in self.uses.keys().map(|&(file, _)| file).dedup() {
                @let lines = &self.files[file];
                h3 { (self.files.keys()[file]) @if lines.len() > LONGEST_WHOLE_FILE { ", the lines that the table links to" } }
                div.listing {
                    table {
                        @for (number, text) in (1..).zip(lines).filter(|&(number, _)| self.is_shown((file, number))) {
                            (self.line((file, number), text))
                        }
                    }
                }
            }
        };
        html! { @if !self.uses.is_empty() { (section("source", "Source", caption, body)) } }
    }

    fn line(&self, place: Place, text: &str) -> Markup {
        let (profile, used) = (self.profile, self.uses.get(&place));
        let classes = used.iter().flat_map(|it| &it.classes).map(|class| profile.first(&profile.classes[class]));
        html! {
            tr.faint[used.is_none()] id=(id(place)) {
                td.number.faint { (place.1) }
                td.heat { @if let Some(used) = used { (bar("peak", used.time_s / profile.report.latency_s)) } }
                td.number { @if let Some(used) = used { (profile.share(used.time_s)) } }
                td.code { (printable(text, LONGEST_LINE)) }
                td.users {
                    @for run in classes.clone().take(MOST_KERNELS) { a href=[profile.link(run)] { (run.kernel.name) } " " }
                    @if let more @ 1.. = classes.skip(MOST_KERNELS).count() { "+" (more) }
                }
            }
        }
    }

    fn is_shown(&self, place: Place) -> bool {
        self.files[place.0].len() <= LONGEST_WHOLE_FILE || self.linked.contains(&place)
    }

    fn places(&self, class: &Class<'_>) -> impl Iterator<Item = Place> {
        sources(class).filter_map(|source| self.place(source))
    }

    fn place(&self, source: &str) -> Option<Place> {
        let (name, line) = report::place(source)?;
        let (file, _, lines) = self.files.get_full(name)?;
        (1..=lines.len()).contains(&line).then_some((file, line))
    }
}

/// A kernel's last ops come first: its earliest are often masks and tables that many kernels share.
fn sources<'a>(class: &Class<'a>) -> impl Iterator<Item = &'a str> {
    class
        .kernels()
        .flat_map(|kernel| kernel.sources.iter().rev())
        .map(String::as_str)
        .filter(|it| !it.is_empty())
        .unique()
}

fn id((file, line): Place) -> String {
    format!("f{file}-{line}")
}
