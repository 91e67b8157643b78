//! The JSON Schema of a chip file: a header that selects a family, and whatever that family's reader asks for.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::chip::{BASE, FORMAT};
use crate::file::Definitions;
use crate::{Chip, Family};

impl Chip {
    /// The JSON Schema of a file that names a built-in family, or one of these.
    #[doc(hidden)]
    pub fn json_schema(families: &[Family]) -> Value {
        let families = Family::builtin().into_iter().chain(families.iter().cloned()).collect_vec();
        let bases = Self::builtin_names().filter_map(|name| Self::builtin(name).ok()).collect_vec();
        let mut definitions = Definitions::default();
        let cases = families.iter().map(|family| {
            let [allowed, required] = definitions.file(family.name(), &["format", BASE, "family"], &|fields| {
                let _ = Self::read(fields, family, "", &[]);
            });
            let own_bases = bases.iter().filter(|base| base.family().name() == family.name()).map(Self::name);
            let inherits = json!({ "required": [BASE], "properties": { BASE: { "enum": own_bases.collect_vec() } } });
            json!({
                "if": {
                    "properties": { "family": { "const": family.name() } },
                    "anyOf": [{ "required": ["family"] }, inherits],
                },
                "then": { "allOf": [allowed], "if": { "required": [BASE] }, "else": required },
            })
        });
        let cases = cases.collect_vec();
        json!({
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            "title": "A Fusewright chip file",
            "type": "object",
            "properties": {
                "format": { "const": FORMAT, "description": "The version of this format." },
                "family": {
                    "enum": families.iter().map(Family::name).collect_vec(),
                    "description": "The model that prices the chip's kernels. It decides the other fields.",
                },
                BASE: {
                    "enum": Self::builtin_names().collect_vec(),
                    "description": "A built-in chip that supplies the missing fields.",
                },
            },
            "required": ["format", "name", "description"],
            "anyOf": [{ "required": ["family"] }, { "required": [BASE] }],
            "allOf": cases,
            "$defs": definitions.into_json(),
        })
    }
}
