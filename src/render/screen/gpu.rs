//! What `bench` found on a GPU: the values, the whole run beside its estimate and its peers, and the kernels.

use super::benchmark::{error, kernel_table};
use super::text::{self, count, si};
use crate::gpu::{Benchmark, Time, Winner};

impl Benchmark {
    /// What `fusewright bench` prints for a program of this name.
    pub fn screen(&self, name: &str, in_full: bool) -> String {
        let title = match &self.gpu {
            Some(gpu) => format!("{name} for {}, measured on {gpu}", self.target),
            None => format!("{name} for {}, run in Triton's interpreter: nothing is timed", self.target),
        };
        let row = |label: &str, figure: String, remark: String| [label.to_owned(), figure, remark];
        let values = |error| row("values", "agree".to_owned(), format!("within {error:.1e} of the written program's"));
        let mut rows = Vec::from_iter(self.error.map(values));
        let measured_s = self.time.measured_s;
        if let Some((least, median)) = measured_s.zip(self.time.median_s) {
            let remark = format!("the least in {}; median {}", method(&self.time), si(median, "s"));
            rows.push(row("measured", si(least, "s"), remark));
        }
        let off_by = measured_s.map(|measured_s| format!("off by {}", error(self.latency_s, measured_s)));
        rows.push(row("estimate", si(self.latency_s, "s"), off_by.unwrap_or_default()));
        rows.extend(self.peers.iter().filter_map(|peer| {
            let (theirs, ours) = peer.time.measured_s.zip(measured_s)?;
            let remark = format!("{:.2} times ours, in {}", theirs / ours, method(&peer.time));
            Some(row(peer.name, si(theirs, "s"), remark))
        }));
        rows.extend(self.tuned.iter().map(|winners| {
            let saved = winners.iter().map(|Winner { untuned_s, measured_s, .. }| untuned_s - measured_s);
            let kernels = count(winners.iter().map(|it| it.kernels.len() as u64).sum::<u64>(), "kernel");
            row(
                "tuning",
                si(saved.fold(0.0, |all, it| all + it), "s"),
                format!("saved in each run, by pinning {kernels}"),
            )
        }));
        let (kernels, warnings) =
            (kernel_table(&self.kernels, self.kernel_runs, in_full), text::warnings(&self.warnings));
        text::sections([text::paragraph(&title), text::wrapped(rows), kernels, text::wrapped(warnings)])
    }
}

fn method(time: &Time) -> String {
    count(time.runs as u64, "run") + if time.captured { " as a CUDA graph" } else { ", with the host's time" }
}
