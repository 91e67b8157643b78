//! How a chip multiplies each element type. Every type has an answer, so every program gets an estimate.

use fusewright_graph::{DType, Precision};
use fusewright_kernel::units::Joules;
use fusewright_kernel::{Count, Numerics, Request};
use itertools::Itertools;
use strum::IntoEnumIterator;

use crate::file::{Fields, range};

/// The entry for an `f32` product that does not ask for full precision. Without it, that of `f32` applies.
const FAST: &str = "f32_fast";

/// The entry for every type that has none.
const OTHER: &str = "other";

#[derive(Clone, Debug)]
pub(crate) struct Types {
    /// By [`DType`].
    exact: Vec<Arithmetic>,
    fast_f32: Arithmetic,
}

/// How products of one type run.
#[derive(Clone, Debug, Default)]
pub(crate) struct Arithmetic {
    /// None where only the vector unit takes the type.
    pub matrix: Option<MatrixRate>,
    /// What stands in for the type, to follow "products are".
    substitute: Option<String>,
    /// Whether that is only a price, since the chip has no way to multiply the type.
    is_lacking: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct MatrixRate {
    /// As a multiple of the matrix unit's nominal rate.
    pub rate: f64,
    pub mac: Joules,
}

/// What a file says of one type. The numbers are positions among the entries.
#[derive(Clone, Copy)]
enum Entry {
    Native(MatrixRate),
    Vector,
    Same(usize),
    Costed(usize),
    Emulated(usize, f64),
}

impl Types {
    pub fn read(fields: &mut Fields) -> Self {
        let names = DType::iter().map(<&str>::from).chain([FAST, OTHER]).zip(0..).collect_vec();
        let (fast, other) = (names.len() - 2, names.len() - 1);
        let listed = fields.names_under("types");
        let is_listed = |name: &str| listed.iter().any(|listed| listed == name);
        let entries = names.iter().map(|&(name, position)| {
            let inherited = Entry::Same(if position == fast { DType::F32 as usize } else { other });
            Entry::read(fields, name, &names[..fast], Some(inherited).filter(|_| position != other && !is_listed(name)))
        });
        let entries = entries.collect_vec();
        let mut resolve = |position: usize| {
            resolve(position, &entries, &names).unwrap_or_else(|| {
                fields.reject(&format!("types.{}", names[position].0), "is defined through a circle of other types");
                Arithmetic::default()
            })
        };
        let exact = (0..fast).map(&mut resolve).collect_vec();
        let mut fast_f32 = resolve(fast);
        if is_listed(FAST) && !fast_f32.is_lacking {
            let remark =
                "costed at the reduced precision that frameworks use on this chip; strict numerics keep it full";
            fast_f32.substitute = Some(remark.to_owned());
        }
        Self { exact, fast_f32 }
    }

    pub fn product(&self, dtype: DType, precision: Precision, request: &Request) -> &Arithmetic {
        let may_round = precision == Precision::Default && request.numerics != Numerics::Strict;
        if dtype == DType::F32 && may_round { &self.fast_f32 } else { &self.exact[dtype as usize] }
    }

    /// The warning for a type that the chip cannot multiply.
    pub fn lacks(&self, dtype: DType, request: &Request) -> Option<String> {
        Some(self.product(dtype, Precision::Default, request)).filter(|it| it.is_lacking)?.warning(dtype)
    }

    /// A sentence for each type of a count that the chip does not take as it is.
    pub fn warnings(&self, count: &Count, request: &Request) -> Vec<String> {
        let products =
            count.products.iter().filter_map(|it| self.product(it.dtype(), it.precision, request).warning(it.dtype()));
        let wide = count.work.iter().map(|work| work.dtype).filter(|dtype| dtype.bits() > 32);
        let emulated = wide.filter(|&dtype| self.exact[dtype as usize].substitute.is_some()).dedup();
        products
            .chain(emulated.map(|dtype| format!("{dtype} arithmetic is emulated in narrower words")))
            .unique()
            .collect()
    }
}

impl Arithmetic {
    fn warning(&self, dtype: DType) -> Option<String> {
        Some(format!("{dtype} products are {}", self.substitute.as_ref()?))
    }
}

impl Entry {
    /// `absent` is the entry of a type that the file leaves out, as it may all but one.
    fn read(fields: &mut Fields, name: &str, types: &[(&str, usize)], absent: Option<Self>) -> Self {
        let key = |field: &str| format!("types.{name}.{field}");
        let kinds = ["rate", "unit", "same_as", "costed_as", "emulated_as"].into_iter();
        let given = kinds.filter(|kind| fields.has(&key(kind))).collect_vec();
        if given.len() != 1 && absent.is_none() {
            ["rate", "mac_j", "passes"].into_iter().for_each(|field| fields.allow_figure(&key(field)));
        }
        // An override of one kind supersedes the file's entry of another, as that does its base's.
        match given.into_iter().max_set_by_key(|kind| fields.layer(&key(kind)))[..] {
            ["rate"] => Self::Native(MatrixRate {
                rate: fields.number(&key("rate"), 1e-4..=1e3),
                mac: Joules(fields.number(&key("mac_j"), range::ENERGY)),
            }),
            ["unit"] => fields.choice(&key("unit"), &[("vector", Self::Vector)]),
            ["same_as"] => Self::Same(fields.choice(&key("same_as"), types)),
            ["costed_as"] => Self::Costed(fields.choice(&key("costed_as"), types)),
            [kind] => Self::Emulated(fields.choice(&key(kind), types), fields.number(&key("passes"), 1.0..=1e3)),
            _ => absent.unwrap_or_else(|| {
                let problem = "must have exactly one of `rate`, `unit`, `same_as`, `costed_as` and `emulated_as`";
                fields.reject(&format!("types.{name}"), problem);
                Self::Vector
            }),
        }
    }
}

/// Follows an entry to the unit that does the work, unless the entries form a circle.
fn resolve(mut position: usize, entries: &[Entry], names: &[(&str, usize)]) -> Option<Arithmetic> {
    let (mut passes, mut substitute, mut is_lacking) = (1.0, None, false);
    for _ in entries {
        position = match entries[position] {
            Entry::Native(MatrixRate { rate, mac }) => {
                let matrix = Some(MatrixRate { rate: rate / passes, mac: mac * passes });
                return Some(Arithmetic { matrix, substitute, is_lacking });
            }
            Entry::Vector => return Some(Arithmetic { matrix: None, substitute, is_lacking }),
            Entry::Same(next) => next,
            Entry::Costed(next) => {
                substitute.get_or_insert_with(|| format!("costed as {}, since the chip lacks them", names[next].0));
                is_lacking = true;
                next
            }
            Entry::Emulated(next, times) => {
                substitute.get_or_insert_with(|| match (times * 10.0).round() / 10.0 {
                    1.0 => format!("converted to {}", names[next].0),
                    times => format!("emulated by {times} passes in {}", names[next].0),
                });
                passes *= times;
                next
            }
        };
    }
    None
}
