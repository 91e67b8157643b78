//! What a program takes and gives, and the check of a caller's buffers against it.

use fusewright_graph::{DType, Role, TensorType};
use fusewright_schedule::Module;

use crate::{Input, NativeError, Result, Slice, SliceMut};

/// A program's parameters and outputs, each in the program's order.
#[derive(Clone, Debug)]
pub struct Signature {
    /// What is given once, at load.
    pub weights: Vec<Port>,
    /// The inputs and the state.
    pub inputs: Vec<Port>,
    /// The results.
    pub outputs: Vec<Port>,
}

/// One parameter or output.
#[derive(Clone, Debug)]
pub struct Port {
    /// The name by which an error knows it.
    pub name: String,
    /// Its type.
    pub ty: TensorType,
    /// For state, its own position among the inputs. For an output, that of the state which it replaces.
    pub state: Option<usize>,
}

impl Signature {
    pub(crate) fn of(module: &Module) -> Self {
        let (written, run) = (&*module.load_graph, &*module.run.graph);
        let (mut weights, mut inputs, mut states) = (Vec::new(), Vec::new(), Vec::new());
        for parameter in written.parameters() {
            let state = (parameter.role == Role::State).then_some(inputs.len());
            let ports = if parameter.role == Role::Weight { &mut weights } else { &mut inputs };
            ports.push(Port { name: parameter.name.clone(), ty: written[parameter.id].ty.clone(), state });
            states.push(state);
        }
        let outputs = run.outputs().iter().enumerate().map(|(position, output)| Port {
            name: format!("out{position}"),
            ty: run[output.value].ty.clone(),
            state: output.replaces.and_then(|parameter| states[parameter]),
        });
        Self { weights, inputs, outputs: outputs.collect() }
    }

    /// Whether these buffers suit one call. An output that replaces state which is updated in place has none.
    pub fn check_call(&self, inputs: &[Input<'_>], outputs: &[SliceMut<'_>]) -> Result<()> {
        check_count("inputs", self.inputs.len(), inputs.len())?;
        for (port, input) in self.inputs.iter().zip(inputs) {
            port.check_filled(input.as_slice())?;
            if matches!(input, Input::Update(_)) && port.state.is_none() {
                return Err(NativeError::NotState { name: port.name.clone() });
            }
        }
        let apart = self.outputs.iter().filter(|port| port.updated(inputs).is_none());
        check_count("outputs", apart.clone().count(), outputs.len())?;
        apart.zip(outputs).try_for_each(|(port, output)| port.check(output.as_slice()))
    }

    pub(crate) fn check_weights(&self, weights: &[Slice<'_>]) -> Result<()> {
        check_count("weights", self.weights.len(), weights.len())?;
        self.weights.iter().zip(weights).try_for_each(|(port, &weight)| port.check_filled(weight))
    }
}

impl Port {
    /// The position of the input that this output is written over, if there is one.
    pub fn updated(&self, inputs: &[Input<'_>]) -> Option<usize> {
        self.state.filter(|&state| matches!(inputs[state], Input::Update(_)))
    }

    fn check(&self, Slice { dtype, bytes }: Slice<'_>) -> Result<()> {
        if dtype != self.ty.dtype || bytes.len() as u64 != self.ty.bytes() {
            let (name, expected) = (self.name.clone(), Box::new(self.ty.clone()));
            return Err(NativeError::Buffer { name, expected, dtype, bytes: bytes.len() });
        }
        if dtype.is_aligned(bytes) { Ok(()) } else { Err(NativeError::Misaligned { name: self.name.clone() }) }
    }

    /// The code relies on a `bool` being 0 or 1. Any bits are a value of every other type.
    fn check_filled(&self, slice: Slice<'_>) -> Result<()> {
        self.check(slice)?;
        if slice.dtype == DType::Bool && slice.bytes.iter().fold(0, |bits, byte| bits | byte) > 1 {
            return Err(NativeError::NotBool { name: self.name.clone() });
        }
        Ok(())
    }
}

fn check_count(what: &'static str, expected: usize, found: usize) -> Result<()> {
    if expected == found { Ok(()) } else { Err(NativeError::Count { what, expected, found }) }
}
