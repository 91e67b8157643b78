//! A program's native code, and the same with its weights loaded.

#![allow(unsafe_code, reason = "the calls of the C are here")]

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::Arc;

use fusewright_emit::Emitted;
use fusewright_schedule::Module;
use smallvec::SmallVec;

use crate::library::Library;
use crate::{Input, NativeError, Result, Signature, Slice, SliceMut};

/// A program's compiled code. A clone shares it.
#[derive(Clone)]
pub struct Code(Arc<Compiled>);

struct Compiled {
    library: Library,
    signature: Signature,
    launches: Vec<String>,
}

/// Code with its own packed copy of the weights, and its threads. Several threads may call it at once.
pub struct Loaded {
    code: Code,
    model: *mut c_void,
    threads: usize,
}

// SAFETY: The emitted header lets any threads run a model at once, and any one free it.
unsafe impl Send for Loaded {}
// SAFETY: As above.
unsafe impl Sync for Loaded {}
// A panic cannot leave the model half changed, since the C calls nothing of Rust's.
impl std::panic::RefUnwindSafe for Loaded {}
impl std::panic::UnwindSafe for Loaded {}

impl Code {
    /// Emits a module's C and compiles it, or finds it in the cache. No other C is ever loaded, so the signature that
    /// calls are checked against is the code's own.
    pub fn compile(module: &Module) -> Result<Self> {
        let Emitted { text, launches, .. } = fusewright_emit::c(module)?;
        Ok(Self(Arc::new(Compiled { library: Library::of(&text)?, signature: Signature::of(module), launches })))
    }

    /// What it takes and gives.
    pub fn signature(&self) -> &Signature {
        &self.0.signature
    }

    /// The launches that [`Loaded::profile`] times, by their names in the report.
    pub fn launches(&self) -> &[String] {
        &self.0.launches
    }

    /// Does the work on the weights, and packs them. The result does not borrow them.
    pub fn load(&self, weights: &[Slice<'_>], threads: usize) -> Result<Loaded> {
        self.0.signature.check_weights(weights)?;
        let pointers: Vec<_> = weights.iter().map(|weight| weight.bytes.as_ptr()).collect();
        let (mut model, threads) = (ptr::null_mut(), threads.clamp(1, crate::system::THREADS));
        // SAFETY: Each weight has been checked, and is read only during the call.
        outcome(unsafe { (self.0.library.load)(&raw mut model, pointers.as_ptr(), threads as c_int) })?;
        Ok(Loaded { code: self.clone(), model, threads })
    }
}

impl Loaded {
    /// The code that it runs.
    pub fn code(&self) -> &Code {
        &self.code
    }

    /// The threads that share a call's work.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Runs the program once, on buffers that [suit it](Signature::check_call). It copies none of them.
    pub fn run(&self, inputs: &mut [Input<'_>], outputs: &mut [SliceMut<'_>]) -> Result<()> {
        let (inputs, outputs) = self.pointers(inputs, outputs)?;
        // SAFETY: The buffers have been checked, and stay borrowed. Only state is both read and written.
        outcome(unsafe { (self.code.0.library.run)(self.model, inputs.as_ptr(), outputs.as_ptr()) })
    }

    /// As [`run`](Self::run), and gives the seconds that each of the [launches](Code::launches) took, over all its trips.
    pub fn profile(&self, inputs: &mut [Input<'_>], outputs: &mut [SliceMut<'_>]) -> Result<Vec<f64>> {
        let (inputs, outputs) = self.pointers(inputs, outputs)?;
        let (mut seconds, profile) = (vec![0.0; self.code.launches().len()], self.code.0.library.profile);
        // SAFETY: As in `run`, and there is a time for each launch.
        outcome(unsafe { profile(self.model, inputs.as_ptr(), outputs.as_ptr(), seconds.as_mut_ptr()) })?;
        Ok(seconds)
    }

    fn pointers(&self, inputs: &mut [Input<'_>], outputs: &mut [SliceMut<'_>]) -> Result<Pointers> {
        let signature = &self.code.0.signature;
        signature.check_call(inputs, outputs)?;
        let read = inputs.iter_mut().map(|input| match input {
            Input::Read(slice) => slice.bytes.as_ptr(),
            Input::Update(slice) => slice.bytes.as_mut_ptr().cast_const(),
        });
        let (read, mut apart): (SmallVec<[_; 8]>, _) = (read.collect(), outputs.iter_mut());
        let written = signature.outputs.iter().filter_map(|port| match port.updated(inputs) {
            Some(state) => Some(read[state].cast_mut()),
            None => apart.next().map(|output| output.bytes.as_mut_ptr()),
        });
        let written = written.collect();
        Ok((read, written))
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // SAFETY: No call is under way. This ends the model's threads, and only then may `code` unload the library.
        unsafe { (self.code.0.library.free)(self.model) }
    }
}

/// To the inputs, and to the outputs.
type Pointers = (SmallVec<[*const u8; 8]>, SmallVec<[*mut u8; 8]>);

fn outcome(status: c_int) -> Result<()> {
    match status {
        0 => Ok(()),
        1 => Err(NativeError::OutOfMemory),
        2 => Err(NativeError::Trips),
        _ => Err(NativeError::Status(status)),
    }
}
