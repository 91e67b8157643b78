//! The report on one screen: totals, their terms, the dearest kernels, then the warnings.
//!
//! The list of kernels gives way to fit. No warning is ever left out.

use crate::report::Kernel;
use crate::text::{abridge, basis};
use crate::{Objective, Report};
use comfy_table::{CellAlignment, ContentArrangement};
use fusewright_lang::printable;
use indexmap::IndexMap;
use itertools::Itertools;

use super::text::{self, percent, si};
use super::{service, terminal};

const ROWS: usize = 30;
const FEWEST_KERNELS: usize = 3;
/// A narrower screen has no room for the kernels' sources.
const COLUMNS_FOR_SOURCES: usize = 80;

impl Report {
    /// What `fusewright compile` prints for a program of this name. With `in_full`, no kernel is left out or cut short.
    pub fn screen(&self, name: &str, in_full: bool) -> String {
        render(name, self, in_full)
    }
}

fn render(name: &str, report: &Report, in_full: bool) -> String {
    let is_usual = report.objective == Objective::default().to_string();
    let aim = if is_usual { String::new() } else { format!(", for least {}", report.objective) };
    let title = text::paragraph(&format!("{name} on {}{aim}: estimates, not measurements", report.target));
    let (totals, warnings) = (totals(report), warnings(report));
    // The title, three gaps, and the first and last lines of the list.
    let taken = totals.lines().count() + warnings.lines().count() + 6;
    let room = (!in_full).then(|| (ROWS.saturating_sub(taken) / 2).max(FEWEST_KERNELS));
    [title, totals, kernels(report, room), warnings].iter().filter(|section| !section.is_empty()).join("\n\n")
}

fn totals(report: &Report) -> String {
    let Report { latency_s, energy_j, .. } = *report;
    let rate = |amount: f64, unit| si(if amount > 0.0 { amount / latency_s } else { 0.0 }, unit);
    let (macs, traffic) = (report.macs as f64, report.dram_bytes as f64);
    let bounds =
        terms(report.bound_s.iter().map(|(bound, &time)| (bound.as_str(), time)), |time| percent(time, latency_s));
    let causes = terms(report.energy.terms(), |energy| percent(energy, energy_j));
    let gain = if latency_s > 0.0 { report.unfused_latency_s / latency_s } else { 1.0 };
    let (fit, capacity) =
        (if report.fits { "fits in" } else { "DOES NOT FIT in" }, report.memory_capacity_bytes as f64);
    let rows = [
        (
            "latency",
            si(latency_s, "s"),
            format!("bound by {bounds}; roofline floor {}", si(report.latency_floor_s, "s")),
        ),
        ("", String::new(), format!("busy: {}", terms(report.time.terms(), |time| percent(time, latency_s)))),
        ("energy", si(energy_j, "J"), format!("{}: {causes}", rate(energy_j, "W"))),
        (
            "kernels",
            report.kernel_count.to_string(),
            format!("{gain:.2}x as fast as unfused ({})", si(report.unfused_latency_s, "s")),
        ),
        ("work", si(macs, "MAC"), rate(2.0 * macs, "OP/s")),
        ("off chip", si(traffic, "B"), [rate(traffic, "B/s")].into_iter().chain(savings(report)).join("; ")),
        (
            "memory",
            si(report.peak_memory_bytes as f64, "B"),
            format!("{fit} {}{}", si(capacity, "B"), memory_remark(report)),
        ),
    ];
    let trust = [
        ("trust", "latency".to_owned(), basis(&report.trust.latency, latency_s, "s")),
        ("", "energy".to_owned(), basis(&report.trust.energy, energy_j, "J")),
    ];
    let rows = rows.into_iter().chain(service::lines(&report.service)).chain(trust);
    text::wrapped(rows.map(|(label, figure, remark)| [label.to_owned(), figure, remark]))
}

/// What memory planning keeps on chip, and what it hides.
fn savings(report: &Report) -> impl Iterator<Item = String> {
    let kept = report.kernels.iter().map(|kernel| kernel.kept_bytes).max().filter(|&bytes| bytes > 0);
    let kept = kept.map(|bytes| format!("up to {} stays on chip", si(bytes as f64, "B")));
    kept.into_iter().chain((report.overlap_s > 0.0).then(|| format!("prefetch hides {}", si(report.overlap_s, "s"))))
}

/// The terms that are not zero, the greatest first.
pub fn terms<'a>(terms: impl IntoIterator<Item = (&'a str, f64)>, show: impl Fn(f64) -> String) -> String {
    let present = terms.into_iter().filter(|&(_, value)| value > 0.0).sorted_by(|a, b| b.1.total_cmp(&a.1));
    let list = present.map(|(name, value)| format!("{name} {}", show(value))).join(", ");
    if list.is_empty() { "nothing".to_owned() } else { list }
}

fn warnings(report: &Report) -> String {
    text::wrapped(report.warnings.iter().map(|warning| ["warning:".to_owned(), warning.clone()]))
}

/// The kernels of one class, which are listed as one.
struct Group<'a> {
    first: &'a Kernel,
    names: Vec<&'a str>,
    sources: Vec<&'a str>,
    count: u128,
    latency_s: f64,
}

/// Two lines for each of at most `room` groups: what it costs and computes, then how it is scheduled.
fn kernels(report: &Report, room: Option<usize>) -> String {
    let groups = groups(&report.kernels);
    if groups.is_empty() {
        return String::new();
    }
    let (shown, rest) = groups.split_at(room.unwrap_or(usize::MAX).min(groups.len()));
    let header = ["time", "count", "each", "bound", "ops", "source"].map(str::to_owned);
    let rows = shown.iter().map(|group| group.row(report.latency_s, room.is_none()));
    let width = if room.is_some() { terminal::text_width() } else { usize::MAX };
    let mut rows = [header].into_iter().chain(rows).collect_vec();
    if width < COLUMNS_FOR_SOURCES {
        rows.iter_mut().for_each(|[.., sources]| sources.clear());
    }
    let mut table = text::table(rows);
    table.set_content_arrangement(ContentArrangement::Disabled);
    table.column_iter_mut().take(3).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    let schedules = [None].into_iter().chain(shown.iter().map(|group| Some(group.schedule(room.is_none()))));
    let lines = table.lines().zip(schedules).flat_map(|(row, schedule)| [row].into_iter().chain(schedule));
    let others = (!rest.is_empty()).then(|| {
        let share = percent(rest.iter().map(|group| group.latency_s).sum(), report.latency_s);
        let count = text::count(rest.iter().map(|group| group.count).sum::<u128>(), "more kernel");
        format!("{share:>4}  in {count}, which --all lists")
    });
    lines.chain(others).map(|line| printable(line.trim_end(), width)).join("\n")
}

/// The dearest first.
fn groups(kernels: &[Kernel]) -> Vec<Group<'_>> {
    let mut classes = IndexMap::new();
    for kernel in kernels {
        let empty = Group { first: kernel, names: Vec::new(), sources: Vec::new(), count: 0, latency_s: 0.0 };
        let group = classes.entry(kernel.class).or_insert(empty);
        group.names.push(&kernel.name);
        group.sources.extend(kernel.sources.iter().map(String::as_str));
        group.count += u128::from(kernel.count);
        group.latency_s += kernel.count as f64 * (kernel.latency_s - kernel.overlap_s);
    }
    classes.into_values().sorted_by(|a, b| b.latency_s.total_cmp(&a.latency_s)).collect()
}

impl Group<'_> {
    fn row(&self, total_s: f64, in_full: bool) -> [String; 6] {
        let Kernel { latency_s, bound, ops, .. } = self.first;
        let ops = if in_full { ops.clone() } else { abridge(ops) };
        let (share, sources) = (percent(self.latency_s, total_s), lines_by_file(&self.sources));
        [share, self.count.to_string(), si(*latency_s, "s"), bound.clone(), ops, sources]
    }

    fn schedule(&self, in_full: bool) -> String {
        let Kernel { tile, layout, mapping, .. } = self.first;
        let names = if in_full { format!("{}: ", self.names.join(", ")) } else { String::new() };
        format!("      {names}tile {tile}, layout {layout}, {mapping}").trim_end_matches(", ").to_owned()
    }
}

/// Names each file once: `mlp.fw:8,9 layers.fw:3`.
fn lines_by_file(sources: &[&str]) -> String {
    let mut files = IndexMap::<_, Vec<u32>>::new();
    for &source in sources {
        let place = source.rsplit_once(':').and_then(|(file, line)| Some((file, Some(line.parse::<u32>().ok()?))));
        let (file, line) = place.unwrap_or((source, None));
        files.entry(file).or_default().extend(line);
    }
    let show = |(file, lines): (&str, Vec<u32>)| match &lines[..] {
        [] => file.to_owned(),
        _ => format!("{file}:{}", lines.iter().sorted().dedup().format(",")),
    };
    files.into_iter().map(show).join(" ")
}

fn memory_remark(report: &Report) -> String {
    let each = if report.devices > 1 { format!(" on each of {} devices", report.devices) } else { String::new() };
    if report.fits {
        return each;
    }
    let (over, least) = (si(report.memory_shortfall_bytes as f64, "B"), report.least_devices);
    format!("{each}, by {over}; needs at least {least} chips, if split evenly")
}
