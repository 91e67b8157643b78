//! Fusewright's optimiser: canonicalisation, fusion and layout, extraction, memory planning.
