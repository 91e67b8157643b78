//! E-graphs of kernels as one SVG picture. A box is a class, and each line in it a node.

use fusewright_lang::printable;
use fusewright_passes::{KernelGraph, KernelNode};
use itertools::Itertools;
use maud::{Markup, html};

use super::chart::px;
use super::graph::curve;
use super::layout::{Point, lay_out};
use crate::render::text::{abridge, si};
use crate::{Diagnostic, Result};

/// Laying out more takes many seconds, and nobody could read the result.
const MOST_CLASSES: usize = 120;

const WIDTH: f64 = 300.0;
const LINE: f64 = 15.0;
const HEADING: f64 = 40.0;

const STYLE: &str = "text{font:11px monospace;fill:#555}.chosen{fill:#000;font-weight:bold}.heading{font-size:14px;fill:#000}\
                     rect{fill:#fff;stroke:#999;stroke-dasharray:4 3}rect.live{fill:#eef4ff;stroke:#26b;stroke-dasharray:none}\
                     path{fill:none;stroke:#ccc}path.live{stroke:#26b;stroke-width:1.5}.end{text-anchor:end}";

pub fn draw(egraphs: &[KernelGraph]) -> Result<String> {
    let classes = egraphs.iter().map(shown_classes).collect_vec();
    let count: usize = classes.iter().map(Vec::len).sum();
    if count > MOST_CLASSES {
        let message = format!(
            "the e-graphs have {count} classes, and a picture holds {MOST_CLASSES}; draw one block of the program, or write a .json file"
        );
        return Err(Diagnostic::new(message).into());
    }
    let (mut size, mut panels) = ([0.0, 0.0], Vec::new());
    for (egraph, classes) in egraphs.iter().zip(&classes) {
        let (panel, [width, height]) = panel(egraph, classes);
        panels.push(html! { g transform={ "translate(0 " (px(size[1])) ")" } { (panel) } });
        size = [width.max(size[0]).max(2.0 * WIDTH), size[1] + height];
    }
    let picture = html! {
        svg class="e-graph" xmlns="http://www.w3.org/2000/svg" width=(size[0]) height=(size[1]) style="background:#fff" {
            style { (STYLE) }
            @for panel in panels { (panel) }
        }
    };
    Ok(picture.into_string() + "\n")
}

/// The nodes of each class. One that only uses another class is drawn as that class.
fn shown_classes(egraph: &KernelGraph) -> Vec<&[KernelNode]> {
    egraph
        .nodes
        .chunk_by(|a, b| a.class == b.class)
        .filter(|nodes| !matches!(nodes, [only] if only.label == "use"))
        .collect()
}

/// One e-graph under its heading, and its size.
fn panel(egraph: &KernelGraph, classes: &[&[KernelNode]]) -> (Markup, Point) {
    let used = |&class: &usize| egraph.nodes.iter().find(|node| node.class == class)?.children.first().copied();
    let shown = |class: usize| classes.iter().position(|nodes| nodes[0].class == class);
    let boxed = |class: usize| std::iter::successors(Some(class), used).take(3).find_map(shown);
    let reads = classes.iter().enumerate().flat_map(|(to, nodes)| {
        nodes
            .iter()
            .flat_map(move |node| node.children.iter().filter_map(move |&it| Some(((boxed(it)?, to), node.is_chosen))))
    });
    let edges = reads.filter(|((from, to), _)| from != to).sorted_by_key(|&(edge, is_chosen)| (edge, !is_chosen));
    let (edges, are_chosen): (Vec<_>, Vec<_>) = edges.dedup_by(|a, b| a.0 == b.0).unzip();
    let sizes = classes.iter().map(|nodes| [WIDTH, LINE * (nodes.len() + 1) as f64 + 8.0]).collect_vec();
    let layout = (!sizes.is_empty()).then(|| lay_out(&sizes, &edges));
    let heading = match egraph.forms {
        1 => "The kernels of a program or a region. Costs are estimates, and ~ marks a rough one.".to_owned(),
        forms => format!("A site in {forms} forms. Form 0 is the written one."),
    };
    let panel = html! {
        text.heading x="4" y="24" { (heading) }
        @if let Some(layout) = &layout {
            g transform={ "translate(0 " (HEADING) ")" } {
                @for (route, is_chosen) in layout.routes.iter().zip(are_chosen) { path.live[is_chosen] d=(curve(route)) {} }
                @for ((nodes, [x, y]), [width, height]) in classes.iter().zip(&layout.centres).zip(&sizes) {
                    g transform={ "translate(" (px(x - width / 2.0)) " " (px(y - height / 2.0)) ")" } {
                        rect.live[nodes.iter().any(|node| node.is_chosen)] width=(width) height=(height) rx="5" {}
                        text x="6" y=(LINE) { (printable(&nodes[0].value, 43)) }
                        @for (line, node) in (2_u32..).zip(*nodes) { (row(node, egraph.forms > 1, LINE * f64::from(line))) }
                    }
                }
            }
        }
    };
    let [width, height] = layout.map_or([0.0; 2], |layout| layout.size);
    (panel, [width, height + HEADING])
}

fn row(node: &KernelNode, names_form: bool, y: f64) -> Markup {
    let cost = match node.score_s {
        None => "refused".to_owned(),
        Some(0.0) => String::new(),
        Some(seconds) => format!("{}{}", if node.is_rough { "~" } else { "" }, si(seconds, "s")),
    };
    let form = if names_form { format!("{}: ", node.form) } else { String::new() };
    html! {
        text.chosen[node.is_chosen] x="6" y=(y) { title { (node.label) } (form) (printable(&abridge(&node.label), 30)) }
        text.end.chosen[node.is_chosen] x=(WIDTH - 6.0) y=(y) { (cost) }
    }
}
