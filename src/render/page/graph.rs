//! The fused graph, with each repeated block drawn once.
//!
//! A model is mostly a long chain, so it is cut into panels that stand side by side. That also bounds the layout's time.

use std::ops::Range;

use fusewright_lang::printable;
use itertools::Itertools;
use maud::{Markup, html};

use super::chart::px;
use super::fold::Stretch;
use super::layout::{Point, lay_out};
use super::parts::{legend, section};
use super::profile::Profile;
use crate::render::text::{abridge, count, si};

const MOST_PANELS: usize = 24;
const MOST_KERNELS: usize = 12;
/// Of the kernels outside a panel that it reads, the latest are drawn.
const MOST_OUTSIDERS: usize = 4;

const KERNEL: Point = [184.0, 40.0];
const OUTSIDER: Point = [104.0, 20.0];

/// Some of the first copy of a stretch.
struct Panel {
    stretch: Stretch,
    kernels: Range<usize>,
}

pub fn draw(profile: &Profile<'_>) -> Markup {
    let panels = profile.stretches.iter().flat_map(|&stretch| {
        let Range { start, end } = stretch.first_copy();
        let length = stretch.period.div_ceil(stretch.period.div_ceil(MOST_KERNELS));
        (start..end).step_by(length).map(move |first| Panel { stretch, kernels: first..end.min(first + length) })
    });
    let panels = panels.collect_vec();
    let dearest = panels.iter().sorted_by(|a, b| b.time_s(profile).total_cmp(&a.time_s(profile)));
    let shown = dearest.take(MOST_PANELS).sorted_by_key(|panel| panel.kernels.start);
    let caption = "Each box is a kernel, and each arrow a tensor that passes between two. Panels follow the order of \
                   launch, and a dashed name is a kernel of an earlier one. A block that repeats is drawn once, with \
                   the share of the time that all its copies take.";
    let body = html! {
        (legend(profile.bounds().map(|bound| (bound, format!("bound by {bound}")))))
        svg.definitions {
            marker #arrow viewBox="0 0 8 8" refX="8" refY="4" markerWidth="6" markerHeight="6" orient="auto" {
                path d="M0 0L8 4L0 8z" {}
            }
        }
        div.panels { @for panel in shown { (panel.draw(profile)) } }
        @if panels.len() > MOST_PANELS {
            p.caption { "These are the " (MOST_PANELS) " dearest of " (panels.len()) " panels." }
        }
    };
    section("graph", "Fused graph", caption, body)
}

impl Panel {
    fn time_s(&self, profile: &Profile<'_>) -> f64 {
        self.kernels.clone().map(|kernel| self.copies_s(profile, kernel)).sum()
    }

    /// The time of a kernel and of those that are folded into it.
    fn copies_s(&self, profile: &Profile<'_>, kernel: usize) -> f64 {
        profile.runs[kernel..self.stretch.all().end].iter().step_by(self.stretch.period).map(|run| run.time_s).sum()
    }

    fn draw(&self, profile: &Profile<'_>) -> Markup {
        let producers = |kernel: usize| profile.runs[kernel].traced.producers.iter().copied();
        let outsiders = self.kernels.clone().flat_map(producers).filter(|it| !self.kernels.contains(it));
        let outsiders = outsiders.sorted().dedup().collect_vec();
        let undrawn = outsiders.len().saturating_sub(MOST_OUTSIDERS);
        let nodes = outsiders[undrawn..].iter().copied().chain(self.kernels.clone()).collect_vec();
        let node = |kernel| nodes.binary_search(&kernel).ok();
        let edges = self.kernels.clone().flat_map(|to| producers(to).filter_map(move |from| node(from).zip(node(to))));
        let sizes = nodes.iter().map(|it| if self.kernels.contains(it) { KERNEL } else { OUTSIDER }).collect_vec();
        let layout = lay_out(&sizes, &edges.collect_vec());
        let (Stretch { copies, period, start }, [width, height]) = (self.stretch, layout.size);
        html! {
            figure.repeated[copies > 1] {
                figcaption {
                    @if copies > 1 {
                        b { "× " (copies) } " · "
                        @if self.kernels.len() < period {
                            (self.kernels.start - start + 1) " to " (self.kernels.end - start) " of "
                        }
                        (count(period as u64, "kernel"))
                    } @else {
                        (count(self.kernels.len() as u64, "kernel"))
                    }
                    ", " (profile.share(self.time_s(profile))) " of the time"
                }
                svg width=(width) viewBox={ "0 0 " (width) " " (height) } {
                    @for route in &layout.routes { path.edge d=(curve(route)) {} }
                    @for ((&kernel, [x, y]), [width, height]) in nodes.iter().zip(layout.centres).zip(sizes) {
                        g transform={ "translate(" (px(x - width / 2.0)) " " (px(y - height / 2.0)) ")" } {
                            (self.node(profile, kernel))
                        }
                    }
                }
                @if undrawn > 0 { p.caption { "Also reads " (count(undrawn as u64, "earlier kernel")) "." } }
            }
        }
    }

    fn node(&self, profile: &Profile<'_>, position: usize) -> Markup {
        let run = &profile.runs[position];
        let kernel = run.kernel;
        html! {
            a href=[profile.link(run)] class=(kernel.bound) data-tip=(run.tip()) {
                @if self.kernels.contains(&position) {
                    rect.node width=(KERNEL[0]) height=(KERNEL[1]) rx="5" {}
                    text.name x="8" y="16" {
                        (printable(&kernel.name, 15))
                        @if kernel.count > 1 { " ×" (kernel.count) }
                    }
                    text.end x=(KERNEL[0] - 8.0) y="16" {
                        (si(kernel.latency_s, "s")) " · " (profile.share(self.copies_s(profile, position)))
                    }
                    text x="8" y="32" { (printable(&abridge(&kernel.ops), 30)) }
                } @else {
                    rect.outsider width=(OUTSIDER[0]) height=(OUTSIDER[1]) rx="10" {}
                    text.middle x=(OUTSIDER[0] / 2.0) y="14" { (printable(&kernel.name, 17)) }
                }
            }
        }
    }
}

/// A path from the first point to the last that rounds the corners between.
pub fn curve(route: &[Point]) -> String {
    let show = |[x, y]: Point| format!("{} {}", px(x), px(y));
    let between = |a: Point, b: Point| show([0, 1].map(|axis| a[axis].midpoint(b[axis])));
    let (Some(&first), Some(&last)) = (route.first(), route.last()) else { return String::new() };
    let corners =
        route.iter().tuple_windows().map(|(&a, &b, &c)| format!("L{}Q{} {}", between(a, b), show(b), between(b, c)));
    format!("M{}{}L{}", show(first), corners.format(""), show(last))
}
