//! What the fuzz targets share. `docs/fuzzing.md` says how to run them, and what each checks.

pub mod check;
mod findings;
pub mod messages;
pub mod odd;
pub mod words;

pub use findings::attempt;

/// Declares a target whose input is text, and is mutated a word at a time.
#[macro_export]
macro_rules! text_target {
    ($check:expr) => {
        $crate::target!($crate::words::mutate, |data: &[u8]| $check(&*String::from_utf8_lossy(data)));
    };
}

/// Declares a target with a mutator of its own, which takes an input, another to borrow from, and a generator.
#[macro_export]
macro_rules! target {
    ($mutate:expr, $check:expr) => {
        libfuzzer_sys::fuzz_target!(|data: &[u8]| -> libfuzzer_sys::Corpus { $crate::attempt(data, $check) });

        libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
            let mut rng = fastrand::Rng::with_seed(seed.into());
            if rng.u8(..5) == 0 {
                return libfuzzer_sys::fuzzer_mutate(data, size, most);
            }
            let mutant = $mutate(&data[..size], &data[..size], &mut rng);
            $crate::fill(&mut data[..most], &mutant)
        });

        libfuzzer_sys::fuzz_crossover!(|input: &[u8], donor: &[u8], out: &mut [u8], seed: u32| {
            $crate::fill(out, &$mutate(input, donor, &mut fastrand::Rng::with_seed(seed.into())))
        });
    };
}

/// Copies as much of a mutant as fits, and says how much.
pub fn fill(out: &mut [u8], mutant: &[u8]) -> usize {
    let size = mutant.len().min(out.len());
    out[..size].copy_from_slice(&mutant[..size]);
    size
}

/// A number that is near this one, small, or at the edge of a type or a limit.
fn another_number(number: i64, rng: &mut fastrand::Rng) -> i64 {
    match rng.u8(..8) {
        0 => number.wrapping_add(rng.i64(-2..=2)),
        1 => number.wrapping_mul(rng.i64(-1..=4)),
        2 => (1_i64 << rng.u8(..63)) + rng.i64(-1..=1),
        3 => [i64::MAX, i64::MIN, i64::MIN + 1, i32::MAX.into(), i32::MIN.into(), 1 << 44, -1 << 44][rng.usize(..7)],
        4 => 0,
        _ => rng.i64(-3..10),
    }
}
