//! A compiled program with its weights in place.

use std::fmt;
use std::sync::Arc;

use fusewright_graph::{Role, Scalar, Tensor, interpreted_bytes};
use fusewright_runtime::{Input, Loaded, Signature, SliceMut};
use fusewright_schedule::RunError;
use itertools::{Either, Itertools};

use super::{Compiled, native};
use crate::tensors::Arguments;
use crate::{Fault, Result};

/// A compiled program whose weights are bound, and whose work on them is done. Many threads may run it at once.
#[derive(Clone)]
pub struct Executable {
    compiled: Compiled,
    engine: Engine,
}

#[derive(Clone)]
enum Engine {
    Native(Arc<Loaded>),
    Checking {
        /// By parameter, the weight if it is one.
        weights: Vec<Option<Tensor>>,
        /// By device, the results of the load-time work.
        prepared: Vec<Vec<Tensor>>,
    },
}

impl Compiled {
    /// Takes a tensor for each weight, in the order of the graph's parameters, and does the work on them once.
    /// [Native code](Self::is_native) is compiled now, and keeps a packed copy of its own.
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
        if !self.is_native() {
            return Ok(Executable { engine: self.prepare_checking(weights)?, compiled: self.clone() });
        }
        self.check_types("weights", |role| role == Role::Weight, weights)?;
        let engine = Engine::Native(self.load_native(weights)?.into());
        Ok(Executable { engine, compiled: Self { model: self.model.without_inline_weights(), ..self.clone() } })
    }

    /// As [`bind`](Self::bind), with the weights that the model's file holds or points at.
    pub fn bind_stored(&self) -> Result<Executable> {
        self.bind(&Arguments::default().bind_for(self, |parameter| parameter.role == Role::Weight)?.tensors)
    }

    /// Binds the weights among an argument for each parameter, drops them, and gives back the rest.
    pub(crate) fn bind_among(&self, arguments: Vec<Tensor>) -> Result<(Executable, Vec<Tensor>)> {
        let pairs = self.model.graph().parameters().iter().zip(arguments);
        let (weights, inputs): (Vec<_>, _) =
            pairs.partition_map(
                |(it, tensor)| if it.role == Role::Weight { Either::Left(tensor) } else { Either::Right(tensor) },
            );
        Ok((self.bind(&weights)?, inputs))
    }

    fn prepare_checking(&self, weights: &[Tensor]) -> Result<Engine> {
        let (model, graph) = (&self.model, self.model.graph());
        self.check_count("weights", |role| role == Role::Weight, weights)?;
        model.check_room_on_each_device(interpreted_bytes(&self.module().load_graph))?;
        let mut given = weights.iter().cloned();
        let is_weight = graph.parameters().iter().map(|parameter| parameter.role == Role::Weight);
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
        Ok(Engine::Checking { weights, prepared })
    }

    fn check_count(&self, what: &'static str, is_wanted: fn(Role) -> bool, given: &[Tensor]) -> Result<()> {
        let expected = self.model.graph().parameters().iter().filter(|parameter| is_wanted(parameter.role)).count();
        let found = given.len();
        if found == expected { Ok(()) } else { Err(self.model.error(Fault::TensorCount { what, expected, found })) }
    }

    /// Whether these are the arguments of one device, for the parameters of some roles.
    pub(crate) fn check_types(&self, what: &'static str, is_wanted: fn(Role) -> bool, given: &[Tensor]) -> Result<()> {
        self.check_count(what, is_wanted, given)?;
        let graph = self.model.graph();
        let mut pairs = graph.parameters().iter().filter(|parameter| is_wanted(parameter.role)).zip(given);
        pairs.find(|(parameter, tensor)| graph[parameter.id].ty != *tensor.ty()).map_or(
            Ok(()),
            |(parameter, tensor)| {
                let (expected, found) = (graph[parameter.id].ty.clone().into(), tensor.ty().clone().into());
                let name = parameter.name.clone();
                Err(self.model.error(fusewright_graph::RunError::ArgumentType { name, expected, found }))
            },
        )
    }
}

impl Executable {
    /// Runs the program on the inputs and the state, in the order of the graph's parameters.
    ///
    /// [Native code](Compiled::is_native) copies no input. Any other schedule goes tile by tile, to check it and not for speed.
    pub fn run(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        match &self.engine {
            Engine::Native(loaded) => {
                self.compiled.check_types("inputs", |role| role != Role::Weight, inputs)?;
                native::run(loaded, inputs).map_err(|fault| self.compiled.model.error(fault))
            }
            Engine::Checking { weights, prepared } => {
                self.compiled.check_count("inputs", |role| role != Role::Weight, inputs)?;
                let mut inputs = inputs.iter();
                let arguments =
                    weights.iter().filter_map(|it| it.as_ref().or_else(|| inputs.next())).cloned().collect_vec();
                Ok(self.compiled.run_with(&arguments, 0, |device, _| Ok(prepared[device].clone()))?.0)
            }
        }
    }

    /// Runs [native code](Compiled::is_native) on the caller's own memory, and allocates none for the results.
    ///
    /// State that is given as [`Input::Update`] is overwritten with its next value. `outputs` are all the other results.
    pub fn call(&self, inputs: &mut [Input<'_>], outputs: &mut [SliceMut<'_>]) -> Result<()> {
        self.native("run on borrowed memory")?.run(inputs, outputs).map_err(|cause| self.compiled.model.error(cause))
    }

    /// What [`call`](Self::call) takes and gives, if this is native code.
    pub fn signature(&self) -> Option<&Signature> {
        if let Engine::Native(loaded) = &self.engine { Some(loaded.code().signature()) } else { None }
    }

    /// What it executes. For native code that no longer holds the weights that were inside the model's file.
    pub fn compiled(&self) -> &Compiled {
        &self.compiled
    }

    /// The native code, which is needed in order to do `what`.
    pub(crate) fn native(&self, what: &'static str) -> Result<&Loaded> {
        match &self.engine {
            Engine::Native(loaded) => Ok(loaded),
            Engine::Checking { .. } => Err(self.compiled.model.error(Fault::NotNative { what })),
        }
    }
}

impl fmt::Debug for Executable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Executable").field("compiled", &self.compiled).finish_non_exhaustive()
    }
}
