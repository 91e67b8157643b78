//! Names an op's source after its location, as in `jit(f)/layer/dot_general (model.py:12)`.

use rustc_hash::FxHashMap;

use super::syntax::Item;
use crate::printable;

/// What each `#alias` of a location stands for.
pub type Aliases<'a> = FxHashMap<&'a str, &'a [Item<'a>]>;

/// The outermost name and the innermost line that a location gives, if it gives either.
pub fn describe<'a>(location: &'a [Item<'a>], aliases: &Aliases<'a>) -> Option<String> {
    let (mut name, mut line) = (None, None);
    let mut pending = vec![location];
    for _ in 0..STEPS {
        let Some(items) = pending.pop() else { break };
        pending.extend(items.get(1..).filter(|rest| !rest.is_empty()));
        match items {
            [Item::String(file), Item::Colon, Item::Word(number), ..] => {
                line = Some(format!("{}:{number}", base_name(file.trim_matches('"'))));
                break;
            }
            [Item::String(string), ..] => name = name.or(Some(string.trim_matches('"')).filter(|it| !it.is_empty())),
            [Item::Word(alias), ..] => pending.extend(aliases.get(alias)),
            [Item::Group(_, inner), ..] => pending.push(inner),
            _ => {}
        }
    }
    let name = name.map(|name| printable(name, LABEL_CHARS));
    match (name, line.map(|line| printable(&line, LABEL_CHARS))) {
        (Some(name), Some(line)) => Some(format!("{name} ({line})")),
        (name, line) => name.or(line),
    }
}

pub fn base_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or_default()
}

/// Aliases may form a cycle, so the search is bounded.
const STEPS: usize = 64;

const LABEL_CHARS: usize = 240;
