#!/usr/bin/env bash
# Checks the package as CRAN would, and both ways of installing it. A warning is a failure.
# Arguments go to R CMD check.
set -euo pipefail
root=$PWD
export CELLSHIFT_DATA=${CELLSHIFT_DATA:-$root/../shared/data} _R_CHECK_FORCE_SUGGESTS_=false
# The two checks that ask other machines.
export _R_CHECK_CRAN_INCOMING_REMOTE_=false _R_CHECK_SYSTEM_CLOCK_=false
unset CELLSHIFT_LIBTORCH
# In an ASCII locale the check asks for en_US, and warns if the machine lacks it.
[ "$(locale charmap)" = UTF-8 ] || export LC_ALL=C.UTF-8

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# R CMD build would copy .build whole before it ignored it.
mkdir "$scratch/source" "$scratch/library"
tar --exclude ./.build --exclude ./.git -cf - . | tar -xf - -C "$scratch/source"
cd "$scratch"

demo_from() {
  echo "Running the demo from $1"
  test -f "$1/cellshift/manual/validation.md"
  R_LIBS="$scratch/$1:${R_LIBS:-}" Rscript "$root/tools/demo.R" >/dev/null
}

R CMD build source
# The one build from nothing. With no kept build, cache or network, only the tarball's crates can serve.
CELLSHIFT_TARGET_DIR='' CARGO_HOME="$scratch/cargo" CARGO_NET_OFFLINE=true \
  R CMD check --as-cran --no-manual "$@" cellshift_*.tar.gz
if grep -E '^Status:.*(ERROR|WARNING)' cellshift.Rcheck/00check.log; then exit 1; fi
demo_from cellshift.Rcheck

git -C source init --quiet
git -C source add --all
git -C source -c user.name=check -c user.email=check@cellshift.invalid commit --quiet --no-gpg-sign --message Sources
R_LIBS="$scratch/library:${R_LIBS:-}" \
  Rscript -e 'remotes::install_git(commandArgs(TRUE), dependencies = FALSE)' "file://$scratch/source"
demo_from library
