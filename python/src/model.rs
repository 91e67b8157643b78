//! A program.

use std::path::PathBuf;

use fusewright::graph::Id;
use indexmap::IndexMap;
use pyo3::prelude::*;

use crate::compiled::Compiled;
use crate::error::Result;
use crate::options::{Reading, Target, Tuning, Usage};
use crate::released::released;
use crate::tables::{self, Details, Forms};
use crate::tensors::{Given, Results, results};

#[pyclass(frozen, module = "fusewright._core")]
pub struct Model(pub fusewright::Model);

/// A tensor's name, role, element type and shape.
type Entry = (String, String, String, Vec<usize>);

#[pymethods]
impl Model {
    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf, reading: Reading) -> Result<Self> {
        released(py, || Ok(Self(fusewright::Model::load(path, &reading.options())?)))
    }

    #[staticmethod]
    fn parse(py: Python<'_>, name: &str, content: &[u8], reading: Reading) -> Result<Self> {
        released(py, || Ok(Self(fusewright::Model::parse(name, content, &reading.options())?)))
    }

    fn path(&self) -> PathBuf {
        self.0.path().to_owned()
    }

    fn files(&self) -> Vec<PathBuf> {
        self.0.files().to_vec()
    }

    fn dims(&self) -> IndexMap<String, i64> {
        self.0.dims().clone()
    }

    fn devices(&self) -> usize {
        self.0.devices()
    }

    fn warnings(&self) -> Vec<String> {
        self.0.warnings().to_vec()
    }

    fn parameters(&self) -> Vec<Entry> {
        self.0.graph().parameters().iter().map(|it| self.entry(it.name.clone(), it.role.to_string(), it.id)).collect()
    }

    fn outputs(&self) -> Vec<Entry> {
        let outputs = self.0.graph().outputs().iter().enumerate();
        outputs.map(|(position, it)| self.entry(format!("out{position}"), "output".to_owned(), it.value)).collect()
    }

    fn grad(&self, py: Python<'_>) -> Result<Self> {
        released(py, || Ok(Self(self.0.clone().grad()?)))
    }

    fn to_ir(&self) -> String {
        self.0.to_ir()
    }

    fn run(&self, py: Python<'_>, given: Given) -> Result<Results> {
        released(py, || {
            let bound = given.bind(&self.0)?;
            results(&self.0, &self.0.run(&bound.tensors)?, bound.warnings)
        })
    }

    fn compile(&self, py: Python<'_>, target: Target, tuning: Tuning, usage: Usage) -> Result<Compiled> {
        released(py, || Compiled::new(&self.0, target, tuning, usage))
    }

    fn compare(&self, py: Python<'_>, targets: Vec<Target>, tuning: Tuning, usage: Usage) -> Result<(Forms, Details)> {
        released(py, || tables::compare(&self.0, &targets, tuning, usage))
    }
}

impl Model {
    fn entry(&self, name: String, role: String, id: Id) -> Entry {
        let ty = &self.0.graph()[id].ty;
        (name, role, ty.dtype.to_string(), ty.shape.to_vec())
    }
}
