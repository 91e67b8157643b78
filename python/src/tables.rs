//! Comparisons and sweeps.

use std::path::PathBuf;

use fusewright::sweep::{self, Axis, Part, Sweep};
use fusewright::{Chip, Diagnostic, Model, Options, load_chip};
use indexmap::IndexMap;
use itertools::Itertools;
use pyo3::prelude::*;

use crate::error::Result;
use crate::json;
use crate::options::{Reading, Target, Tuning, Usage, parse_with, variant};
use crate::released::released;

/// A result in each of its forms.
#[derive(IntoPyObject)]
pub struct Forms {
    json: String,
    csv: String,
    text: String,
    page: String,
}

/// What a comparison's JSON lacks, as JSON; and each chip's report, as JSON and as text.
pub type Details = (String, Vec<Option<(String, String)>>);

/// What a sweep varies. A dim or a field is `NAME=VALUES`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Axes {
    files: Vec<PathBuf>,
    targets: Vec<String>,
    fields: Vec<String>,
    dims: Vec<String>,
    fusion: Vec<String>,
    numerics: Vec<String>,
    /// As `--beam` takes them.
    beam: Vec<String>,
    ablate: Vec<String>,
    baseline: IndexMap<String, String>,
}

#[pyclass(frozen, module = "fusewright._core")]
pub struct Space(sweep::Space);

pub fn compare(model: &Model, targets: &[Target], tuning: Tuning, usage: Usage) -> Result<(Forms, Details)> {
    let chips: Vec<Chip> = targets.iter().map(Target::chip).try_collect()?;
    let (options, scenario, name) = (tuning.options()?, usage.scenario(&chips)?, model.name());
    let found = model.compare(&chips, &options, &scenario)?;
    let page = found.page(model, &options, &scenario);
    let forms = Forms { json: json(&found), csv: found.to_csv(), text: found.screen(&name, &scenario), page };
    let reports = found.reports.iter().map(|report| report.as_ref().map(|it| (json(it), it.screen(&name, false))));
    Ok((forms, (json(&(&found.rows, &found.ranking, found.warnings())), reports.collect())))
}

#[pymethods]
impl Space {
    #[new]
    fn new(py: Python<'_>, axes: Axes, reading: Reading, tuning: Tuning, usage: Usage) -> Result<Self> {
        released(py, || {
            let chips: Vec<Chip> = axes.targets.iter().map(|name| load_chip(name, &[])).try_collect()?;
            let (mut options, file) = (tuning.options()?, axes.files.first().cloned().unwrap_or_default());
            let mut space = sweep::Space::new(file, axes.list(&mut options)?);
            (space.load, space.options, space.baseline) = (reading.options(), options, axes.baseline);
            space.scenario = usage.scenario(&chips)?;
            Ok(Self(space))
        })
    }

    fn point_count(&self) -> Result<usize> {
        Ok(self.0.point_count()?)
    }

    fn sweep(&self, py: Python<'_>) -> Result<Forms> {
        released(py, || Ok(self.forms(&self.0.sweep(load_chip)?)))
    }

    fn sweep_part(&self, py: Python<'_>, start: usize, end: usize) -> Result<String> {
        released(py, || Ok(json(&self.0.sweep_part(start..end, load_chip)?)))
    }

    fn join(&self, py: Python<'_>, parts: Vec<String>) -> Result<Forms> {
        released(py, || {
            let parts: serde_json::Result<Vec<Part>> = parts.iter().map(|part| serde_json::from_str(part)).collect();
            let parts = parts.map_err(|cause| Diagnostic::new(format!("cannot read a worker's result: {cause}")))?;
            Ok(self.forms(&self.0.join(parts, load_chip)?))
        })
    }
}

impl Space {
    fn forms(&self, sweep: &Sweep) -> Forms {
        Forms { json: json(sweep), csv: sweep.to_csv(), text: sweep.screen(&self.0, false), page: sweep.page(&self.0) }
    }
}

impl Axes {
    /// In the command line's order. A lone width of the beam goes into the options.
    fn list(&self, options: &mut Options) -> Result<Vec<Axis>> {
        let mut axes = Vec::from_iter((self.files.len() > 1).then(|| Axis::files(&self.files)));
        axes.push(Axis::targets(&self.targets));
        let fields = self.fields.iter().map(|text| parse_with(Axis::parse_field, "set", text));
        for axis in fields.chain(self.dims.iter().map(|text| parse_with(Axis::parse_dim, "dims", text))) {
            axes.push(axis?);
        }
        let modes: Vec<_> = self.fusion.iter().map(|text| variant("fusion", text)).try_collect()?;
        axes.extend((modes.len() > 1).then(|| Axis::fusion(modes)));
        let modes: Vec<_> = self.numerics.iter().map(|text| variant("numerics", text)).try_collect()?;
        axes.extend((modes.len() > 1).then(|| Axis::numerics(modes)));
        let widths = self.beam.iter().map(|text| parse_with(Axis::parse_widths, "beam", text));
        let widths: Vec<usize> = widths.flatten_ok().try_collect()?;
        options.beam = widths.first().copied();
        axes.extend((widths.len() > 1).then(|| Axis::beam(widths)));
        axes.extend((!self.ablate.is_empty()).then(|| Axis::ablating(&self.ablate, &options.rules)));
        Ok(axes)
    }
}
