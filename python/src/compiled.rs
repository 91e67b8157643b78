//! A program that is scheduled for one chip.

use std::slice;

use fusewright::{Model, Report, Scenario};
use pyo3::prelude::*;

use crate::error::Result;
use crate::options::{Target, Tuning, Usage};
use crate::released::released;
use crate::tensors::{Given, Results, results};
use crate::{file_name, json};

#[pyclass(frozen, module = "fusewright._core")]
pub struct Compiled {
    model: Model,
    compiled: fusewright::Compiled,
    scenario: Scenario,
    notes: Vec<String>,
    report: Report,
}

impl Compiled {
    pub fn new(model: &Model, target: Target, tuning: Tuning, usage: Usage) -> Result<Self> {
        let chip = target.chip()?;
        let scenario = usage.scenario(slice::from_ref(&chip))?;
        let compiled = model.compile(&chip, &tuning.options()?)?;
        let report = compiled.report_for(&scenario)?;
        Ok(Self { model: model.clone(), compiled, scenario, notes: target.notes(), report })
    }
}

#[pymethods]
impl Compiled {
    /// As JSON, and as text.
    fn report(&self) -> (String, String) {
        (json(&self.report), self.report.screen(&file_name(self.model.path()), false))
    }

    fn page(&self, py: Python<'_>) -> Result<String> {
        released(py, || Ok(self.compiled.page(&self.scenario, &self.notes)?))
    }

    fn run(&self, py: Python<'_>, given: Given) -> Result<Results> {
        released(py, || {
            let bound = given.bind(&self.model, |_| true)?;
            Ok(results(&self.compiled.run(&bound.tensors)?.0, bound.warnings))
        })
    }
}
