//! Printed IR.
#![no_main]

use fusewright_fuzz::{check, text_target};

text_target!(|text| check::reading(fusewright_lang::ir::parse("input.fwir", text)));
