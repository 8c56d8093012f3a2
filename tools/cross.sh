#!/usr/bin/env bash
# Type-checks the Rust code for macOS and Windows, and runs the core's tests on an emulated 64-bit Arm.
# The compilers come from conda-forge, and the emulator and Arm's linker from apt.
set -euo pipefail
source tools/setup.sh
checked=(aarch64-apple-darwin x86_64-pc-windows-msvc)
arm=aarch64-unknown-linux-gnu
# A standard library works only with the compiler of its own version.
version=1.94.0

rust_home="$cache/rust-conda-$version"
if [ ! -x "$rust_home/bin/cargo" ]; then
  [ -n "$conda" ] || { echo "The compilers for other platforms need micromamba, mamba or conda." >&2; exit 1; }
  packages=(rust "${checked[@]/#/rust-std-}" "rust-std-$arm")
  conda_forge "Rust $version" create "$rust_home" "${packages[@]/%/=$version}"
fi
if ! command -v qemu-aarch64 >/dev/null || ! command -v aarch64-linux-gnu-gcc >/dev/null; then
  apt_get update
  apt_get install qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
fi

# This is another version of Rust, so it keeps its work apart.
export PATH="$rust_home/bin:$PATH" CARGO_TARGET_DIR="$PWD/.build/cargo-cross"
export CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=cc
options=(--release --locked --quiet --manifest-path src/rust/Cargo.toml)

for target in "${checked[@]}"; do
  cargo check "${options[@]}" --target "$target"
  echo "The Rust code type-checks for $target"
done

export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="qemu-aarch64 -L /usr/aarch64-linux-gnu"
cargo test "${options[@]}" --target "$arm" --package cellshift-core
