//! The program behind a row that names a single op. Every operand is an input, as in a library's benchmark.

use fusewright_graph::DType;
use indexmap::IndexMap;
use itertools::Itertools;

use crate::{LoadOptions, Model, Result};

#[derive(Debug)]
pub(super) struct SingleOp {
    pub name: &'static str,
    /// Each with the value that it has if a row leaves it out, which is a program's text.
    dims: &'static [(&'static str, Option<&'static str>)],
    /// A program over those dims and the element type `E`.
    main: &'static str,
}

const OPS: &[SingleOp] = &[
    SingleOp {
        name: "matmul",
        dims: &[("b", Some("1")), ("m", None), ("n", None), ("k", None)],
        main: include_str!("ops/matmul.fw"),
    },
    SingleOp {
        name: "conv2d",
        dims: &[
            ("n", Some("1")),
            ("c", None),
            ("h", None),
            ("w", None),
            ("k", None),
            ("r", None),
            ("s", Some("r")),
            ("stride", Some("1")),
            ("pad", Some("0")),
            ("groups", Some("1")),
        ],
        main: include_str!("ops/conv2d.fw"),
    },
    SingleOp {
        name: "attention",
        dims: &[
            ("b", Some("1")),
            ("heads", None),
            ("kv_heads", Some("heads")),
            ("q", None),
            ("kv", None),
            ("d", None),
            ("causal", Some("0")),
        ],
        main: include_str!("ops/attention.fw"),
    },
    SingleOp { name: "add", dims: &[("n", None)], main: "fn main(x: E[n], y: E[n]) { return x + y; }" },
    SingleOp { name: "all_reduce", dims: &[("bytes", None), ("devices", None)], main: "" },
];

impl SingleOp {
    pub fn named(name: &str) -> Result<&'static Self, String> {
        let known = || OPS.iter().map(|op| op.name).join(", ");
        let found = OPS.iter().find(|op| op.name.eq_ignore_ascii_case(name));
        found.ok_or_else(|| format!("the op `{name}` is none of {}; give a whole program in a `file` column", known()))
    }

    /// A row's dims in the op's own spelling and order.
    pub fn checked(&self, given: IndexMap<String, i64>) -> Result<IndexMap<String, i64>, String> {
        let mut given: IndexMap<_, _> = given.into_iter().map(|(name, value)| (name.to_lowercase(), value)).collect();
        let all = || self.dims.iter().map(|(name, _)| name).join(", ");
        if let Some(name) = given.keys().find(|name| self.dims.iter().all(|(known, _)| known != name)) {
            return Err(format!("{} has no dim `{name}`; it has {}", self.name, all()));
        }
        let each = self.dims.iter().filter_map(|&(name, default)| match given.shift_remove(name) {
            Some(value) if value < 1 && default != Some("0") || value < 0 => {
                Some(Err(format!("the dim `{name}` cannot be {value}")))
            }
            Some(value) => Some(Ok((name.to_owned(), value))),
            None => {
                default.is_none().then(|| Err(format!("the row lacks the dim `{name}`; {} has {}", self.name, all())))
            }
        });
        each.collect()
    }

    pub fn model(&self, dtype: DType, options: &LoadOptions) -> Result<Model> {
        let dims = self.dims.iter().map(|(name, default)| format!("dim {name} = {};", default.unwrap_or("1")));
        let text = format!("const E = {dtype}; {}\n{}", dims.format(" "), self.main);
        Model::parse(&format!("{}.fw", self.name), text, options)
    }
}
