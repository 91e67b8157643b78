//! `fusewright check`

use clap::Args;
use indexmap::IndexMap;
use itertools::Itertools;
use serde::Serialize;

use super::options::Source;
use super::{Result, help, output, text};
use crate::Model;
use crate::graph::{Role, TensorType};

/// Checks a program, and lists its dims, inputs, weights and outputs
#[derive(Args)]
#[command(after_help = help::examples(&["check examples/mlp.fw --dim batch=8"]))]
pub struct Check {
    #[command(flatten)]
    source: Source,
    /// Prints the lists as JSON
    #[arg(long)]
    json: bool,
}

/// A tensor that enters or leaves a program.
#[derive(Serialize)]
pub struct Entry {
    pub name: String,
    dtype: String,
    shape: Vec<usize>,
    /// The state whose next value this output is.
    #[serde(skip_serializing_if = "Option::is_none")]
    replaces: Option<String>,
    #[serde(skip)]
    pub ty: TensorType,
}

#[derive(Serialize)]
struct Signature<'a> {
    dims: &'a IndexMap<String, i64>,
    devices: usize,
    inputs: Vec<Entry>,
    state: Vec<Entry>,
    weights: Vec<Entry>,
    outputs: Vec<Entry>,
    warnings: &'a [String],
}

impl Check {
    pub fn execute(self) -> Result<String> {
        let model = self.source.load()?;
        let signature = Signature {
            dims: model.dims(),
            devices: model.devices(),
            inputs: parameters(&model, Role::Input),
            state: parameters(&model, Role::State),
            weights: parameters(&model, Role::Weight),
            outputs: outputs(&model),
            warnings: model.warnings(),
        };
        if self.json {
            return Ok(text::json(&signature));
        }
        output::warn(model.warnings());
        Ok(signature.render())
    }
}

/// A model's outputs, under the names that they have in files.
pub fn outputs(model: &Model) -> Vec<Entry> {
    let graph = model.graph();
    let entries = graph.outputs().iter().enumerate().map(|(position, output)| Entry {
        replaces: output.replaces.map(|state| graph.parameters()[state].name.clone()),
        ..Entry::new(format!("out{position}"), &graph[output.value].ty)
    });
    entries.collect()
}

fn parameters(model: &Model, role: Role) -> Vec<Entry> {
    let graph = model.graph();
    let of_role = graph.parameters().iter().filter(|parameter| parameter.role == role);
    of_role.map(|parameter| Entry::new(parameter.name.clone(), &graph[parameter.id].ty)).collect()
}

impl Entry {
    pub fn of_type(self, ty: &TensorType) -> Self {
        Self { replaces: self.replaces, ..Self::new(self.name, ty) }
    }

    fn new(name: String, ty: &TensorType) -> Self {
        Self { name, dtype: ty.dtype.to_string(), shape: ty.shape.to_vec(), replaces: None, ty: ty.clone() }
    }
}

impl Signature<'_> {
    fn render(&self) -> String {
        let dims = self.dims.iter().map(|(name, value)| ["dim".to_owned(), name.clone(), value.to_string()]);
        let kinds =
            [("input", &self.inputs), ("state", &self.state), ("weight", &self.weights), ("output", &self.outputs)];
        let tensors = kinds.iter().flat_map(|(kind, entries)| {
            entries.iter().map(move |Entry { name, ty, replaces, .. }| {
                let state = replaces.iter().map(|state| format!(", the next {state}")).join("");
                [(*kind).to_owned(), name.clone(), format!("{ty}{state}")]
            })
        });
        let mut listing = text::table(dims.chain(tensors)).trim_fmt();
        if self.devices > 1 {
            listing += &format!("\n\nthese are the tensors of one of {} devices", self.devices);
        }
        if self.weights.is_empty() {
            return listing;
        }
        let total = |size: fn(&TensorType) -> f64| self.weights.iter().map(|weight| size(&weight.ty)).sum();
        let (elements, bytes) = (total(|ty| ty.elements() as f64), total(|ty| ty.bytes() as f64));
        format!("{listing}\n\nthe weights have {} elements and take {}", text::si(elements, ""), text::si(bytes, "B"))
    }
}
