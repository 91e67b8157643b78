//! Mutates text by words and lines, so that most mutants get past the lexer. Other inputs serve as the dictionary.

use fastrand::Rng;
use itertools::Itertools;

use crate::another_number;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Number,
    Type,
    Name,
    Space,
    Mark,
}

const TYPES: [&str; 17] = [
    "f64", "f32", "f16", "bf16", "f8", "f4", "i64", "i32", "i16", "i8", "i4", "i1", "u64", "u8", "ui64", "ui8", "bool",
];

/// One change to a text.
pub fn mutate(input: &[u8], donor: &[u8], rng: &mut Rng) -> Vec<u8> {
    let [input, donor] = [input, donor].map(String::from_utf8_lossy);
    let mutant = if rng.u8(..6) == 0 { change_line(&input, &donor, rng) } else { change_word(&input, &donor, rng) };
    mutant.unwrap_or_else(|| donor.into_owned()).into_bytes()
}

fn change_line(input: &str, donor: &str, rng: &mut Rng) -> Option<String> {
    let mut lines = input.lines().collect_vec();
    let place = rng.choice(0..lines.len())?;
    if rng.bool() {
        lines.remove(place);
    } else {
        lines.insert(place, rng.choice(donor.lines().collect_vec())?);
    }
    Some(lines.join("\n"))
}

fn change_word(input: &str, donor: &str, rng: &mut Rng) -> Option<String> {
    let (mut words, donor) = (split(input), split(donor));
    let wanted = rng.choice([Kind::Number, Kind::Number, Kind::Type, Kind::Name, Kind::Name, Kind::Mark])?;
    let place = rng.choice(words.iter().positions(|&word| kind(word) == wanted).collect_vec())?;
    let old = words[place];
    let new = match wanted {
        Kind::Number => another_number(old.parse().unwrap_or_default(), rng).to_string(),
        Kind::Type => rng.choice(TYPES)?.to_owned(),
        _ => rng.choice(donor.iter().filter(|&word| kind(word) == wanted).collect_vec())?.to_string(),
    };
    let end = (place + rng.usize(1..8)).min(words.len());
    match rng.u8(..8) {
        0 => drop(words.drain(place..end)),
        1 => drop(words.splice(place..place, words[place..end].to_vec())),
        2 => {
            drop(words.splice(place..end, donor[rng.choice(0..donor.len())?..].iter().take(rng.usize(1..12)).copied()))
        }
        // Types and extents are written many times over, and must change together.
        3..=5 if wanted != Kind::Mark => words.iter_mut().filter(|word| **word == old).for_each(|word| *word = &new),
        _ => words[place] = &new,
    }
    Some(words.concat())
}

/// An `x` after a number is a word of its own, as in `2x3xf32`.
fn split(mut text: &str) -> Vec<&str> {
    let mut words: Vec<&str> = Vec::new();
    while let Some(first) = text.chars().next() {
        let length = if first.is_ascii_digit() {
            text.find(|it: char| !it.is_ascii_digit())
        } else if first.is_alphabetic() && (first != 'x' || words.last().is_none_or(|it| kind(it) != Kind::Number))
            || first == '%'
        {
            text.find(|it: char| !it.is_alphanumeric() && !"_%".contains(it))
        } else {
            Some(first.len_utf8())
        };
        let (word, rest) = text.split_at(length.unwrap_or(text.len()));
        words.push(word);
        text = rest;
    }
    words
}

fn kind(word: &str) -> Kind {
    match word.chars().next() {
        Some('0'..='9') => Kind::Number,
        _ if TYPES.contains(&word) => Kind::Type,
        Some(first) if first.is_alphabetic() || first == '%' => Kind::Name,
        Some(first) if first.is_whitespace() => Kind::Space,
        _ => Kind::Mark,
    }
}
