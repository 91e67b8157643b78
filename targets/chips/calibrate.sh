#!/usr/bin/env bash
# Fits the built-in chips again, in place, from their defaults. docs/accuracy.md says what MEASUREMENTS must hold.
#
#     targets/chips/calibrate.sh MEASUREMENTS [CHIP...]
#
# Without a name, it fits every chip that was fitted before. FUSEWRIGHT may name a binary to use.
set -euo pipefail
data=$(realpath "${1:?name the folder of measurements}")
shift
cd "$(dirname "$0")"
fusewright=${FUSEWRIGHT:-cargo run --quiet --release --}

for chip in ${*:-$(grep -l '^\[measured' -- *.toml | sed 's/\.toml$//')}; do
    $fusewright calibrate "$data"/kernels/*.csv "$data/models.csv" --groups "$data/limits.csv" \
        --target "$chip.toml" --output "$chip.toml.new"
    # Without its first line, no later calibration takes a copy of the file for its own.
    tail -n +2 "$chip.toml.new" >"$chip.toml"
    rm "$chip.toml.new"
done
