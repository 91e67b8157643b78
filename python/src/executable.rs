//! A compiled program with its weights bound.

use std::collections::HashSet;
use std::time::Duration;

use fusewright::graph::{Op, Role};
use fusewright::native::Port;
use fusewright::{Diagnostic, Error};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use smallvec::SmallVec;

use crate::arrays::Form;
use crate::error::Result;
use crate::json;
use crate::model::Model;
use crate::released::released;
use crate::tensors::{Given, Results, results};

/// A call that is estimated to take less keeps the GIL. Another thread that took it might keep it for milliseconds.
const BRIEF_S: f64 = 20e-6;

/// A list for each input or output, which for most programs takes no allocation.
type Few<T> = SmallVec<[T; 4]>;

#[pyclass(frozen, module = "fusewright._core")]
pub struct Executable {
    executable: fusewright::Executable,
    /// These are empty unless it is native code. Each has its [`Port::state`].
    inputs: Vec<(Form, Option<usize>)>,
    outputs: Vec<(Form, Option<usize>)>,
    is_brief: bool,
}

impl Executable {
    pub fn new(py: Python<'_>, executable: fusewright::Executable, latency_s: f64) -> PyResult<Self> {
        let forms =
            |ports: &[Port]| ports.iter().map(|it| Ok((Form::new(py, &it.ty)?, it.state))).collect::<PyResult<_>>();
        let (inputs, outputs) = match executable.signature() {
            Some(signature) => (forms(&signature.inputs)?, forms(&signature.outputs)?),
            None => Default::default(),
        };
        // Data can make a loop or a branch take any time, whatever the estimate.
        let graph = executable.compiled().model().graph();
        let is_open = graph.ids().any(|id| matches!(graph[id].op, Op::Loop { .. } | Op::Conditional(_)));
        Ok(Self { is_brief: latency_s < BRIEF_S && !is_open, executable, inputs, outputs })
    }
}

#[pymethods]
impl Executable {
    fn model(&self) -> Model {
        Model(self.executable.compiled().model().clone())
    }

    fn is_native(&self) -> bool {
        self.executable.compiled().is_native()
    }

    fn run(&self, py: Python<'_>, given: Given) -> Result<Results> {
        released(py, || {
            let bound = given.bind_for(self.executable.compiled(), |it| it.role != Role::Weight)?;
            results(self.executable.compiled().model(), &self.executable.run(&bound.tensors)?, bound.warnings)
        })
    }

    /// Runs native code on arrays that each have their [`Form`], and gives one result or a tuple of them.
    /// If they do not, or if state cannot be written `in_place`, it does nothing and gives `None`.
    fn call<'py>(&self, arrays: &Bound<'py, PyTuple>, in_place: bool) -> PyResult<Option<Bound<'py, PyAny>>> {
        let py = arrays.py();
        if arrays.len() != self.inputs.len() {
            return Ok(None);
        }
        let pairs = self.inputs.iter().zip(arrays.iter_borrowed());
        let borrowed = pairs.map(|((form, state), array)| form.borrow(&array, in_place && state.is_some()));
        let Some(mut borrowed) = borrowed.collect::<Option<Few<_>>>() else { return Ok(None) };
        let apart = self.outputs.iter().filter(|(_, state)| !in_place || state.is_none()).map(|(form, _)| form);
        let mut drafts = apart.clone().map(|form| form.draft(py)).collect::<PyResult<Few<_>>>()?;
        {
            let inputs = borrowed.iter_mut().zip(&self.inputs).map(|(array, (form, _))| array.lend(form.dtype()));
            let outputs = drafts.iter_mut().zip(apart).map(|(draft, form)| draft.lend(form.dtype()));
            let lent = inputs.collect::<Option<Few<_>>>().zip(outputs.collect::<Option<Few<_>>>());
            let Some((mut inputs, mut outputs)) = lent else { return Ok(None) };
            let mut call = || self.executable.call(&mut inputs, &mut outputs);
            if self.is_brief { call() } else { py.detach(call) }.map_err(crate::error::Refusal::from)?;
        }
        let mut drafts = drafts.into_iter();
        let results = self.outputs.iter().filter_map(|(form, state)| match state.filter(|_| in_place) {
            Some(state) => Some(arrays.get_item(state)),
            None => drafts.next().map(|draft| form.finish(py, draft)),
        });
        let mut results = results.collect::<PyResult<Few<_>>>()?;
        Ok(if results.len() == 1 { results.pop() } else { Some(PyTuple::new(py, results)?.into_any()) })
    }

    /// The bytes of the inputs of these names, each in its declared type, and the warnings.
    fn convert(&self, py: Python<'_>, given: Given, names: HashSet<String>) -> Result<(Vec<Vec<u8>>, Vec<String>)> {
        released(py, || {
            let bound =
                given.bind_for(self.executable.compiled(), |it| it.role != Role::Weight && names.contains(&it.name))?;
            Ok((bound.tensors.iter().map(|tensor| tensor.to_le_bytes()).collect(), bound.warnings))
        })
    }

    /// As JSON, as text, and as CSV or else the reason why there is none.
    fn bench(&self, py: Python<'_>, given: Given, seconds: f64) -> Result<(String, String, Option<String>, String)> {
        let invalid = |_| Error::from(Diagnostic::new(format!("invalid value `{seconds}` for `time`")));
        let (time, compiled) = (Duration::try_from_secs_f64(seconds).map_err(invalid)?, self.executable.compiled());
        released(py, || {
            let bound = given.bind_for(compiled, |it| it.role != Role::Weight)?;
            let mut benchmark = self.executable.bench(&bound.tensors, time)?;
            benchmark.warnings.extend(bound.warnings);
            let table = benchmark.to_csv(compiled);
            let refusal = table.as_ref().err().map(Error::to_string).unwrap_or_default();
            Ok((json(&benchmark), benchmark.screen(&compiled.model().name(), false), table.ok(), refusal))
        })
    }
}
