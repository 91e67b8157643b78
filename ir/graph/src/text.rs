//! A user's text in a message: how it is quoted, and what it may have meant. Every crate that reads a file needs both.

/// No longer word is corrected, since comparing two takes quadratic time.
const LONGEST_WORD: usize = 124;

/// At most `limit` characters of a text, with none that a terminal would act on.
pub fn printable(text: &str, limit: usize) -> String {
    let harmless = |character: char| match character {
        '\t' | '\n' | '\r' => ' ',
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => char::REPLACEMENT_CHARACTER,
        _ if character.is_control() => char::REPLACEMENT_CHARACTER,
        _ => character,
    };
    match text.chars().nth(limit) {
        None => text.chars().map(harmless).collect(),
        Some(_) => text.chars().take(limit.saturating_sub(3)).map(harmless).chain("...".chars()).collect(),
    }
}

/// The candidate that `name` is most likely a misspelling of, if any is close.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    nearest_within(tolerance(name), name, candidates)
}

/// The edits that a misspelling of this word may take.
pub fn tolerance(word: &str) -> usize {
    word.len().max(3) / 3
}

/// The first of the candidates that take the fewest edits, and at most `edits`, whatever the letter case.
pub fn nearest_within<'a>(edits: usize, name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    if name.len() > LONGEST_WORD {
        return None;
    }
    let name = name.to_lowercase();
    candidates
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(name.len()) <= edits)
        .map(|candidate| (strsim::osa_distance(&name, &candidate.to_lowercase()), candidate))
        .filter(|&(distance, _)| distance <= edits && distance < name.len())
        .min_by_key(|&(distance, _)| distance)
        .map(|(_, candidate)| candidate)
}
