//! A nest as text. Values are numbered as in the body's own text.

use std::fmt::{self, Display, Formatter};

use super::{Loops, Nest, Step};
use crate::{Body, Plan};

impl Plan {
    /// The loop nests that this plan makes of a body, with the life of each buffer.
    pub fn outline<'a>(&'a self, body: &'a Body) -> impl Display + 'a {
        Outline { body, plan: self, nest: Nest::lower(body, &Loops::of(body, self)) }
    }
}

struct Outline<'a> {
    body: &'a Body,
    plan: &'a Plan,
    nest: Nest,
}

impl Display for Outline<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.nest.tops().try_for_each(|top| self.write_scope(f, top, 0))
    }
}

impl Outline<'_> {
    fn write_scope(&self, f: &mut Formatter<'_>, scope: usize, indent: usize) -> fmt::Result {
        let value = |tile: usize| self.nest.tiles[tile].value;
        for &step in &self.nest.scopes[scope].steps {
            write!(f, "{:indent$}", "")?;
            match step {
                Step::Compute { tile, reusing: None } => {
                    writeln!(f, "{} = {}", value(tile), self.body.node(value(tile)))
                }
                Step::Compute { tile, reusing: Some(operand) } => {
                    writeln!(f, "{} = {}, in place of {}", value(tile), self.body.node(value(tile)), value(operand))
                }
                Step::Start(tile) => writeln!(f, "start {}", value(tile)),
                Step::Accumulate(tile) => writeln!(f, "{} += {}", value(tile), self.body.node(value(tile))),
                Step::Finish(tile) => writeln!(f, "finish {}", value(tile)),
                Step::Store(store) => writeln!(f, "{}", self.body.stores[store]),
                Step::Free(tile) => writeln!(f, "free {}", value(tile)),
                Step::Loop(inner) => {
                    let (_, axis) = self.nest.scopes[inner].within.expect("a loop has an axis");
                    let kind = if self.nest.scopes[inner].spread { "spread" } else { "for" };
                    writeln!(f, "{kind} {axis} in tiles of {}:", self.plan.tile(axis))?;
                    self.write_scope(f, inner, indent + 2)
                }
            }?;
        }
        Ok(())
    }
}
