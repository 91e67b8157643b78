//! How a table writes its numbers. A number that could mean two things is refused, and never guessed at.

/// What separates thousands in some countries, and is a decimal mark in none.
const GAPS: [char; 6] = [' ', '\u{a0}', '\u{2009}', '\u{202f}', '\'', '’'];

const AMBIGUOUS: &str = "which can be read two ways; save the table with one decimal mark and no thousands separators";
const OTHER_MARK: &str = "but the table's other numbers have another decimal mark; use one throughout";

#[derive(Clone, Copy)]
pub(super) struct Notation {
    mark: char,
    /// The other of the point and the comma, which may separate thousands.
    separator: char,
}

impl Notation {
    const POINT: Self = Self { mark: '.', separator: ',' };
    const COMMA: Self = Self { mark: ',', separator: '.' };

    /// The one that most numbers show. If none shows any, semicolons stand for decimal commas.
    pub fn of<'a>(numbers: impl Iterator<Item = &'a str> + Clone, delimiter: u8) -> Self {
        let [points, commas] =
            [Self::POINT, Self::COMMA].map(|it| numbers.clone().filter(|number| it.shows_in(number)).count());
        if commas > points || commas == points && delimiter == b';' { Self::COMMA } else { Self::POINT }
    }

    /// An error continues a sentence that quotes the text.
    pub fn read(self, text: &str) -> Result<f64, &'static str> {
        let Self { mark, separator } = self;
        let whole = text.split(mark).next().unwrap_or_default();
        let gap = GAPS.into_iter().chain([separator]).find(|&gap| is_in_thousands(whole, gap));
        if gap == Some(separator) && !text.contains(mark) && text.matches(separator).count() == 1 {
            return Err(AMBIGUOUS);
        }
        let digits = whole.replace(gap.as_slice(), "") + &text[whole.len()..];
        let number = digits
            .replace([mark, separator], ".")
            .replace('−', "-")
            .parse()
            .ok()
            .filter(|number: &f64| number.is_finite());
        let number = number.ok_or("not a number")?;
        if digits.contains(separator) { Err(OTHER_MARK) } else { Ok(number) }
    }

    /// Whether a number has this mark where it cannot separate thousands, or the separator where it can be no mark.
    fn shows_in(self, number: &str) -> bool {
        match number.split_once(self.mark) {
            Some((_, fraction)) => {
                !fraction.contains([self.mark, self.separator]) && !is_in_thousands(number, self.mark)
            }
            None => number.matches(self.separator).count() > 1,
        }
    }
}

/// Whether digits are in groups of three after a first that has no leading zero, as in `12,345,678`.
fn is_in_thousands(text: &str, separator: char) -> bool {
    let are_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    text.split_once(separator).is_some_and(|(first, rest)| {
        let leads = (1..=3).contains(&first.len()) && !first.starts_with('0') && are_digits(first);
        leads && rest.split(separator).all(|group| group.len() == 3 && are_digits(group))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first number of a table.
    fn first(numbers: &[&str], delimiter: u8) -> Result<f64, &'static str> {
        Notation::of(numbers.iter().copied(), delimiter).read(numbers[0])
    }

    #[test]
    fn a_number_that_shows_its_mark_reads_under_any_delimiter() {
        for text in ["1234.5", "1234,5", "1,234.5", "1.234,5", "1 234,5", "1'234.5", "1,2345E+03", "+1234.50"] {
            assert_eq!([b',', b';', b'\t'].map(|it| first(&[text], it)), [Ok(1234.5); 3], "{text}");
        }
        assert_eq!([first(&["1,234,567"], b';'), first(&["1.234.567"], b',')], [Ok(1234567.0); 2]);
    }

    #[test]
    fn three_digits_after_a_mark_are_read_by_the_rest_of_the_table_or_refused() {
        assert_eq!([first(&["1.234"], b','), first(&["1,234"], b';')], [Ok(1.234); 2]);
        assert_eq!([first(&["1.234", "0.5"], b';'), first(&["1,234", "0,5"], b',')], [Ok(1.234); 2]);
        assert_eq!([first(&["1,234"], b','), first(&["1.234"], b';')], [Err(AMBIGUOUS); 2]);
        assert_eq!(first(&["1,5", "2.5", "3.5"], b';'), Err(OTHER_MARK));
    }
}
