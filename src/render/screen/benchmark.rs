//! Measured times beside their estimates: the whole run, then each class of kernels, the slowest first.

use itertools::Itertools;

use super::grid::{self, Column};
use super::text::{self, count, percent, si};
use crate::native::{Benchmark, KernelTime};
use crate::render::text::abridge;

/// The classes that are listed, unless all are asked for.
const CLASSES: usize = 16;

/// Equal kernels that ran, with the seconds of all their launches in one run.
struct Class<'a> {
    first: &'a KernelTime,
    launches: u64,
    measured_s: f64,
    estimate_s: f64,
}

impl Benchmark {
    /// What `fusewright bench` prints for a program of this name.
    #[doc(hidden)]
    pub fn screen(&self, name: &str, in_full: bool) -> String {
        let Self { measured_s, median_s, latency_s, .. } = *self;
        let title =
            format!("{name} for {}, measured on {} of this machine", self.target, count(self.threads as u64, "thread"));
        let [runs, warm_up] = [self.runs, self.warm_up_runs].map(|runs| count(runs as u64, "run"));
        let totals = [
            (
                "measured",
                measured_s,
                format!("the least of {runs}, after {warm_up} to warm up; median {}", si(median_s, "s")),
            ),
            ("estimate", latency_s, format!("off by {}", error(latency_s, measured_s))),
        ];
        let totals = totals.map(|(label, seconds, remark)| [label.to_owned(), si(seconds, "s"), remark]);
        let warnings = text::wrapped(text::warnings(&self.warnings));
        text::sections([
            text::paragraph(&title),
            text::wrapped(totals),
            kernel_table(&self.kernels, self.kernel_runs, in_full),
            warnings,
        ])
    }
}

/// The kernels that were timed, each in so many runs.
pub(super) fn kernel_table(kernels: &[KernelTime], runs: usize, in_full: bool) -> String {
    let classes = classes(kernels);
    if classes.is_empty() {
        return String::new();
    }
    let total_s = classes.iter().map(|class| class.measured_s).sum();
    let (shown, rest) = classes.split_at(if in_full { classes.len() } else { classes.len().min(CLASSES) });
    let figures = |heading, cell: &dyn Fn(&Class<'_>) -> String| Column::figures(heading, shown.iter().map(cell));
    let words =
        |heading, cell: &dyn Fn(&KernelTime) -> String| Column::words(heading, shown.iter().map(|it| cell(it.first)));
    let times = vec![
        figures("time", &|it| percent(it.measured_s, total_s)),
        figures("count", &|it| it.launches.to_string()),
        figures("measured", &|it| si(it.measured_s / it.launches as f64, "s")),
        figures("estimate", &|it| si(it.estimate_s / it.launches as f64, "s")),
        figures("off by", &|it| error(it.estimate_s, it.measured_s)),
    ];
    let ops = |kernel: &KernelTime| if in_full { kernel.ops.clone() } else { abridge(&kernel.ops) };
    let schedules = vec![words("tile", &|it| it.tile.clone()), words("ops", &ops)];
    let table = grid::render(&[words("kernel", &|it| it.name.clone())], &[times, schedules]);
    let others = (!rest.is_empty()).then(|| {
        let share = percent(rest.iter().map(|class| class.measured_s).sum(), total_s);
        let launches = rest.iter().map(|class| u128::from(class.launches)).sum::<u128>();
        format!("{share} is in {}, which --all lists.", count(launches, "more kernel"))
    });
    let method = format!("Each kernel's time is its least in {runs} more runs. Equal kernels share a row.");
    format!("{table}\n\n{}", text::notes(others.into_iter().chain([method])))
}

fn classes(kernels: &[KernelTime]) -> Vec<Class<'_>> {
    let mut classes = indexmap::IndexMap::new();
    for (kernel, measured_s) in kernels.iter().filter_map(|kernel| Some((kernel, kernel.measured_s?))) {
        let class = classes.entry(kernel.class).or_insert(Class {
            first: kernel,
            launches: 0,
            measured_s: 0.0,
            estimate_s: 0.0,
        });
        let launches = kernel.count.max(1);
        class.launches = class.launches.saturating_add(launches);
        class.measured_s += measured_s * launches as f64;
        class.estimate_s += kernel.latency_s * launches as f64;
    }
    classes.into_values().sorted_by(|a, b| b.measured_s.total_cmp(&a.measured_s)).collect()
}

pub(super) fn error(estimate: f64, measured: f64) -> String {
    format!("{:+.0}%", 100.0 * (estimate / measured - 1.0))
}
