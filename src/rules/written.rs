//! A rule in the language, as the passes take one.

use fusewright_graph::{Graph, Id};
use fusewright_lang::dsl::rules::{self as dsl, Declared};
use fusewright_passes::{Argument, Right, RuleSchema, SideError, Sort};

pub struct Written(pub dsl::Rule);

impl RuleSchema for Written {
    fn name(&self) -> String {
        self.0.name().to_owned()
    }

    fn variables(&self) -> Vec<(String, Sort)> {
        self.0.variables().map(|(name, sort)| (name.to_owned(), sort)).collect()
    }

    fn left(&self, graph: &mut Graph, arguments: &[Argument]) -> Result<Vec<Id>, SideError> {
        let arguments = in_language(graph, arguments);
        Ok(self.0.left(graph, &arguments)?)
    }

    fn right(&self, graph: &mut Graph, arguments: &[Argument], left: &[Id]) -> Result<Right, SideError> {
        let arguments = in_language(graph, arguments);
        Ok(match self.0.right(graph, &arguments, left)? {
            dsl::Right::Built(outputs) => Right::Built(outputs),
            dsl::Right::Declined { held } => Right::Declined { held },
        })
    }

    fn converse(&self) -> Option<Box<dyn RuleSchema>> {
        Some(Box::new(Self(self.0.converse()?)))
    }

    fn declares_shape(&self, variable: usize) -> bool {
        self.0.is_declared(variable)
    }

    fn declare(&self, arguments: &mut [Argument], leading: usize, extent: &dyn Fn(usize) -> usize) {
        for pair in arguments.iter_mut().zip(self.0.declared(leading, extent)) {
            match pair {
                (Argument::Tensor(ty, _), Declared::Tensor(dtype, shape)) => {
                    ty.dtype = dtype.unwrap_or(ty.dtype);
                    shape.into_iter().for_each(|shape| ty.shape = shape);
                }
                (Argument::Integer(number), Declared::Integer(declared)) => *number = declared,
                _ => {}
            }
        }
    }

    fn bounds(&self) -> Vec<usize> {
        self.0.whole_numbers()
    }

    fn place(&self) -> Option<String> {
        Some(self.0.place())
    }
}

fn in_language<'a>(graph: &Graph, arguments: &'a [Argument]) -> Vec<dsl::Argument<'a>> {
    let mut tensors = graph.parameters().iter();
    let convert = |argument: &'a Argument| {
        Some(match argument {
            Argument::Tensor(..) => dsl::Argument::Tensor(tensors.next()?.id),
            Argument::Axis(number) | Argument::Integer(number) => dsl::Argument::Integer(*number),
            Argument::Axes(numbers) | Argument::Shape(numbers) => dsl::Argument::List(numbers),
            Argument::Function(function) => dsl::Argument::Function(Box::new(move |graph, operands| {
                function.apply(graph, operands).map_err(|cause| cause.to_string())
            })),
        })
    };
    arguments.iter().map_while(convert).collect()
}
