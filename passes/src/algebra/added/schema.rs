//! The general form of an added rule, whose variables may also stand for attributes and functions.

use std::fmt;

pub use fusewright_graph::Sort;
use fusewright_graph::{Dims, Graph, Id, Role, TensorType};
use itertools::Itertools;

use super::{AlgebraicRule, Function, SideError};

/// What a rule is told of a variable, by its [`Sort`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "as in `Sort`")]
pub enum Argument {
    Tensor(TensorType, Role),
    Axis(usize),
    Axes(Dims),
    Integer(usize),
    Shape(Dims),
    Function(Function),
}

/// What a rule gives for a left side.
pub enum Right {
    /// A value for each output of the left side.
    Built(Vec<Id>),
    /// Its guard does not hold.
    Declined {
        /// How many of the guard's conditions did, which guides the search for shapes to try.
        held: usize,
    },
}

/// An identity with several outputs, two directions, or variables that are not tensors, for
/// [`Rules::add_schema`](crate::Rules::add_schema). Rules from text have this form, and [`AlgebraicRule`] is its simple case.
pub trait RuleSchema: Send + Sync + 'static {
    /// What messages and statistics call it, and what switches it off.
    fn name(&self) -> String;

    /// The name and sort of each variable.
    fn variables(&self) -> Vec<(String, Sort)>;

    /// Adds the values to look for. The graph's parameters are the variables that are tensors, in order.
    fn left(&self, graph: &mut Graph, arguments: &[Argument]) -> Result<Vec<Id>, SideError>;

    /// Adds values that equal those of `left`.
    fn right(&self, graph: &mut Graph, arguments: &[Argument], left: &[Id]) -> Result<Right, SideError>;

    /// The same rule from right to left, if it goes both ways.
    fn converse(&self) -> Option<Box<dyn RuleSchema>> {
        None
    }

    /// Whether it admits only the shapes that [`declare`](Self::declare) gives this variable.
    fn declares_shape(&self, _variable: usize) -> bool {
        false
    }

    /// Overwrites what it declares of its arguments, given the number of any leading axes and each free extent, from 0.
    fn declare(&self, _arguments: &mut [Argument], _leading: usize, _extent: &dyn Fn(usize) -> usize) {}

    /// As [`AlgebraicRule::bounds`].
    fn bounds(&self) -> Vec<usize> {
        Vec::new()
    }

    /// Where it is written, for messages.
    fn place(&self) -> Option<String> {
        None
    }
}

/// An [`AlgebraicRule`] as a schema.
pub(crate) struct Simple<R>(pub R);

impl<R: AlgebraicRule> RuleSchema for Simple<R> {
    fn name(&self) -> String {
        self.0.name()
    }

    fn variables(&self) -> Vec<(String, Sort)> {
        self.0.variables().into_iter().map(|name| (name, Sort::Tensor)).collect()
    }

    fn left(&self, graph: &mut Graph, _: &[Argument]) -> Result<Vec<Id>, SideError> {
        let variables = parameters(graph);
        Ok(vec![self.0.left(graph, &variables)?])
    }

    fn right(&self, graph: &mut Graph, _: &[Argument], left: &[Id]) -> Result<Right, SideError> {
        let variables = parameters(graph);
        Ok(self.0.right(graph, &variables, left[0])?.map_or(Right::Declined { held: 0 }, |it| Right::Built(vec![it])))
    }

    fn declare(&self, arguments: &mut [Argument], _: usize, _: &dyn Fn(usize) -> usize) {
        for (position, argument) in arguments.iter_mut().enumerate() {
            if let (Argument::Tensor(ty, _), Some(example)) = (argument, self.0.example(position)) {
                *ty = example;
            }
        }
    }

    fn bounds(&self) -> Vec<usize> {
        self.0.bounds()
    }

    fn place(&self) -> Option<String> {
        self.0.place()
    }
}

impl Argument {
    /// Those of a tensor or a shape.
    pub(super) fn extents(&self) -> &[usize] {
        match self {
            Self::Tensor(TensorType { shape, .. }, _) | Self::Shape(shape) => shape,
            _ => &[],
        }
    }

    pub(super) fn shape_mut(&mut self) -> Option<&mut Dims> {
        match self {
            Self::Tensor(TensorType { shape, .. }, _) | Self::Shape(shape) => Some(shape),
            _ => None,
        }
    }
}

/// As it follows a variable's name in a message.
impl fmt::Display for Argument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tensor(ty, _) => write!(f, ": {ty}"),
            Self::Axis(number) | Self::Integer(number) => write!(f, " = {number}"),
            Self::Axes(numbers) | Self::Shape(numbers) => write!(f, " = [{}]", numbers.iter().format(", ")),
            Self::Function(function) => write!(f, "{function}"),
        }
    }
}

/// A rule's arguments, as a message lists them.
pub(super) fn describe(rule: &dyn RuleSchema, arguments: &[Argument]) -> String {
    rule.variables().iter().zip(arguments).map(|((name, _), argument)| format!("{name}{argument}")).join(", ")
}

fn parameters(graph: &Graph) -> Vec<Id> {
    graph.parameters().iter().map(|it| it.id).collect()
}
