//! A compiled library in this process, and its four functions.

#![allow(unsafe_code, reason = "loading a library runs its code")]

use std::env;
use std::ffi::{c_int, c_void};
use std::path::Path;

use crate::cache::{self, Cache};
use crate::compiler::Compiler;
use crate::{NativeError, Result, system};

type Load = unsafe extern "C" fn(*mut *mut c_void, *const *const u8, c_int) -> c_int;
type Run = unsafe extern "C" fn(*mut c_void, *const *const u8, *const *mut u8) -> c_int;
type Profile = unsafe extern "C" fn(*mut c_void, *const *const u8, *const *mut u8, *mut f64) -> c_int;
type Free = unsafe extern "C" fn(*mut c_void);

/// The functions that the emitted header declares. They are valid until this is dropped.
pub(crate) struct Library {
    pub load: Load,
    pub run: Run,
    pub profile: Profile,
    pub free: Free,
    _handle: libloading::Library,
}

impl Library {
    /// Compiles emitted C, unless the cache has what this compiler makes of it for this CPU.
    pub fn of(source: &str) -> Result<Self> {
        let (compiler, cache) = (Compiler::find()?, Cache::of_user());
        let key = cache::hash(compiler.identity().chain([source.as_bytes()]));
        // Some systems let no program run from the temporary folder.
        let open = |bytes: &[u8]| {
            let in_cache = || Self::open(bytes, cache.as_ref()?.folder()).ok();
            Self::open(bytes, &env::temp_dir()).or_else(|error| in_cache().ok_or(error))
        };
        if let Some(library) = cache.as_ref().and_then(|cache| open(&cache.get(&key)?).ok()) {
            return Ok(library);
        }
        let bytes = compiler.build(source)?;
        let library = open(&bytes)?;
        drop(cache.as_ref().map(|cache| cache.put(&key, &bytes)));
        Ok(library)
    }

    /// Loads a private copy, so that nothing which later happens to the cache can change code that is running.
    fn open(bytes: &[u8], parent: &Path) -> Result<Self> {
        let scratch = system::scratch_in(parent)?;
        let path = scratch.path().join("model.so");
        std::fs::write(&path, bytes).map_err(NativeError::Scratch)?;
        // SAFETY: The bytes are what the compiler made of emitted C, which defines these functions with these types.
        let functions = || unsafe {
            let handle = libloading::Library::new(&path)?;
            let (load, run) = (*handle.get("fw_load")?, *handle.get("fw_run")?);
            let (profile, free) = (*handle.get("fw_profile")?, *handle.get("fw_free")?);
            Ok(Self { load, run, profile, free, _handle: handle })
        };
        functions().map_err(|error: libloading::Error| {
            NativeError::Load(std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string))
        })
    }
}
