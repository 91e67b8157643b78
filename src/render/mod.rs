//! Results in words and pictures. `text` has the phrases that the HTML `page` and the terminal's `screen` share.

pub(crate) mod page;
#[cfg(feature = "screen")]
pub(crate) mod screen;
pub(crate) mod text;
