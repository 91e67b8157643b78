//! A compiled program with its weights in place.

use std::fmt;

use fusewright_graph::{Role, Scalar, Tensor, check_memory_on};
use fusewright_schedule::RunError;
use itertools::Itertools;

use super::Compiled;
use crate::{Fault, Result};

/// A compiled program whose weights are bound, and whose work on them is done. Many threads may run it at once.
#[derive(Clone)]
pub struct Executable {
    compiled: Compiled,
    /// By parameter, the weight if it is one.
    weights: Vec<Option<Tensor>>,
    /// By device, the results of the load-time work.
    prepared: Vec<Vec<Tensor>>,
}

impl Compiled {
    /// Takes a tensor for each weight, in the order of the graph's parameters, and does the work on them once.
    ///
    /// ```
    /// use fusewright::graph::{DType, Tensor, TensorType};
    /// use fusewright::{LoadOptions, Model, Options, load_chip};
    ///
    /// let text = "fn main(x: f32[2]) { weight w: f32[2]; return x * sqrt(w); }";
    /// let model = Model::parse("scale.fw", text, &LoadOptions::default())?;
    /// let pair = |values: [f64; 2]| Tensor::from_f64(TensorType::new(DType::F32, &[2]), values);
    /// let executable = model.compile(&load_chip("h100", &[])?, &Options::default())?.bind(&[pair([4.0, 9.0])])?;
    /// assert_eq!(executable.run(&[pair([1.0, 2.0])])?, [pair([2.0, 6.0])]);
    /// assert_eq!(executable.run(&[pair([5.0, 0.0])])?, [pair([10.0, 0.0])]);
    /// # Ok::<(), fusewright::Error>(())
    /// ```
    pub fn bind(&self, weights: &[Tensor]) -> Result<Executable> {
        let (model, graph) = (&self.model, self.model.graph());
        let is_weight = graph.parameters().iter().map(|parameter| parameter.role == Role::Weight);
        expect("weights", is_weight.clone().filter(|&it| it).count(), weights).map_err(|fault| model.error(fault))?;
        check_memory_on(graph, model.devices()).map_err(|cause| model.error(cause))?;
        let mut given = weights.iter().cloned();
        let weights = is_weight.map(|is_weight| is_weight.then(|| given.next()).flatten()).collect_vec();
        let prepare = |device: usize| -> Result<_, RunError> {
            // The load-time work reads only weights, so zeros stand for the rest.
            let own = weights.iter().zip(graph.parameters()).enumerate().map(|(position, (weight, it))| match weight {
                Some(weight) => model.share(position, weight, device),
                None => Ok(Tensor::splat(graph[it.id].ty.clone(), Scalar::ZERO)),
            });
            self.compilation.prepare(&own.collect::<Result<Vec<_>, _>>()?)
        };
        let prepared = (0..model.devices()).map(prepare).try_collect().map_err(|cause| model.error(cause))?;
        Ok(Executable { compiled: self.clone(), weights, prepared })
    }
}

impl Executable {
    /// Executes the schedule on the inputs and the state, in the order of the graph's parameters.
    ///
    /// It goes tile by tile on the CPU, to check a schedule and not for speed.
    pub fn run(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let expected = self.weights.iter().filter(|weight| weight.is_none()).count();
        expect("inputs", expected, inputs).map_err(|fault| self.compiled.model.error(fault))?;
        let mut inputs = inputs.iter();
        let arguments =
            self.weights.iter().filter_map(|it| it.as_ref().or_else(|| inputs.next())).cloned().collect_vec();
        Ok(self.compiled.run_with(&arguments, |device, _| Ok(self.prepared[device].clone()))?.0)
    }

    /// What it executes.
    pub fn compiled(&self) -> &Compiled {
        &self.compiled
    }
}

impl fmt::Debug for Executable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Executable").field("compiled", &self.compiled).finish_non_exhaustive()
    }
}

fn expect(what: &'static str, expected: usize, given: &[Tensor]) -> Result<(), Fault> {
    if given.len() == expected { Ok(()) } else { Err(Fault::TensorCount { what, expected, found: given.len() }) }
}
