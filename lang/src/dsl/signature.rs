//! The variables of a rule and their declared types, whose extents may be named: `a: [m, j], w: f32[j + k, n]`.
//!
//! The names get their values from the tensors' shapes, one extent at a time. A name that no extent gives alone, as
//! the `j` of a lone `j + k`, becomes an integer variable of the rule.

use fusewright_graph::{DType, Dims, Sort, TensorType};

use super::syntax::ast::{Operator, Span};

#[derive(Default)]
pub struct Signature {
    /// Those that are written, then the names that the shapes do not give.
    pub variables: Vec<Variable>,
    /// The names in extents. Each may also be an integer variable.
    pub names: Vec<Box<str>>,
}

pub struct Variable {
    pub name: Box<str>,
    pub sort: Sort,
    pub ty: Option<Pattern>,
}

/// A declared type.
pub struct Pattern {
    pub dtype: Option<DType>,
    pub extents: Vec<Extent>,
    /// The position among the extents at which any number of axes may stand.
    pub ellipsis: Option<usize>,
    pub span: Span,
}

pub enum Extent {
    Number(usize),
    /// A position in [`Signature::names`].
    Name(usize),
    /// Sums, differences, products and quotients, from left to right.
    Chain(Box<Self>, Vec<(Operator, Self)>),
}

/// By name, its value so far.
pub type Names = Vec<Option<usize>>;

/// The sort that a word in the place of a type means.
pub(super) fn sort_named(word: &str) -> Option<Sort> {
    Some(match word {
        "axis" => Sort::Axis,
        "axes" => Sort::Axes,
        "int" => Sort::Integer,
        "shape" => Sort::Shape,
        "unary" => Sort::Function(1),
        "binary" => Sort::Function(2),
        _ => return None,
    })
}

impl Signature {
    /// Makes a variable of each name that must be known before the shapes can give the rest.
    pub fn complete(&mut self) {
        let mut names: Names = self.names.iter().map(|name| self.variable(name).map(|_| 1)).collect();
        while let Some(unknown) = names.iter().position(Option::is_none) {
            let mut extents = self.variables.iter().flat_map(|it| &it.ty).flat_map(|ty| &ty.extents);
            let given = extents.find_map(|extent| extent.sole_unknown(&names));
            if given.is_none() {
                self.variables.push(Variable { name: self.names[unknown].clone(), sort: Sort::Integer, ty: None });
            }
            names[given.unwrap_or(unknown)] = Some(1);
        }
    }

    /// The position of the variable that has a name.
    pub fn variable(&self, name: &str) -> Option<usize> {
        self.variables.iter().position(|it| *it.name == *name)
    }

    /// Finds the names that the shapes give, from those of integer variables. It fails with a variable that does not fit.
    pub fn solve(&self, types: &[Option<&TensorType>], names: &mut Names) -> Result<(), usize> {
        let mut pending = Vec::new();
        for (position, (variable, ty)) in self.variables.iter().zip(types).enumerate() {
            if let (Some(pattern), Some(ty)) = (&variable.ty, ty) {
                pending.extend(pattern.beside(ty).ok_or(position)?.map(|(extent, size)| (position, extent, size)));
            }
        }
        while let Some(&(position, extent, size)) = pending.iter().find(|(_, it, _)| it.sole_unknown(names).is_some()) {
            extent.solve(size, names).ok_or(position)?;
        }
        let misfit = pending.iter().find(|&&(_, extent, size)| extent.value(names) != Some(size));
        misfit.map_or(Ok(()), |&(position, ..)| Err(position))
    }
}

impl Pattern {
    /// The shape at these names, with `leading` for an ellipsis.
    pub fn shape(&self, names: &Names, leading: &[usize]) -> Option<Dims> {
        let mut shape: Dims = self.extents.iter().map(|it| it.value(names)).collect::<Option<_>>()?;
        self.ellipsis.into_iter().for_each(|position| shape.insert_from_slice(position, leading));
        Some(shape)
    }

    /// Each extent with the size that a type has there, if its element type and rank fit.
    fn beside<'a>(&'a self, ty: &'a TensorType) -> Option<impl Iterator<Item = (&'a Extent, usize)>> {
        let skipped = ty.rank().checked_sub(self.extents.len()).filter(|&it| it == 0 || self.ellipsis.is_some())?;
        let (before, after) = ty.shape.split_at(self.ellipsis.unwrap_or(0));
        let sizes = before.iter().chain(&after[skipped..]).copied();
        self.dtype.is_none_or(|dtype| dtype == ty.dtype).then(|| self.extents.iter().zip(sizes))
    }
}

impl Extent {
    fn value(&self, names: &Names) -> Option<usize> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Name(name) => names[*name],
            Self::Chain(first, links) => chain_value(first, links, names),
        }
    }

    /// The name that it lacks, if it lacks one, in one place.
    fn sole_unknown(&self, names: &Names) -> Option<usize> {
        let mut unknown = Vec::new();
        self.unknowns(names, &mut unknown);
        unknown.pop().filter(|_| unknown.is_empty())
    }

    fn unknowns(&self, names: &Names, found: &mut Vec<usize>) {
        match self {
            Self::Number(_) => {}
            Self::Name(name) => found.extend(names[*name].is_none().then_some(*name)),
            Self::Chain(first, links) => {
                first.unknowns(names, found);
                links.iter().for_each(|(_, right)| right.unknowns(names, found));
            }
        }
    }

    /// Gives its sole unknown the positive value at which it is `size`.
    fn solve(&self, mut size: usize, names: &mut Names) -> Option<()> {
        let (first, links) = match self {
            Self::Number(_) => return None,
            Self::Name(name) => return (size > 0).then(|| names[*name] = Some(size)),
            Self::Chain(first, links) => (first, links),
        };
        for (position, (operator, right)) in links.iter().enumerate().rev() {
            let Some(known) = right.value(names) else {
                let left = chain_value(first, &links[..position], names)?;
                let is_commutative = matches!(operator, Operator::Add | Operator::Multiply);
                let wanted =
                    if is_commutative { apply(inverse(*operator), size, left) } else { apply(*operator, left, size) };
                return right.solve(wanted?, names);
            };
            size = apply(inverse(*operator), size, known)?;
        }
        first.solve(size, names)
    }
}

fn chain_value(first: &Extent, links: &[(Operator, Extent)], names: &Names) -> Option<usize> {
    links.iter().try_fold(first.value(names)?, |left, (operator, right)| apply(*operator, left, right.value(names)?))
}

fn apply(operator: Operator, left: usize, right: usize) -> Option<usize> {
    match operator {
        Operator::Add => left.checked_add(right),
        Operator::Subtract => left.checked_sub(right),
        Operator::Multiply => left.checked_mul(right),
        _ => left.checked_div(right).filter(|quotient| quotient * right == left),
    }
}

fn inverse(operator: Operator) -> Operator {
    match operator {
        Operator::Add => Operator::Subtract,
        Operator::Subtract => Operator::Add,
        Operator::Multiply => Operator::Divide,
        _ => Operator::Multiply,
    }
}
