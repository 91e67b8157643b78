//! Memory for a tensor's elements, aligned for native code.

use std::io;
use std::ops::{Deref, DerefMut};

use memmap2::MmapMut;

/// A cache line, which is also the widest vector.
const ALIGNMENT: usize = 64;

/// Storage of this size is mapped from the system, which clears it on first use and takes it back when it is dropped.
/// An allocator might keep a model's freed weights for itself.
const MAPPED_BYTES: usize = 1 << 20;

/// Bytes that start as zeros, at an address that suits any element type. Filled, they become a [`Tensor`](crate::Tensor).
#[derive(Debug)]
pub struct Storage(Place);

#[derive(Debug)]
enum Place {
    /// The bytes from `start` on.
    Heap {
        bytes: Vec<u8>,
        start: usize,
    },
    Mapped(MmapMut),
}

impl Storage {
    /// So many zeros, or an error if the system has no memory for them.
    pub fn zeroed(length: u64) -> io::Result<Self> {
        let length = usize::try_from(length).map_err(|_| io::ErrorKind::OutOfMemory)?;
        // Where the system has no more to map, the allocator may still have some in reserve.
        if length >= MAPPED_BYTES
            && let Ok(mapped) = MmapMut::map_anon(length)
        {
            // Huge pages take far fewer faults to fill. A system that refuses them is only slower.
            #[cfg(target_os = "linux")]
            drop(mapped.advise(memmap2::Advice::HugePage));
            return Ok(Self(Place::Mapped(mapped)));
        }
        let alignment = length.clamp(size_of::<u64>(), ALIGNMENT).next_power_of_two();
        let mut bytes = Vec::<u8>::new();
        bytes.try_reserve_exact(length.saturating_add(alignment - 1))?;
        let start = bytes.as_ptr().addr().wrapping_neg() % alignment;
        bytes.resize(start + length, 0);
        Ok(Self(Place::Heap { bytes, start }))
    }

    /// A copy of `bytes`, or an error if the system has no memory for it.
    pub fn copy_of(bytes: &[u8]) -> io::Result<Self> {
        let mut storage = Self::zeroed(bytes.len() as u64)?;
        storage.copy_from_slice(bytes);
        Ok(storage)
    }
}

impl Deref for Storage {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Place::Heap { bytes, start } => &bytes[*start..],
            Place::Mapped(mapped) => mapped,
        }
    }
}

impl DerefMut for Storage {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        match &mut self.0 {
            Place::Heap { bytes, start } => &mut bytes[*start..],
            Place::Mapped(mapped) => mapped,
        }
    }
}
