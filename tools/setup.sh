# What tools/with-r and tools/cross.sh share, to install what a machine lacks. They source this file.

cache="${XDG_CACHE_HOME:-$HOME/.cache}/cellshift"
conda=$(command -v micromamba || command -v mamba || command -v conda || true)

# Runs one step of the set-up quietly. If it fails, shows all that it said, and stops.
step() {
  local what=$1 log
  shift
  log=$(mktemp)
  echo "Installing $what"
  if ! "$@" >"$log" 2>&1; then
    cat "$log" >&2
    printf '\nCould not install %s. The reason is above, from this command:\n  %s\n' "$what" "$*" >&2
    rm -f "$log"
    exit 1
  fi
  rm -f "$log"
}

apt_get() {
  local as_root=(env DEBIAN_FRONTEND=noninteractive)
  [ "$(id -u)" = 0 ] || as_root=(sudo "${as_root[@]}")
  step "through apt ($*)" "${as_root[@]}" apt-get -y -qq --no-install-recommends "$@"
}

# conda_forge WHAT create|install FOLDER PACKAGE...
conda_forge() {
  step "$1 through conda" "$conda" "$2" --yes --prefix "$3" --override-channels --channel conda-forge "${@:4}"
}
