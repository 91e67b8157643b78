//! Refuses a node that has an attribute or an input which its lowering never read, since that may change a value.
//!
//! The [library](super::library) needs no such check: a function refuses an argument that it does not declare.

use super::context::Node;
use crate::Result;
use crate::diagnostic::bail;

/// For some ops, the attributes that change no value wherever the lowering does not read them.
const HARMLESS: &[(&[&str], &[&str])] = &[
    // These matter only to some element types, or to scales that are not scalars.
    (&["Cast", "CastLike"], &["saturate", "round_mode"]),
    (&["QuantizeLinear", "DequantizeLinear"], &["saturate", "block_size"]),
    // These matter only in training, which is refused.
    (&["BatchNormalization", "Dropout"], &["momentum", "ratio", "seed", "is_test"]),
    // This orders the indices, which are refused.
    (&["MaxPool"], &["storage_order"]),
    // These describe the stacked outputs, where there are none.
    (&["Scan"], &["scan_output_axes", "scan_output_directions"]),
    // Before opset 7 this allowed the broadcasting that is now the rule.
    (&["Add", "Sub", "Mul", "Div", "Pow", "And", "Or", "Xor", "Equal", "Less", "Greater", "Gemm"], &["broadcast"]),
];

pub fn refuse(node: &Node<'_>, op: &str) -> Result<()> {
    let (inputs, attributes) = (node.read_inputs.borrow(), node.read_attributes.borrow());
    if let Some(position) = (0..node.inputs.len()).find(|at| node.inputs[*at].is_some() && !inputs.contains(at)) {
        bail!("input {position} is not supported"; help: "export the model without it, or for an earlier opset");
    }
    // ONNX leaves the names that start with `__` to tools' own notes.
    let is_harmless = |name: &str| {
        name.starts_with("__") || HARMLESS.iter().any(|(ops, names)| ops.contains(&op) && names.contains(&name))
    };
    match node.attributes.iter().enumerate().find(|(at, (name, _))| !attributes.contains(at) && !is_harmless(name)) {
        Some((_, (name, _))) => bail!(
            "the attribute `{name}` is not supported";
            help: "export the model without it, or remove it if it changes no value"
        ),
        None => Ok(()),
    }
}
