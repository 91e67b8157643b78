//! What changed between two reports, as text.

use std::path::Path;

use itertools::Itertools;
use serde_json::Value;

use super::text::{self, si};
use crate::diff::{Change, ChipDiff, Diff, Kernel, Kind, Measure, Pair};
use crate::render::text::{abridge, change};

/// The changes that are listed for one chip, and the kernels for one side of a change, unless all is asked for.
const MOST_CHANGES: usize = 12;
const MOST_KERNELS: usize = 4;

pub struct Screen<'a> {
    /// The old report's, and the new one's.
    pub files: [&'a Path; 2],
    /// Whether no change is left out or cut short.
    pub in_full: bool,
}

impl Screen<'_> {
    pub fn render(&self, diff: &Diff) -> String {
        let unmatched =
            diff.unmatched.iter().map(|it| ["not compared:".to_owned(), format!("{} {}", it.target, it.reason)]);
        text::sections(diff.chips.iter().flat_map(|chip| self.chip(chip)).chain([text::wrapped(unmatched)]))
    }

    fn chip(&self, chip: &ChipDiff) -> [String; 5] {
        let [old, new] = self.files.map(Path::display);
        let options =
            chip.options.iter().map(|(key, it)| [key.clone(), format!("{} -> {}", word(&it.old), word(&it.new))]);
        let totals = chip.totals.iter().map(|(measure, &Pair { old, new })| {
            let show = |value: f64| match measure {
                Measure::Latency => si(value, "s"),
                Measure::Energy => si(value, "J"),
                Measure::Kernels => value.to_string(),
                Measure::Traffic | Measure::Memory => si(value, "B"),
            };
            [measure.to_string(), show(old), show(new), change(old, new)]
        });
        let (same, changed): (Vec<_>, Vec<_>) = chip.kernels.iter().partition(|it| it.kind == Kind::Same);
        let (listed, rest) =
            changed.split_at(if self.in_full { changed.len() } else { changed.len().min(MOST_CHANGES) });
        let header = ["change", "times", "old", "new", "", "kernels"].map(str::to_owned);
        let lines = [header].into_iter().chain(listed.iter().flat_map(|change| self.lines(change)));
        let same = same.iter().map(|it| (it.times * it.kernels.new.len()) as u64).sum::<u64>();
        let rest = (!rest.is_empty()).then(|| {
            let total = signed(rest.iter().map(|it| it.latency_s.new - it.latency_s.old).sum());
            format!(" Smaller changes: {}, {total} in all, which --all lists.", rest.len())
        });
        [
            text::paragraph(&format!("{old} to {new} on {}: estimates, not measurements", chip.target)),
            text::wrapped(options),
            text::figures([["", "old", "new", "change"].map(str::to_owned)].into_iter().chain(totals), 1..4),
            if listed.is_empty() { String::new() } else { text::figures_and_sentences(lines, 0..4) },
            text::paragraph(&format!("Unchanged: {}.{}", text::count(same, "kernel"), rest.unwrap_or_default())),
        ]
    }

    /// The figures and the kernels, then a line for each choice that changed.
    fn lines(&self, change: &Change) -> Vec<[String; 6]> {
        let Change { kind, times, kernels, latency_s: Pair { old, new }, .. } = change;
        let sides = [&kernels.old, &kernels.new].into_iter().filter(|side| !side.is_empty());
        let what = sides.map(|side| self.listing(side)).dedup().join(" -> ");
        let first = [signed(new - old), times.to_string(), si(*old, "s"), si(*new, "s"), kind.to_string(), what];
        let mut named = kernels.new.iter().chain(&kernels.old);
        let source = named.find_map(|it| Some(format!("{} at {}", it.name, it.sources.first()?)));
        let choices = match (&kernels.old[..], &kernels.new[..]) {
            ([old], [new]) => vec![
                ("tile ", [&old.tile, &new.tile]),
                ("layout ", [&old.layout, &new.layout]),
                ("", [&old.mapping, &new.mapping]),
            ],
            _ => Vec::new(),
        };
        let choices = choices.into_iter().filter(|(_, [old, new])| old != new);
        let details =
            source.into_iter().chain(choices.map(|(what, [old, new])| format!("{what}{old} -> {new}"))).join("; ");
        let mut second = <[String; 6]>::default();
        second[5] = details;
        [first, second].into_iter().filter(|line| !line[5].is_empty()).collect()
    }

    fn listing(&self, kernels: &[Kernel]) -> String {
        match kernels.len() {
            _ if self.in_full => kernels.iter().map(|it| format!("{} ({})", it.name, it.ops)).join(", "),
            ..=MOST_KERNELS => kernels.iter().map(|it| abridge(&it.ops)).join(" | "),
            many => format!("{many} kernels"),
        }
    }
}

fn signed(seconds: f64) -> String {
    format!("{}{}", if seconds < 0.0 { "-" } else { "+" }, si(seconds.abs(), "s"))
}

/// An option's value, without JSON's punctuation.
fn word(value: &Value) -> String {
    match value {
        Value::Null => "not given".to_owned(),
        Value::String(text) => text.clone(),
        Value::Array(items) if items.is_empty() => "none".to_owned(),
        Value::Array(items) => items.iter().map(word).join(", "),
        _ => value.to_string(),
    }
}
