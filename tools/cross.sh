#!/usr/bin/env bash
# Checks other platforms from Linux. The arguments choose among the steps, and by default all are run.
#
#   types  type-checks the Rust code for macOS and Windows
#   arm    runs the core's tests on an emulated 64-bit Arm
#   wine   runs the tests of the core and the formats in Wine, built for the target that Rtools uses
#
# The compilers come from conda-forge, and the emulators and linkers from apt.
set -euo pipefail
source tools/setup.sh
checked=(aarch64-apple-darwin x86_64-pc-windows-msvc)
arm=aarch64-unknown-linux-gnu
# A standard library works only with the compiler of its own version.
version=1.94.0

rust_home="$cache/rust-conda-$version"
library="$rust_home/lib/rustlib/src/rust/library"
if [ ! -d "$library" ]; then
  [ -n "$conda" ] || { echo "The compilers for other platforms need micromamba, mamba or conda." >&2; exit 1; }
  packages=(rust rust-src "${checked[@]/#/rust-std-}" "rust-std-$arm")
  conda_forge "Rust $version" create "$rust_home" "${packages[@]/%/=$version}"
fi

# This is another version of Rust, so it keeps its work apart.
export PATH="$rust_home/bin:$PATH" CARGO_TARGET_DIR="$PWD/.build/cargo-cross"
export CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=cc
# Little optimisation keeps the builds short and the emulated tests bearable. Overflows are checked.
export CARGO_PROFILE_DEV_OPT_LEVEL=1 CARGO_PROFILE_DEV_DEBUG=false CARGO_INCREMENTAL=0
options=(--locked --quiet --manifest-path src/rust/Cargo.toml --config 'profile.dev.package."*".opt-level=0')

from_apt() {
  dpkg --status "$@" >/dev/null 2>&1 || { apt_get update; apt_get install "$@"; }
}

on_types() {
  for target in "${checked[@]}"; do
    cargo check "${options[@]}" --target "$target"
    echo "The Rust code type-checks for $target"
  done
}

on_arm() {
  from_apt qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
  export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
  export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="qemu-aarch64 -L /usr/aarch64-linux-gnu"
  cargo test "${options[@]}" --target "$arm" --package cellshift-core
}

# conda-forge has no standard library for this target, so it is built from its source.
on_wine() {
  from_apt wine wine64 gcc-mingw-w64-x86-64-posix
  local target=x86_64-pc-windows-gnu linker=x86_64-w64-mingw32-gcc-posix
  export WINEPREFIX="$cache/wine" WINEDEBUG=-all WINEPATH="$CARGO_TARGET_DIR/wine" RUSTC_BOOTSTRAP=1
  mkdir -p "$WINEPATH"
  # Every program starts and ends with these two objects, which come only with a prebuilt library.
  for name in rsbegin rsend; do
    rustc --target $target --emit obj -o "$WINEPATH/$name.o" "$library/rtstartup/$name.rs"
  done
  # Wine 8 lacks the library from which Rust takes random numbers.
  $linker -shared -x c -o "$WINEPATH/bcryptprimitives.dll" - -ladvapi32 <<'C'
#include <windows.h>
#include <ntsecapi.h>
__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *out, SIZE_T size) { return RtlGenRandom(out, size); }
C
  export CARGO_TARGET_X86_64_PC_WINDOWS_GNU_LINKER=$linker CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUNNER=wine
  export CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUSTFLAGS="-Clink-arg=-B$WINEPATH -L$WINEPATH"
  cargo test "${options[@]}" -Zbuild-std=std,panic_unwind --target $target --no-fail-fast \
    --package cellshift-core --package cellshift-formats
}

for step in ${*:-types arm wine}; do
  ("on_$step")
done
