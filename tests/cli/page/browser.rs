//! Pages in headless Chromium, which must be on the `PATH`. `.ci/run` runs these.

use std::fs;
use std::process::Command;

use itertools::Itertools;
use serde::Deserialize;

use super::{HOSTILE, hostile_pages};
use crate::Sandbox;

/// What `probe.js` reports.
#[derive(Deserialize)]
struct Seen {
    errors: Vec<String>,
    requests: Vec<String>,
    /// By column of figures, its values after one click and after two.
    sorts: Vec<[Vec<f64>; 2]>,
    tips: Vec<String>,
    text: String,
    dead_links: Vec<String>,
    intruders: usize,
    overflow: i64,
}

#[test]
#[ignore = "needs Chromium"]
fn pages_sort_load_nothing_and_keep_names_as_text() {
    let sandbox = Sandbox::new();
    for page in hostile_pages(&sandbox) {
        let seen = open(&sandbox, &page);
        assert_eq!([seen.errors, seen.requests, seen.dead_links], [[""; 0]; 3]);
        assert_eq!((seen.intruders, seen.overflow), (0, 0));
        assert!(seen.text.contains(HOSTILE));
        assert!(!seen.tips.is_empty() && seen.tips.iter().all(|tip| !tip.is_empty()));
        assert!(seen.sorts.iter().any(|[once, twice]| once != twice));
        for [once, twice] in seen.sorts {
            assert!(once.iter().rev().is_sorted() && twice.is_sorted(), "{once:?}, then {twice:?}");
        }
    }
}

#[test]
#[ignore = "needs Chromium"]
fn the_probe_notices_a_request_and_an_error() {
    let sandbox = Sandbox::new();
    let page = super::page(&sandbox, "compile dense.fw");
    let seen = open(&sandbox, &page.replace("<main>", "<main><img src=missing.png><script>missing()</script>"));
    assert!(!seen.requests.is_empty());
    assert_eq!((seen.errors.len(), seen.intruders), (1, 1));
}

fn open(sandbox: &Sandbox, page: &str) -> Seen {
    let probe = format!("<script>{}</script><title>", include_str!("probe.js"));
    sandbox.write("probed.html", page.replacen("<title>", &probe, 1));
    let profile = tempfile::TempDir::new().unwrap();
    let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                 --disable-component-update --disable-sync --window-size=1280,800 --virtual-time-budget=2000 --dump-dom";
    let output = Command::new("chromium")
        .args(flags.split_whitespace().chain(is_root(sandbox).then_some("--no-sandbox")))
        .arg(format!("--user-data-dir={}", profile.path().display()))
        .arg(sandbox.path("probed.html"))
        .output()
        .expect("`chromium` is on the PATH");
    let [document, log] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    let report = document.split(['<', '>']).filter(|text| text.starts_with('{')).exactly_one();
    serde_json::from_str(report.unwrap_or_else(|_| panic!("the probe did not finish\n{log}"))).unwrap()
}

/// Chromium's own sandbox does not start for root.
#[cfg(unix)]
fn is_root(sandbox: &Sandbox) -> bool {
    std::os::unix::fs::MetadataExt::uid(&fs::metadata(sandbox.path(".")).unwrap()) == 0
}

#[cfg(not(unix))]
fn is_root(_: &Sandbox) -> bool {
    false
}
