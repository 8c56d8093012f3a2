#!/usr/bin/env bash
# Formatting and lints of all code. The package must be installed, for lintr to see its names.
set -euo pipefail

# lintr uses one core, so it runs beside the rest.
Rscript tools/lint.R &
lintr=$!
trap 'kill $lintr 2>/dev/null || true' EXIT

cargo fmt --all --check --manifest-path src/rust/Cargo.toml
clippy() { cargo clippy --release --locked --quiet --manifest-path src/rust/Cargo.toml "$@" -- -D warnings; }
clippy --all-targets
# With doc-only, tch compiles without libtorch.
clippy -p cellshift -p cellshift-torch --features cellshift/torch,tch/doc-only
Rscript tools/rooms.R
"$CELLSHIFT_PYTHON" -m ruff check --no-cache tools
"$CELLSHIFT_PYTHON" -m ruff format --no-cache --check tools
"$CELLSHIFT_PYTHON" -m mypy --strict --ignore-missing-imports --allow-untyped-calls --cache-dir .build/mypy tools/peers
wait $lintr
