//! Gives a value to each named dimension of the types that a file declares.
//!
//! An extent that is neither fixed nor named is called after its tensor and axis, as `images.0`. A name that is a
//! sum of products, as `past + 1`, has the value that its terms give it, unless it is bound itself.

use fusewright_graph::TensorType;
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;

use super::proto::ValueInfo;
use super::{shell_word, tensor};
use crate::diagnostic::{bail, ensure};
use crate::{Diagnostic, Result};

/// The values of a model's named dimensions.
pub struct Dimensions {
    given: IndexMap<String, i64>,
    /// Those that a type has asked for, in that order.
    pub used: IndexMap<String, i64>,
}

enum Extent {
    Fixed(i64),
    Named(String),
}

impl Dimensions {
    /// Checks that each dim that is given is one of these tensors'.
    pub fn new<'m>(given: &IndexMap<String, i64>, tensors: impl Iterator<Item = &'m ValueInfo>) -> Result<Self> {
        let names: IndexSet<_> = tensors.flat_map(names).collect();
        for (name, &value) in given {
            if !names.contains(name) && !names.iter().any(|whole| terms(whole).any(|term| term == name)) {
                let all = names.iter().map(|name| format!("`{name}`")).join(", ");
                let help = if names.is_empty() { "its shapes are fixed".into() } else { format!("its dims are {all}") };
                let error = Diagnostic::new(format!("the model has no dim `{name}`")).help(help);
                return Err(error.suggest(name, names.iter().map(String::as_str)));
            }
            ensure!(value >= 0, "the dim `{name}` cannot be {value}");
        }
        Ok(Self { given: given.clone(), used: IndexMap::new() })
    }

    /// The types of these tensors, or one error that lists every dim that they lack.
    pub fn types(&mut self, tensors: &[&ValueInfo]) -> Result<Vec<TensorType>> {
        let names: IndexSet<_> = tensors.iter().flat_map(|info| names(info)).collect();
        let will_follow =
            |name: &str| terms(name).all(|term| term != name && (self.term(term).is_some() || names.contains(term)));
        let unbound = names.iter().filter(|name| self.value(name).is_none() && !will_follow(name)).collect_vec();
        if !unbound.is_empty() {
            let listed = unbound.iter().map(|name| format!("`{name}`")).join(", ");
            let options = unbound.iter().map(|name| format!("--dim {}", shell_word(&format!("{name}=N")))).join(" ");
            let subject = if unbound.len() == 1 { format!("dim {listed} has") } else { format!("dims {listed} have") };
            bail!("the {subject} no value"; help: "add `{options}`, with a size in place of N");
        }
        tensors.iter().map(|info| self.ty(info).map_err(|error| error.note(format!("in `{}`", info.name)))).collect()
    }

    fn ty(&mut self, info: &ValueInfo) -> Result<TensorType> {
        let Some(tensor) = &info.ty.tensor else { bail!("sequences, maps and optional values are not supported") };
        ensure!(tensor.shape.is_some(), "a tensor of unknown rank is not supported"; help: "export it with a shape");
        let mut shape = Vec::new();
        for extent in extents(info) {
            shape.push(match extent {
                Extent::Fixed(value) => value,
                Extent::Named(name) => {
                    let Some(value) = self.value(&name) else { bail!("the dim `{name}` exceeds the limit of 2^63") };
                    *self.used.entry(name).or_insert(value)
                }
            });
        }
        Ok(TensorType { dtype: tensor::dtype(tensor.data_type.into())?, shape: tensor::shape(&shape)? })
    }

    fn value(&self, name: &str) -> Option<i64> {
        let product =
            |text: &str| text.split('*').try_fold(1_i64, |all, term| all.checked_mul(self.term(term.trim())?));
        let sum = || name.split('+').try_fold(0_i64, |all, text| all.checked_add(product(text)?));
        self.given.get(name).copied().or_else(sum)
    }

    fn term(&self, term: &str) -> Option<i64> {
        self.given.get(term).copied().or_else(|| term.parse().ok())
    }
}

fn terms(name: &str) -> impl Iterator<Item = &str> {
    name.split(['+', '*']).map(str::trim)
}

fn extents(info: &ValueInfo) -> impl Iterator<Item = Extent> {
    let dims = info.ty.tensor.iter().flat_map(|tensor| &tensor.shape).flat_map(|shape| &shape.dims);
    dims.enumerate().map(|(axis, dim)| match (dim.value, dim.name.trim()) {
        (Some(value @ 0..), _) => Extent::Fixed(value),
        (_, "" | "?" | "None" | "-1") => Extent::Named(format!("{}.{axis}", info.name)),
        (_, name) => Extent::Named(name.to_owned()),
    })
}

fn names(info: &ValueInfo) -> impl Iterator<Item = String> {
    extents(info).filter_map(|extent| if let Extent::Named(name) = extent { Some(name) } else { None })
}
