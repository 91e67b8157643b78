//! A body as text, for snapshots and for reading. It does not parse back.

use std::fmt::{self, Display, Formatter};

use itertools::Itertools;

use super::{Access, Body, Fold, Node, Store, Term, Value, Write};
use crate::affine::Affine;

impl Body {
    /// The first lines of its text, which declare its axes.
    #[doc(hidden)]
    pub fn declarations(&self) -> impl Display {
        fmt::from_fn(|f| {
            for axis in self.all_axes().iter() {
                write!(f, "axis {axis} < {}", self.extent(axis))?;
                match &self.axes[axis.index()].hull {
                    None => writeln!(f)?,
                    Some(hull) if hull.indices.is_empty() => writeln!(f, ", whole")?,
                    Some(hull) if hull.divisor > 1 => {
                        writeln!(f, ", covering ({}) / {}", hull.indices[0], hull.divisor)?
                    }
                    Some(hull) => writeln!(f, ", covering {}", hull.indices.iter().format(" and "))?,
                }
            }
            Ok(())
        })
    }
}

impl Display for Body {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.declarations())?;
        for value in self.values() {
            writeln!(f, "{value}: {}{:?} = {}", self.facts(value).dtype, self.facts(value).axes, self.node(value))?;
        }
        self.stores.iter().try_for_each(|store| writeln!(f, "{store}"))
    }
}

impl Display for Store {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.write {
            Write::Plain => write!(f, "store {} = {}", self.access, self.value),
            Write::Scatter(None) => write!(f, "scatter {} = {}", self.access, self.value),
            Write::Scatter(Some(reducer)) => write!(f, "scatter {} = {reducer} with {}", self.access, self.value),
        }
    }
}

impl Display for Node {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Load(access) => write!(f, "load {access}"),
            Self::Constant(dtype, value) if dtype.is_float() => write!(f, "{:?}", value.as_float()),
            Self::Constant(dtype, value) => write!(f, "{}", value.to_f64(*dtype)),
            Self::Index(_, index) => write!(f, "{index}"),
            Self::Map(op, operands) => write!(f, "{} {}", op.name(), operands.iter().format(", ")),
            Self::Fold(fold) => fold.fmt(f),
            Self::RunningMax(axes, value) => write!(f, "running max over {axes:?} of {value}"),
            Self::Window { source, bindings, fill } => {
                let at =
                    bindings.iter().map(|binding| format!("{} = {}", binding.axes.iter().format(":"), binding.index));
                write!(f, "{source} at {}", at.format(", "))?;
                fill.map_or(Ok(()), |fill| write!(f, ", else {fill}"))
            }
        }
    }
}

impl Display for Fold {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} over {:?} of ", self.reducer(), self.axes)?;
        match self.term {
            Term::Reduce(_, value) => write!(f, "{value}")?,
            Term::Product { operands: [lhs, rhs], .. } => write!(f, "{lhs} * {rhs}")?,
        }
        self.rescaled_by.map_or(Ok(()), |running| write!(f, ", rescaled by {running}"))?;
        self.own_rate().map_or(Ok(()), |rate| write!(f, " times {rate}"))?;
        self.visible.iter().try_for_each(|index| write!(f, ", where {index} >= 0"))
    }
}

impl Display for Access {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "b{}[{}", self.buffer, self.offset)?;
        self.lookups.iter().try_for_each(|lookup| write!(f, " + {}*{}", lookup.stride, lookup.start))?;
        write!(f, "]")
    }
}

impl Display for Affine {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let terms = self.terms().iter().map(|&(axis, coefficient)| match coefficient {
            1 => axis.to_string(),
            -1 => format!("-{axis}"),
            _ => format!("{coefficient}*{axis}"),
        });
        let constant = (self.constant != 0 || self.terms().is_empty()).then(|| self.constant.to_string());
        f.write_str(&terms.chain(constant).join(" + ").replace("+ -", "- "))
    }
}

impl Display for Value {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "v{}", self.0)
    }
}
