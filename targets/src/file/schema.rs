//! Writes the fields that a [survey](super::survey) finds as a JSON Schema.
//!
//! It holds keys, kinds and ranges. That one field contradicts another is for the reader to say.

use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::{Map, Value, json};

use super::Fields;
use super::expected::Expected;
use super::survey::{ANY_NAME, Field, survey};

/// By the end of a key. The first that matches holds.
const UNITS: [(&str, &str); 11] = [
    ("bytes_per_s", "bytes a second"),
    ("bytes_per_cycle", "bytes a cycle"),
    ("j_per_byte", "joules a byte"),
    ("_per_s", "units a second"),
    ("_per_cycle", "units a cycle"),
    ("_bytes", "bytes"),
    ("_cycles", "cycles"),
    ("_hz", "hertz"),
    ("_s", "seconds"),
    ("_j", "joules"),
    ("_w", "watts"),
];

/// The `$defs` of a schema. Equal schemas share the name of the first.
#[derive(Default)]
pub(crate) struct Definitions(IndexMap<String, Value>);

/// Fields, each with what is left of its key inside some table.
type Members<'a> = Vec<(&'a str, &'a Field)>;

impl Definitions {
    /// The schema of a file for `read`, which may also have the keys of `header`. It is `[allowed, required]`.
    pub fn file(&mut self, name: &str, header: &[&str], read: &dyn Fn(&mut Fields)) -> [Value; 2] {
        let fields = survey(read);
        let members = fields.iter().map(|(key, field)| (key.as_str(), field)).collect_vec();
        let mut allowed = self.table(name, &members);
        for key in header {
            allowed["properties"][key] = true.into();
        }
        [self.define(name, allowed), self.define(&format!("{name}-required"), required(&members))]
    }

    pub fn into_json(self) -> Value {
        self.0.into_iter().collect()
    }

    fn table(&mut self, path: &str, members: &Members<'_>) -> Value {
        let mut table = json!({ "type": "object", "properties": {}, "additionalProperties": false });
        for (name, inside) in by_first_name(members) {
            let schema = if let [("", field)] = inside[..] {
                self.field(name, field)
            } else {
                let path = format!("{path}.{name}");
                let inner = self.table(&path, &inside);
                self.define(&path, inner)
            };
            *if name == ANY_NAME { &mut table["additionalProperties"] } else { &mut table["properties"][name] } =
                schema;
        }
        table
    }

    fn field(&mut self, name: &str, Field { expected, is_figure, .. }: &Field) -> Value {
        let mut schema = match expected {
            Expected::Number { .. } if *is_figure => {
                self.define(&expected.to_string().replace(' ', "-"), figure(expected))
            }
            _ => plain(expected),
        };
        if let Expected::Number { .. } = expected {
            let unit = UNITS.iter().find(|(end, _)| name.ends_with(end)).map(|(_, unit)| format!(", in {unit}"));
            schema["description"] = format!("Must be {expected}{}.", unit.unwrap_or_default()).into();
        }
        schema
    }

    fn define(&mut self, name: &str, schema: Value) -> Value {
        let earlier = self.0.values().position(|known| *known == schema);
        let position = earlier.unwrap_or_else(|| self.0.insert_full(name.to_owned(), schema).0);
        json!({ "$ref": format!("#/$defs/{}", self.0.keys()[position]) })
    }
}

fn by_first_name<'a>(members: &Members<'a>) -> IndexMap<&'a str, Members<'a>> {
    let mut groups = IndexMap::<_, Members<'_>>::new();
    for &(key, field) in members {
        let (first, rest) = key.split_once('.').unwrap_or((key, ""));
        groups.entry(first).or_default().push((rest, field));
    }
    groups
}

fn required(members: &Members<'_>) -> Value {
    let groups = by_first_name(&members.iter().copied().filter(|(_, field)| field.is_required).collect());
    let tables = groups.iter().filter(|(_, inside)| !matches!(inside[..], [("", _)]));
    let tables: Map<_, _> = tables.map(|(&name, inside)| (name.to_owned(), required(inside))).collect();
    let mut schema = json!({ "required": groups.keys().collect_vec() });
    if !tables.is_empty() {
        schema["properties"] = tables.into();
    }
    schema
}

/// A number, or a table that says where it comes from.
fn figure(number: &Expected) -> Value {
    let text = |description: &str| json!({ "type": "string", "description": description });
    let mut parts = json!({
        "value": plain(number),
        "default": plain(number),
        "source": text("A name from `[sources]`, or the citation itself."),
        "assumed": text("The reason for a guess."),
        "fitted": text("The measurements that it was fitted to."),
    });
    if let Expected::Number { range, whole: false } = number {
        parts["range"] = plain(&Expected::Interval(range.clone()));
    }
    let table = json!({ "type": "object", "properties": parts, "required": ["value"], "additionalProperties": false });
    json!({ "anyOf": [plain(number), table] })
}

fn plain(expected: &Expected) -> Value {
    match expected {
        Expected::Number { range, whole } => {
            let kind = if *whole { "integer" } else { "number" };
            json!({ "type": kind, "minimum": range.start(), "maximum": range.end() })
        }
        Expected::Interval(range) => {
            let end = plain(&Expected::Number { range: range.clone(), whole: false });
            json!({ "type": "array", "items": end, "minItems": 2, "maxItems": 2 })
        }
        Expected::Version(version) => json!({ "const": version }),
        Expected::Flag => json!({ "type": "boolean" }),
        Expected::Line => json!({ "type": "string", "minLength": 1 }),
        Expected::Lines => json!({ "type": "array", "items": { "type": "string" } }),
        Expected::OneOf(words) => json!({ "enum": words }),
        Expected::SomeOf(words) => json!({ "type": "array", "items": { "enum": words }, "minItems": 1 }),
    }
}
