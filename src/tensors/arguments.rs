//! Matches the arrays of files to the parameters of a model.

use std::collections::HashSet;

use fusewright_graph::{DType, Parameter, Role, Tensor, check_memory_on};
use fusewright_lang::printable;
use itertools::{Itertools, izip};

use super::TensorFile;
use super::random::Random;
use super::stored::Stored;
use crate::{Compiled, Error, Fault, Model, Result};

/// Where a model's arguments come from.
///
/// A parameter takes the array of its name, or else `argN`, where `N` is its position. It looks in the file meant for
/// its role, then in the other. A weight that neither has takes the data that the model itself holds or points at.
#[derive(Default)]
#[non_exhaustive]
pub struct Arguments {
    /// Inputs and state.
    pub inputs: Option<TensorFile>,
    /// Weights.
    pub weights: Option<TensorFile>,
    /// Fills whatever the files lack with random values.
    pub seed: Option<u64>,
}

/// A model's arguments.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Bound {
    /// One for each parameter that was wanted, in its declared element type and a shape that [`Model::run`] takes.
    pub tensors: Vec<Tensor>,
    /// What was ignored, or lost in rounding.
    pub warnings: Vec<String>,
}

impl Arguments {
    /// Reads or draws each argument. A model that is too large to interpret is refused before any is allocated.
    pub fn bind(self, model: &Model) -> Result<Bound> {
        self.bind_only(model, |_| true)
    }

    /// The same for the parameters of some roles, such as the weights alone.
    pub fn bind_only(self, model: &Model, is_wanted: impl Fn(Role) -> bool) -> Result<Bound> {
        check_interpreted(model)?;
        self.read(model, |parameter| is_wanted(parameter.role))
    }

    /// The same for some parameters of a compiled model. Native code is held to this machine's memory, and not to the
    /// interpreter's limits.
    pub fn bind_for(self, compiled: &Compiled, is_wanted: impl Fn(&Parameter) -> bool) -> Result<Bound> {
        // A caller that wants no more weights has bound them, and the memory for that is taken already.
        let mut weights = compiled.model().graph().parameters().iter().filter(|it| it.role == Role::Weight);
        if !compiled.is_native() {
            check_interpreted(compiled.model())?;
        } else if weights.all(&is_wanted) {
            compiled.check_native_memory(|_| false)?;
        }
        self.read(compiled.model(), is_wanted)
    }

    /// Reads or draws the parameters that are wanted, whatever is to run on them.
    pub(crate) fn read(self, model: &Model, is_wanted: impl Fn(&Parameter) -> bool) -> Result<Bound> {
        let graph = model.graph();
        let mut files = [self.inputs, self.weights];
        let wanted = graph.parameters().iter().enumerate().filter(|(_, parameter)| is_wanted(parameter));
        let (positions, parameters): (Vec<_>, Vec<_>) = wanted.unzip();
        let places = locate(model, &positions, &files);
        let unused = unused(&files, &places);
        let random = self.seed.map(|seed| Random::new(graph, seed));
        let find = |(&parameter, place): (_, &Option<_>)| {
            if place.is_none() { Stored::find(model, parameter) } else { Ok(None) }
        };
        let stored: Vec<_> = parameters.iter().zip(&places).map(find).try_collect()?;
        let lacking = izip!(&parameters, &places, &stored).filter(|(_, place, own)| place.is_none() && own.is_none());
        let lacking = lacking.map(|(&parameter, ..)| parameter).collect_vec();
        if random.is_none() && !lacking.is_empty() {
            return Err(missing(model, &files, &lacking, unused));
        }

        let bytes = positions.iter().map(|&position| model.argument_types(position).0.bytes());
        model.check_room(bytes.fold(0, u64::saturating_add))?;

        let absent = lacking.iter().filter_map(|parameter| external_location(model, parameter)).unique();
        let absent = absent.map(|location| {
            format!("`{}` is not beside the model, so its weights are random", printable(location, 200))
        });
        let mut bound = Bound { tensors: Vec::new(), warnings: absent.chain(ignored(&unused)).collect() };
        for (position, parameter, place, stored) in izip!(positions, parameters, &places, &stored) {
            let (ty, by_device) = model.argument_types(position);
            match place.as_ref().and_then(|(file, key)| files[*file].as_mut().zip(Some(key))) {
                Some((file, key)) => {
                    let array = file.read_either(key, &ty.shape, by_device.as_ref().map(|ty| &ty.shape[..]))?;
                    model.check_room(if array.ty().dtype == ty.dtype {
                        0
                    } else {
                        array.ty().with_dtype(ty.dtype).bytes()
                    })?;
                    bound.push(key, &array, ty.dtype).map_err(|fault| fault.at(&file.path))?;
                }
                None => match stored {
                    Some(stored) => bound.tensors.push(stored.read(model, parameter)?),
                    None => bound.tensors.extend(random.iter().map(|random| random.argument(position, ty.clone()))),
                },
            }
        }
        Ok(bound)
    }
}

impl Bound {
    /// Adds an array in its declared type. A float is rounded, and any other type must hold each value exactly.
    fn push(&mut self, name: &str, array: &Tensor, dtype: DType) -> Result<(), Fault> {
        let converted = array.convert(dtype);
        self.tensors.push(converted.clone());
        if array.ty().dtype == dtype {
            return Ok(());
        }
        let pairs = array.iter().zip(converted.iter());
        let mut values = pairs.map(|(given, kept)| (given.to_f64(array.ty().dtype), kept.to_f64(dtype)));
        if dtype.is_float() {
            if let Some((value, kept)) = values.find(|(given, kept)| given.is_finite() && !kept.is_finite()) {
                self.warnings.push(format!("the array `{name}` holds {value}, which becomes {kept} as {dtype}"));
            }
        } else if let Some((value, _)) = values.find(|(given, kept)| given != kept) {
            return Err(Fault::OutOfRange { name: name.to_owned(), value, dtype });
        }
        Ok(())
    }
}

/// The inputs' file and the weights'.
type Files = [Option<TensorFile>; 2];

/// One of the [`Files`], and a name in it.
type Place = (usize, String);

fn check_interpreted(model: &Model) -> Result<()> {
    check_memory_on(model.graph(), model.devices()).map_err(|cause| model.error(cause))
}

fn own_file(role: Role) -> usize {
    usize::from(role == Role::Weight)
}

fn locate(model: &Model, positions: &[usize], files: &Files) -> Vec<Option<Place>> {
    let parameters = model.graph().parameters();
    let names: HashSet<_> = parameters.iter().map(|parameter| &parameter.name).collect();
    let holds = |(file, key): &Place| files[*file].as_ref().is_some_and(|file| file.names.contains(key));
    let places = positions.iter().map(|&position| {
        let parameter = &parameters[position];
        let alias = Some(format!("arg{position}")).filter(|alias| !names.contains(alias));
        let own = own_file(parameter.role);
        [own, 1 - own].into_iter().cartesian_product([parameter.name.clone()].into_iter().chain(alias)).find(holds)
    });
    places.collect()
}

/// The arrays that no parameter takes. One file given twice has none that it gives either time.
fn unused(files: &Files, places: &[Option<Place>]) -> Vec<String> {
    let path = |file: usize| files[file].as_ref().map(|file| file.path.as_path());
    let used: HashSet<_> = places.iter().flatten().map(|(file, key)| (path(*file), key.as_str())).collect();
    let all = files.iter().flatten().flat_map(|file| file.names().map(|name| (Some(file.path.as_path()), name)));
    all.unique().filter(|array| !used.contains(array)).map(|(_, name)| name.to_owned()).collect()
}

fn ignored(unused: &[String]) -> Option<String> {
    const SHOWN: usize = 4;
    let shown = unused.iter().take(SHOWN).map(|name| format!("`{name}`")).join(", ");
    match unused.len() {
        0 => None,
        1 => Some(format!("the array {shown} is not used")),
        2..=SHOWN => Some(format!("the arrays {shown} are not used")),
        count => Some(format!("the arrays {shown} and {} more are not used", count - SHOWN)),
    }
}

fn external_location<'m>(model: &'m Model, parameter: &Parameter) -> Option<&'m str> {
    model.weight_data(&parameter.name)?.location()
}

fn missing(model: &Model, files: &Files, lacking: &[&Parameter], unused: Vec<String>) -> Error {
    let (graph, first) = (model.graph(), lacking[0]);
    if let Some(location) = external_location(model, first) {
        return model.error(Fault::MissingData { name: first.name.clone(), location: location.to_owned() });
    }
    let fault = Fault::MissingArray {
        role: first.role,
        name: first.name.clone(),
        ty: model.argument_types(graph.parameters().partition_point(|parameter| parameter.id < first.id)).0,
        others: lacking.len() - 1,
        unused,
    };
    fault.at(files[own_file(first.role)].as_ref().map_or(model.path(), |file| &file.path))
}
