#!/usr/bin/env bash
# Runs the Rust and R tests of the installed package, and ends with their tally.
set -uo pipefail
log=$(mktemp)
trap 'rm -f "$log" "$log.r"' EXIT

# The R files run two at a time, and the Rust tests are built beside them. BLAS's threads would only get in the way.
status=0
if [ -z "${FILTER:-}" ]; then
  cargo test --release --locked --quiet --manifest-path src/rust/Cargo.toml --workspace \
    --exclude cellshift --exclude cellshift-torch >"$log" 2>&1 &
fi
OPENBLAS_NUM_THREADS=1 Rscript tools/test.R | tee "$log.r" || status=1
[ -n "${FILTER:-}" ] || wait $! || status=1
cat "$log"

awk '/^(test result|testthat):/ { for (i = 2; i <= NF; i++) {
       if ($i ~ /^passed/) passed += $(i - 1)
       if ($i ~ /^failed/) failed += $(i - 1)
       if ($i ~ /^skipped/) skipped += $(i - 1)
     } }
     END { printf "%d passed, %d failed, %d skipped\n", passed, failed, skipped }' "$log" "$log.r"
exit $status
