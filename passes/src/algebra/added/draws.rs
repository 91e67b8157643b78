//! The seeded random tensors on which a rule is tried.

use fusewright_graph::{DType, Graph, Op, Scalar, Tensor, TensorType};
use itertools::{Itertools, chain};

/// The most literals of one rule at which tensors are drawn.
const LITERALS: usize = 24;

/// Up to this magnitude, and down to its reciprocal, a right side may not overflow unless the left does.
const ORDINARY: f64 = 1e4;

/// The likeliest to refute a rule come first.
const MAGNITUDES: [f64; 15] = [10.0, 1e-2, 1e2, 1e4, 1e-4, 1e3, 1e-6, 1e6, 1e-9, 1e9, 1e-13, 1e13, 1e-20, 1e20, 1e-30];

/// How often the variables are drawn at unlike magnitudes, within the ordinary ones and beyond them.
const MIXTURES: usize = 6;

/// One way to fill every variable.
#[derive(Clone, Copy)]
pub(super) enum Draw {
    /// Small whole multiples of a number, which give zeros, ties and a counter-example that is easy to read.
    Multiples(f64),
    /// Evenly between a number and its negation.
    Signed(f64),
    /// Evenly between 0 and a number.
    OneSided(f64),
    /// Each variable as under `Signed`, at a magnitude of its own between this one and its reciprocal.
    Mixed(f64),
    /// Integers of every length, up to all the bits of their type. Floats are near 1.
    AnyInteger,
    /// Infinities, NaN and the ends of each type. Only a rule that keeps every rounding is expected to survive these.
    Extreme,
}

impl Draw {
    /// The draws for the two sides of a rule, the most telling first.
    pub fn all(sides: &Graph) -> Vec<Self> {
        let usual = [Self::Multiples(1.0), Self::Signed(1.0), Self::OneSided(2.0), Self::OneSided(-2.0)];
        // A literal may be compared with, scale what is, or be added to a square.
        let around = |literal: f64| {
            [Self::Multiples(literal), Self::Multiples(1.0 / literal), Self::Signed(4.0 * literal.sqrt())]
        };
        let has_integers = sides.parameters().iter().any(|it| sides[it.id].ty.dtype.is_integer());
        chain!(
            usual,
            has_integers.then_some([Self::AnyInteger; 4]).into_iter().flatten(),
            literals(sides).flat_map(around),
            MAGNITUDES.map(Self::Signed),
            [1e2, -1e2, ORDINARY, -ORDINARY].map(Self::OneSided),
            [Self::Mixed(ORDINARY); MIXTURES],
            [Self::Mixed(1e20); MIXTURES],
        )
        .collect()
    }

    /// Whether its magnitudes are such that an overflow counts against a rule.
    pub fn is_ordinary(self) -> bool {
        let largest = match self {
            Self::Multiples(step) => 3.0 * step,
            Self::Signed(bound) | Self::OneSided(bound) | Self::Mixed(bound) => bound.abs(),
            Self::AnyInteger | Self::Extreme => return false,
        };
        (1.0 / ORDINARY..=ORDINARY).contains(&largest)
    }

    /// Whether two values that compare equal are truly so, and not by the luck of a rounding.
    pub fn has_ties(self) -> bool {
        matches!(self, Self::Multiples(_))
    }

    pub fn tensor(self, ty: TensorType, seed: u64) -> Tensor {
        let (mut rng, dtype) = (fastrand::Rng::with_seed(seed), ty.dtype);
        let exponent = signed(&mut rng);
        let element = |_| {
            let u = signed(&mut rng);
            let value = match self {
                _ if dtype == DType::Bool => f64::from(u > 0.0),
                Self::AnyInteger if dtype.is_integer() => {
                    return Scalar::from_i64(rng.i64(..) >> rng.u32(64 - dtype.bits()..64), dtype);
                }
                Self::Multiples(step) => step * (3.0 * u).round() + 0.0,
                Self::Signed(bound) => bound * u,
                Self::OneSided(bound) => bound * u.abs(),
                Self::Mixed(largest) => libm::pow(largest, exponent) * u,
                Self::AnyInteger => u,
                Self::Extreme => {
                    const SPECIAL: [f64; 8] = [0.0, f64::INFINITY, f64::NAN, 6e4, 3e38, 1e308, 1e-7, 1e-44];
                    SPECIAL.get((u.abs() * 12.0) as usize).map_or(u, |special| special.copysign(u))
                }
            };
            Scalar::from_f64(value, dtype)
        };
        let elements = (0..ty.elements()).map(element).collect();
        Tensor::new(ty, elements)
    }
}

/// Evenly between -1 and 1.
pub(super) fn signed(rng: &mut fastrand::Rng) -> f64 {
    2.0 * rng.f64() - 1.0
}

/// The magnitudes of a graph's finite literals, but for 0 and 1.
pub(super) fn literals(graph: &Graph) -> impl Iterator<Item = f64> {
    let values = graph.ids().flat_map(|id| match &graph[id].op {
        Op::Constant(tensor) => tensor.to_f64(),
        _ => Vec::new(),
    });
    values.map(f64::abs).filter(|&it| it.is_normal() && it != 1.0).unique_by(|it| it.to_bits()).take(LITERALS)
}
