#!/usr/bin/env bash
# Runs the Rust and R tests of the installed package, and ends with their tally.
set -uo pipefail
log=$(mktemp)
trap 'rm -f "$log"' EXIT

status=0
if [ -z "${FILTER:-}" ]; then
  cargo test --release --locked --quiet --manifest-path src/rust/Cargo.toml --workspace \
    --exclude cellshift --exclude cellshift-torch | tee "$log" || status=1
fi
Rscript tools/test.R | tee -a "$log" || status=1

awk '/^(test result|testthat):/ { for (i = 2; i <= NF; i++) {
       if ($i ~ /^passed/) passed += $(i - 1)
       if ($i ~ /^failed/) failed += $(i - 1)
       if ($i ~ /^skipped/) skipped += $(i - 1)
     } }
     END { printf "%d passed, %d failed, %d skipped\n", passed, failed, skipped }' "$log"
exit $status
