//! An op's attributes by name, wherever its form puts them, and which of them a lowering has read.
//!
//! The pretty form has `dims = [0, 1]`, and the generic form `<{broadcast_dimensions = array<i64: 0, 1>}>`. Both become
//! a name and a value. Nothing looks inside a value unasked, so the text of metadata cannot pass for an attribute.

use std::cell::Cell;

use super::attribute::Attribute;
use super::syntax::{Bracket, Item, Operation, fields};

/// Attributes whose fields count as the op's own, as the pretty form often prints them.
const RECORDS: &[&str] = &[
    "algorithm",
    "dimension_numbers",
    "dot_dimension_numbers",
    "mhlo.attributes",
    "ragged_dot_dimension_numbers",
    "scatter_dimension_numbers",
    "window",
];

/// Attributes that change no value.
const HARMLESS: &[&[&str]] = &[
    // Promises and permissions. The results are the same without them.
    &["indices_are_sorted", "unique_indices", "is_stable", "allow_imprecise_accumulation", "result_accuracy"],
    &["known_expanding_dimensions", "known_nonexpanding_dimensions"],
    // What the result's type or a composite's decomposition also says.
    &["split_count", "name", "version", "composite_attributes"],
    // Advice on inlining, layouts and shardings.
    &["no_inline", "arg_attrs", "res_attrs", "xla_shape", "result_layout", "source_layout"],
    &["sharding", "allowed_direction", "group_id", "channel_handle"],
    // How XLA invokes a custom call.
    &["api_version", "backend_config", "called_computations", "has_side_effect"],
    &["operand_layouts", "result_layouts", "output_operand_aliases"],
];

/// Words of the pretty form that name no attribute.
const SYNTAX: &[&str] = &["across", "attributes", "cond", "dense_resource", "do", "reducer"];

/// The name of the `@symbol` that the pretty form puts after an op's own name.
const SYMBOL: &str = "@";

#[derive(Default)]
pub struct Attributes<'a> {
    /// Each with whether it has been read.
    entries: Vec<(Attribute<'a>, Cell<bool>)>,
}

impl<'a> Attributes<'a> {
    pub fn of(op: &'a Operation<'a>) -> Self {
        let unnamed: &[_] = match op.name {
            "stablehlo.compare" => &["comparison_direction", "compare_type"],
            "func.func" => &["sym_visibility"],
            _ => &[],
        };
        Self::parse(&op.items, unnamed)
    }

    /// `unnamed` are the names of the words that stand alone, in order.
    pub fn parse(items: &'a [Item<'a>], unnamed: &[&'static str]) -> Self {
        let (mut attributes, mut unnamed, mut rest) = (Self::default(), unnamed.iter(), items);
        while let [first, after @ ..] = rest {
            let (alone, mut used) = (&rest[..1], 0);
            match (first, after) {
                (Item::Word(word), _) if word.starts_with('@') => attributes.add(SYMBOL, alone),
                (Item::Word(name), [Item::Equals, value @ ..]) => {
                    used = 1 + value_length(value);
                    attributes.add(name, &after[1..used]);
                }
                (Item::Word(name @ "applies"), [_, ..]) => {
                    used = 1;
                    attributes.add(name, &after[..1]);
                }
                (Item::Word(word), _) if !SYNTAX.contains(word) => {
                    attributes.add(unnamed.next().unwrap_or(word), alone)
                }
                (Item::Group(Bracket::Curly, inner), _) => attributes.add_all(fields(inner)),
                (Item::Group(Bracket::Angle, inner), _) => {
                    if let [Item::Group(Bracket::Curly, properties)] = &inner[..] {
                        attributes.add_all(fields(properties));
                    }
                }
                (Item::Group(Bracket::Round, inner), _) => attributes.add_all(fields(inner).filter(|it| is_named(it))),
                _ => {}
            }
            rest = &after[used..];
        }
        attributes
    }

    /// The attribute that has one of these names.
    pub fn get(&self, names: &[&'a str]) -> Attribute<'a> {
        let Some((attribute, is_read)) = self.entries.iter().find(|(it, _)| names.contains(&it.name)) else {
            return Attribute { name: names[0], items: &[] };
        };
        is_read.set(true);
        *attribute
    }

    /// The first attribute that was not read, and may change a value.
    pub fn unread(&self) -> Option<Attribute<'a>> {
        let unread = self.entries.iter().filter(|(_, is_read)| !is_read.get());
        unread.map(|&(attribute, _)| attribute).find(|attribute| !is_harmless(attribute.name))
    }

    fn add_all(&mut self, fields: impl Iterator<Item = &'a [Item<'a>]>) {
        for field in fields {
            match field {
                [Item::Word(name) | Item::String(name), Item::Equals, value @ ..] => {
                    self.add(name.trim_matches('"'), value)
                }
                [Item::Word(name) | Item::String(name), ..] => self.add(name.trim_matches('"'), field),
                _ => {}
            }
        }
    }

    fn add(&mut self, name: &'a str, items: &'a [Item<'a>]) {
        match items {
            [Item::Group(_, inner)] | [Item::Word(_), Item::Group(_, inner)]
                if RECORDS.contains(&name) && fields(inner).all(is_named) =>
            {
                self.add_all(fields(inner));
            }
            _ => self.entries.push((Attribute { name, items }, Cell::new(false))),
        }
    }
}

impl<'a> Operation<'a> {
    /// The attribute that has one of these names. A lowering asks its `Site` instead, which notes what is read.
    pub fn attribute(&'a self, names: &[&'a str]) -> Attribute<'a> {
        Attributes::of(self).get(names)
    }

    /// The name of a function or a mesh, the function that a call names, or the target of a `custom_call`.
    pub fn symbol(&'a self) -> Option<&'a str> {
        let name = self.attribute(SYMBOLS).word().ok()?;
        Some(name.trim_start_matches('@').trim_matches('"'))
    }
}

const SYMBOLS: &[&str] = &[SYMBOL, "callee", "decomposition", "call_target_name", "sym_name"];

/// MLIR lets any tool discard an attribute whose name has a dialect's prefix, as TensorFlow does one that starts with
/// `_`. Shardings are among them, and [have a check of their own](super::sharding). An op's symbol chose its lowering.
fn is_harmless(name: &str) -> bool {
    name.contains('.') || name.starts_with('_') || HARMLESS.iter().chain([&SYMBOLS]).any(|names| names.contains(&name))
}

fn is_named(field: &[Item<'_>]) -> bool {
    matches!(field, [Item::Word(_), Item::Equals, ..])
}

/// How many items a value of the pretty form has. No comma need follow it.
fn value_length(items: &[Item<'_>]) -> usize {
    let ends_at = |position: &usize| match &items[*position..] {
        [Item::Comma | Item::Location(_) | Item::Region(_) | Item::Group(Bracket::Round | Bracket::Curly, _), ..] => {
            true
        }
        [Item::Word(word), ..] if SYNTAX.contains(word) => true,
        rest => is_named(rest),
    };
    (1..items.len()).find(ends_at).unwrap_or(items.len())
}
