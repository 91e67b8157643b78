//! Which Python exception each error becomes. Its text is the compiler's own message.

use fusewright::{Diagnostic, Error, Fault};
use pyo3::{PyErr, import_exception};

import_exception!(fusewright._errors, ArgumentError);
import_exception!(fusewright._errors, ChipError);
import_exception!(fusewright._errors, CompileError);
import_exception!(fusewright._errors, FileError);
import_exception!(fusewright._errors, OptionError);
import_exception!(fusewright._errors, ProgramError);
import_exception!(fusewright._errors, RunError);

pub type Result<T> = std::result::Result<T, Refusal>;

/// An error on its way to Python.
pub struct Refusal(Error);

impl<E: Into<Error>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl From<Refusal> for PyErr {
    fn from(Refusal(error): Refusal) -> Self {
        let raise: fn(String) -> Self = match &error {
            Error::Program(Diagnostic { labels, file: None, .. }) if labels.is_empty() => OptionError::new_err,
            Error::Chip(_) => ChipError::new_err,
            Error::File { fault, .. } => match **fault {
                Fault::FixedShapes { .. } | Fault::NeedlessOption { .. } => OptionError::new_err,
                Fault::MissingArray { .. } | Fault::MissingData { .. } => ArgumentError::new_err,
                Fault::Shape { .. } | Fault::OutOfRange { .. } => ArgumentError::new_err,
                Fault::Compile(_) | Fault::Emit(_) | Fault::EmitRetyped => CompileError::new_err,
                Fault::NotNative { .. } => OptionError::new_err,
                Fault::Interpret(_) | Fault::Execute(_) | Fault::Native(_) => RunError::new_err,
                _ => FileError::new_err,
            },
            _ => ProgramError::new_err,
        };
        raise(error.to_string())
    }
}
