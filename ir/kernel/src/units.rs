//! Physical quantities in SI units, so that a cost reads like its formula and wrong units do not compile.

use std::ops::{Div, Mul};

use derive_more::{Add, AddAssign, Sub, Sum};

macro_rules! quantities {
    ($($(#[$doc:meta])* $name:ident),* $(,)?) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Add, AddAssign, Sub, Sum)]
        pub struct $name(pub f64);

        impl $name {
            /// The larger of the two.
            pub fn max(self, other: Self) -> Self {
                Self(self.0.max(other.0))
            }

            /// The smaller of the two.
            pub fn min(self, other: Self) -> Self {
                Self(self.0.min(other.0))
            }
        }

        impl Mul<f64> for $name {
            type Output = Self;
            fn mul(self, factor: f64) -> Self {
                Self(self.0 * factor)
            }
        }

        impl Div<f64> for $name {
            type Output = Self;
            fn div(self, divisor: f64) -> Self {
                Self(self.0 / divisor)
            }
        }

        impl Div for $name {
            type Output = f64;
            fn div(self, other: Self) -> f64 {
                self.0 / other.0
            }
        }
    )*};
}

/// Declares `rate * per = amount`, with both of its divisions.
macro_rules! rates {
    ($($rate:ident * $per:ident = $amount:ident),* $(,)?) => {$(
        impl Mul<$per> for $rate {
            type Output = $amount;
            fn mul(self, per: $per) -> $amount {
                $amount(self.0 * per.0)
            }
        }

        impl Div<$rate> for $amount {
            type Output = $per;
            fn div(self, rate: $rate) -> $per {
                $per(self.0 / rate.0)
            }
        }

        impl Div<$per> for $amount {
            type Output = $rate;
            fn div(self, per: $per) -> $rate {
                $rate(self.0 / per.0)
            }
        }
    )*};
}

quantities! {
    /// Time.
    Seconds,
    /// Energy.
    Joules,
    /// Power.
    Watts,
    /// Modelled traffic. Exact counts are integers.
    Bytes,
    /// Bandwidth.
    BytesPerSecond,
    /// The energy of moving data.
    JoulesPerByte,
    /// Clock ticks.
    Cycles,
    /// A clock's rate.
    Hertz,
}

rates! {
    Watts * Seconds = Joules,
    BytesPerSecond * Seconds = Bytes,
    JoulesPerByte * Bytes = Joules,
    Hertz * Seconds = Cycles,
}
