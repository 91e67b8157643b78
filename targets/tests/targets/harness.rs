//! Turns a whole program into one kernel, and schedules it.

use std::sync::Arc;

use fusewright_graph::Graph;
use fusewright_kernel::{Body, BufferKind, Cost, Kernel, Launch, Layout, Request, Target, is_fusible};
use fusewright_lang::Options;
use fusewright_lang::dsl::{NoImports, lower};
use fusewright_targets::Chip;
use itertools::Itertools;

/// One chip of each family.
pub const FAMILIES: [&str; 3] = ["h100", "tpu-v5e", "edge-npu"];

/// Chips of ordinary proportions, for what need not hold of a wafer or of a chip on USB.
pub const MAINSTREAM: [&str; 5] = ["a100", "h100", "tpu-v4", "tpu-v5e", "edge-npu"];

/// A built-in chip with overrides, each written `key=value`.
pub fn chip(name: &str, overrides: &[&str]) -> Chip {
    Chip::parse(name, Chip::builtin_text(name).unwrap(), &pairs(overrides)).unwrap()
}

pub fn pairs(overrides: &[&str]) -> Vec<(String, String)> {
    overrides.iter().map(|pair| pair.split_once('=').unwrap()).map(|(key, value)| (key.into(), value.into())).collect()
}

/// A program of the `kernels` directory.
pub fn kernel(name: &str, dims: &[(&str, i64)]) -> Arc<Body> {
    let path = format!("{}/tests/targets/kernels/{name}.fw", env!("CARGO_MANIFEST_DIR"));
    body(&std::fs::read_to_string(path).unwrap(), dims)
}

/// The whole of a program as one body, in one pass if it can be.
pub fn body(source: &str, dims: &[(&str, i64)]) -> Arc<Body> {
    let options = dims.iter().fold(Options::default(), |options, &(name, value)| options.with_dim(name, value));
    let graph: Graph = lower("kernel.fw", source, &options, &mut NoImports).unwrap().graph;
    let ops = graph.ids().filter(|&id| is_fusible(&graph[id].op)).collect_vec();
    let roots = graph.outputs().iter().map(|output| output.value).collect_vec();
    let body = Kernel::build(&graph, &ops, &roots).unwrap().body;
    let has_products = body.products().next().is_some();
    Arc::new(body.online().filter(|_| has_products).unwrap_or(body).skipping_masked_tiles())
}

/// The body with the channels of its images innermost.
pub fn channels_last(body: &Body, chip: &Chip) -> Arc<Body> {
    let layouts = body.buffers().iter().map(|buffer| {
        let is_image = buffer.kind == BufferKind::Activation && buffer.ty.rank() == 4;
        let order = is_image.then(|| chip.preferred_order(&buffer.ty, Some(1))).flatten();
        order.map_or_else(|| buffer.layout.clone(), |order| Layout { order, tile: None })
    });
    Arc::new(body.with_layouts(layouts))
}

pub fn schedule(chip: &Chip, body: &Arc<Body>) -> Vec<Launch> {
    chip.schedule(body, &Request::default()).unwrap()
}

/// The cost of a body that takes one launch.
pub fn cost(chip: &Chip, body: &Arc<Body>) -> Cost {
    schedule(chip, body).into_iter().exactly_one().expect("one launch").cost
}

/// The seconds that all of a body's launches take.
pub fn latency(chip: &Chip, body: &Arc<Body>) -> f64 {
    schedule(chip, body).iter().map(|launch| launch.cost.latency.0).sum()
}
