//! How the values of an axis are written: `batch=1,2,8..64`.

use super::MOST_POINTS;

/// The name, and each value.
pub fn parse(text: &str) -> Result<(&str, Vec<String>), String> {
    let (name, list) = text.split_once('=').ok_or("expected a name, `=` and values, as in `batch=1,2,4`")?;
    let mut depth = 0;
    // A value may be a list of its own, in brackets.
    let is_separator = |character| {
        depth += i64::from(character == '[') - i64::from(character == ']');
        character == ',' && depth == 0
    };
    let mut values = Vec::new();
    for item in list.split(is_separator).map(str::trim) {
        match item.split_once("..") {
            _ if item.is_empty() => return Err("a value is missing".to_owned()),
            Some((first, rest)) => values.extend(range(first, rest)?),
            None => values.push(item.to_owned()),
        }
        if values.len() > MOST_POINTS {
            return Err(format!("it has more values than a sweep's limit of {MOST_POINTS} points"));
        }
    }
    Ok((name.trim(), values))
}

/// At most one value more than the limit.
fn range(first: &str, rest: &str) -> Result<Vec<String>, String> {
    let read = |text| number(text).ok_or("expected a range such as `1..256`, which doubles, or `8..64:8`, which steps");
    let (last, step) = rest.split_once(':').map_or((rest, None), |(last, step)| (last, Some(step)));
    let (first, last, step) = (read(first)?, read(last)?, step.map(read).transpose()?);
    let refusal = match step {
        _ if last < first => Some("a range must not end below its start"),
        None if first <= 0.0 => Some("a range that doubles must start above 0; give a step, as in `0..8:1`"),
        Some(..=0.0) => Some("a step must be above 0"),
        _ => None,
    };
    if let Some(refusal) = refusal {
        return Err(refusal.to_owned());
    }
    let nth = |n: i32| step.map_or(first * 2_f64.powi(n), |step| first + step * f64::from(n));
    // Fifteen digits drop the error of the sum, so that steps of 0.1 land on 0.3.
    let rounded = |value: f64| number(&format!("{value:.14e}"));
    let values = (0..).map(nth).map_while(rounded).take_while(|&value| value <= last);
    Ok(values.take(MOST_POINTS + 1).map(|value| value.to_string()).collect())
}

pub fn number(text: &str) -> Option<f64> {
    text.trim().replace('_', "").parse().ok().filter(|value: &f64| value.is_finite())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_hold_values_and_ranges() {
        let values = |text| parse(text).unwrap().1.join(" ");
        assert_eq!(values("n=1..16"), "1 2 4 8 16");
        assert_eq!(values("n=3..20, 7"), "3 6 12 7");
        assert_eq!(values("n=0.1..0.3:0.1"), "0.1 0.2 0.3");
        assert_eq!(values("n=1e9..2e9"), "1000000000 2000000000");
        assert_eq!(values("n=[8,128],[16,128]"), "[8,128] [16,128]");
    }
}
