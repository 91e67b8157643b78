//! A schedule as native code: the emitted C, compiled and loaded.

use fusewright_graph::{Role, Tensor};
use fusewright_kernel::Codegen;
use fusewright_runtime::{Code, Input, Loaded, NativeError, Recycled, Slice, SliceMut, threads};
use itertools::Itertools;

use super::Compiled;
use crate::error::ExecuteError;
use crate::{Fault, Result};

impl Compiled {
    /// Whether it runs as native code: its schedule is for C, as on `host`, and for one device.
    /// Any other runs on the checking executor.
    pub fn is_native(&self) -> bool {
        self.compilation.module().request.codegen == Codegen::C && self.model.devices() == 1
    }

    /// Refuses native code that this machine could not hold, with the weights as they are given and as they are packed.
    /// The arguments of the roles that `is_held` are taken to be in memory already.
    pub(crate) fn check_native_memory(&self, is_held: fn(Role) -> bool) -> Result<()> {
        let graph = self.model.graph();
        let bytes = |is_wanted: fn(Role) -> bool| {
            let wanted = graph.parameters().iter().filter(|parameter| is_wanted(parameter.role));
            wanted.map(|parameter| graph[parameter.id].ty.bytes()).fold(0, u64::saturating_add)
        };
        // Unless a caller lends a state's memory, its next value has memory of its own.
        let running = self.compilation.peak_memory_bytes().saturating_add(bytes(|role| role == Role::State));
        let loading = bytes(|_| true).saturating_add(bytes(|role| role == Role::Weight));
        self.model.check_room(running.max(loading).saturating_sub(bytes(is_held)))
    }

    /// Compiles the C on first use, and loads weights of the right types.
    pub(super) fn load_native(&self, weights: &[Tensor]) -> Result<Loaded> {
        let error = |cause| self.model.error(cause);
        if !self.options.retypes.is_empty() {
            return Err(self.model.error(ExecuteError::Retyped));
        }
        let threads = threads().map_err(error)?;
        self.check_native_memory(|_| true)?;
        let code = match self.code.get() {
            Some(code) => code,
            None => {
                self.options.observer.begin("compiling C");
                let code = Code::compile(self.compilation.module()).map_err(error)?;
                self.code.get_or_init(|| code)
            }
        };
        self.options.observer.begin("preparing weights");
        code.load(&weights.iter().map(Slice::from).collect_vec(), threads).map_err(error)
    }
}

/// One run on inputs of the right types, into new tensors.
pub(super) fn run(loaded: &Loaded, inputs: &[Tensor]) -> Result<Vec<Tensor>, Fault> {
    let ports = &loaded.code().signature().outputs;
    let mut results =
        ports.iter().map(|port| Recycled::new(port.ty.bytes())).collect::<Result<Vec<_>, NativeError>>()?;
    let outputs = ports.iter().zip(&mut results).map(|(port, bytes)| SliceMut { dtype: port.ty.dtype, bytes });
    loaded.run(&mut inputs.iter().map(|input| Input::Read(input.into())).collect_vec(), &mut outputs.collect_vec())?;
    let tensors = ports.iter().zip(results).map(|(port, bytes)| Tensor::from_storage(port.ty.clone(), bytes));
    Ok(tensors.map(|tensor| tensor.expect("the storage was made for this type")).collect())
}
