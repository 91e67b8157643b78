//! The table of kernels, with a row for each class.

use fusewright_lang::printable;
use maud::{Markup, html};

use super::parts::{bar, figure, quantity, section, table};
use super::profile::{MOST_CLASSES, Profile};
use super::sources::Sources;
use crate::render::text::{abridge, si};
use crate::report::{Class, Kernel};

pub fn list(profile: &Profile<'_>, sources: &Sources<'_>) -> Markup {
    let headings =
        ["Kernel", "Bound", "Time", "Count", "Each", "Energy", "Rate", "Off chip", "On chip", "Schedule", "Source"];
    let caption = "Kernels that do the same work under the same schedule share a row. Time is for all of them, less \
                   what prefetching hides. The figures after the count are for one launch, and on chip is for one core.";
    let body = html! {
        (table(&headings, 2..9, html! { @for class in profile.listed() { (row(profile, class, sources)) } }))
        @if profile.classes.len() > MOST_CLASSES {
            p.caption { "The table and the roofline show the " (MOST_CLASSES) " dearest of " (profile.classes.len()) " rows." }
        }
    };
    section("kernels", "Kernels", caption, body)
}

fn row(profile: &Profile<'_>, class: &Class<'_>, sources: &Sources<'_>) -> Markup {
    let run = profile.first(class);
    let Kernel { name, ops, kind, bound, tile, layout, mapping, .. } = run.kernel;
    let busy = run.kernel.time.terms().into_iter().filter(|&(_, time_s)| time_s > 0.0);
    let busy: String = busy.map(|(term, time_s)| format!("\n{term} busy for {}", si(time_s, "s"))).collect();
    html! {
        tr id={ "k" (run.kernel.class) } {
            td.kernel data-tip={ (kind) "\n" (printable(ops, 400)) } { b { (name) } " " small { (abridge(ops)) } }
            td.whole { i class={ "dot " (bound) } {} (bound) }
            (figure(class.total_s, html! { (profile.share(class.total_s)) (bar(bound, class.total_s / profile.report.latency_s)) }))
            (figure(class.launches() as f64, class.launches()))
            (figure(run.kernel.latency_s, html! { span data-tip={ (name) (busy) } { (si(run.kernel.latency_s, "s")) } }))
            (quantity(run.kernel.energy_j, "J"))
            (quantity(run.operations_per_s(), "OP/s"))
            (quantity(run.kernel.dram_bytes as f64, "B"))
            (quantity(run.kernel.onchip_bytes as f64, "B"))
            td.schedule { (tile) " " small { (layout) @if !mapping.is_empty() { ", " (mapping) } } }
            td.source { (sources.links(class)) }
        }
    }
}
