//! Programs in the language.
#![no_main]

use fusewright_fuzz::{check, text_target};
use fusewright_lang::dsl::{NoImports, lower};

text_target!(|text| check::reading(lower("input.fw", text, &Default::default(), &mut NoImports).map(|it| it.graph)));
