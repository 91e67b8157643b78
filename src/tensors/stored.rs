//! The weights that a model's own file holds or points at.
//!
//! A model may come from anyone, so it reads no file outside its own folder, by whichever links.

use std::io::{self, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

use fusewright_graph::{Parameter, Tensor};
use fusewright_lang::onnx::WeightData;

use super::{Unread, damaged};
use crate::file::{Input, Kind};
use crate::{Fault, Model, Result};

/// Where a weight's elements are.
pub enum Stored<'m> {
    Inline(&'m fusewright_lang::onnx::Inline),
    External { path: PathBuf, offset: u64 },
}

impl<'m> Stored<'m> {
    /// Finds a parameter's data. An external file that does not exist holds none.
    pub fn find(model: &'m Model, parameter: &Parameter) -> Result<Option<Self>> {
        match model.weight_data(&parameter.name) {
            None => Ok(None),
            Some(WeightData::Inline(data)) => Ok(Some(Self::Inline(data))),
            Some(WeightData::External { location, offset }) => {
                Ok(inside_folder(model, location)?.map(|path| Self::External { path, offset: *offset }))
            }
        }
    }

    pub fn read(&self, model: &Model, parameter: &Parameter) -> Result<Tensor> {
        let ty = model.graph()[parameter.id].ty.clone();
        match self {
            Self::Inline(data) => {
                data.read().map_err(|error| model.error(damaged(&parameter.name, io::Error::other(error.message))))
            }
            Self::External { path, offset } => {
                let damaged = |cause| damaged(&parameter.name, cause).at(path);
                let Input { kind, mut content } = Input::named_by_another(path).map_err(damaged)?;
                // Bare elements may start like a file of any kind, but they do not spell a sentence.
                if let Some(kind @ (Kind::LfsPointer | Kind::WebPage)) = kind {
                    return Err(kind.instead_of("the model's weights").at(path));
                }
                content.seek(SeekFrom::Start(*offset)).map_err(damaged)?;
                let data = Box::new(io::Read::take(content, ty.bytes()));
                Unread { ty, is_big_endian: false, is_column_major: false, data }.read().map_err(damaged)
            }
        }
    }
}

/// The file at a location in the model's folder, if there is one. A model that was not loaded has no folder.
fn inside_folder(model: &Model, location: &str) -> Result<Option<PathBuf>> {
    let outside = || model.error(Fault::OutsideFolder { location: location.to_owned() });
    if !Path::new(location).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
        return Err(outside());
    }
    let Some(folder) = model.folder() else { return Ok(None) };
    let path = folder.join(location);
    match (folder.canonicalize(), path.canonicalize()) {
        (Ok(folder), Ok(real)) if real.starts_with(&folder) => Ok(Some(path)),
        (Ok(_), Ok(_)) => Err(outside()),
        (_, Err(cause)) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        (Err(cause), _) | (_, Err(cause)) => Err(Fault::Read(cause).at(path)),
    }
}
