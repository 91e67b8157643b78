//! The program behind a row that names a single op. Every operand is an input, as in a library's benchmark.

use fusewright_graph::DType;
use indexmap::IndexMap;
use itertools::Itertools;

use crate::{LoadOptions, Model, Result};

#[derive(Debug)]
pub(super) struct SingleOp {
    pub name: &'static str,
    /// Each with the value that it has if a row leaves it out: a number, or the name of an earlier dim.
    dims: &'static [(&'static str, Option<&'static str>)],
    /// Pairs of dims in which the first is a multiple of the second.
    multiples: &'static [(&'static str, &'static str)],
    /// A program over those dims and the element type `E`, which has `BITS` bits. With none, rows are left out.
    pub main: &'static str,
}

const ATTENTION: &[(&str, Option<&str>)] = &[
    ("b", Some("1")),
    ("heads", None),
    ("kv_heads", Some("heads")),
    ("q", None),
    ("kv", None),
    ("d", None),
    ("causal", Some("0")),
];

const OPS: &[SingleOp] = &[
    SingleOp {
        name: "matmul",
        dims: &[("b", Some("1")), ("m", None), ("n", None), ("k", None)],
        multiples: &[],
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
        multiples: &[("c", "groups"), ("k", "groups")],
        main: include_str!("ops/conv2d.fw"),
    },
    SingleOp {
        name: "attention",
        dims: ATTENTION,
        multiples: &[("heads", "kv_heads")],
        main: include_str!("ops/attention.fw"),
    },
    SingleOp { name: "attention_backward", dims: ATTENTION, multiples: &[("heads", "kv_heads")], main: "" },
    SingleOp {
        name: "gated",
        dims: &[("m", None), ("n", None), ("k", None)],
        multiples: &[],
        main: include_str!("ops/gated.fw"),
    },
    SingleOp { name: "add", dims: &[("n", None)], multiples: &[], main: include_str!("ops/add.fw") },
    SingleOp {
        name: "all_reduce",
        dims: &[("bytes", None), ("devices", None)],
        multiples: &[],
        main: include_str!("ops/all_reduce.fw"),
    },
];

impl SingleOp {
    pub fn named(name: &str) -> Result<&'static Self, String> {
        let known = || OPS.iter().map(|op| op.name).join(", ");
        let found = OPS.iter().find(|op| op.name.eq_ignore_ascii_case(name));
        found.ok_or_else(|| match name {
            "" => "the row has no `op` and no `file`".to_owned(),
            _ => format!("the op `{name}` is none of {}; give a whole program in a `file` column", known()),
        })
    }

    /// All the op's dims, in its own spelling and order, so that equal shapes are written alike.
    pub fn complete(&self, given: &IndexMap<String, i64>) -> Result<IndexMap<String, i64>, String> {
        let names = || self.dims.iter().map(|&(name, _)| name);
        if let Some(name) = given.keys().find(|name| !names().any(|known| known.eq_ignore_ascii_case(name))) {
            return Err(format!("{} has no dim `{name}`; it has {}", self.name, names().join(", ")));
        }
        let mut dims = IndexMap::<String, i64>::new();
        for &(name, default) in self.dims {
            let stated = given.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, &value)| value);
            let value = stated.or_else(|| dims.get(default?).copied().or(default?.parse().ok()));
            let lack = || format!("the row lacks the dim `{name}`; {} has {}", self.name, names().join(", "));
            let (value, least) = (value.ok_or_else(lack)?, i64::from(default != Some("0")));
            if value < least {
                return Err(format!("the dim `{name}` is {value}, and must be at least {least}"));
            }
            dims.insert(name.to_owned(), value);
        }
        for &(whole, part) in self.multiples {
            if dims[whole] % dims[part] != 0 {
                return Err(format!("the dim `{whole}` must be a multiple of `{part}`"));
            }
        }
        Ok(dims)
    }

    pub fn model(&self, dtype: DType, options: &LoadOptions) -> Result<Model> {
        let dims = self.dims.iter().map(|(name, _)| format!("dim {name} = 1;"));
        let text = format!("const E = {dtype}; const BITS = {}; {}\n{}", dtype.bits(), dims.format(" "), self.main);
        Model::parse(&format!("{}.fw", self.name), text, options)
    }
}
