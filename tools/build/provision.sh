# shellcheck shell=bash
# Sourced by the scripts that install their own tools from conda-forge.

cache=${PORTAFILTER_BUILD_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/portafilter}
installer=$(command -v micromamba || command -v mamba || command -v conda || true)

say() { echo "tools/${0##*/}: $*" >&2; }

# Waits for any other run of this script that is filling the cache.
lock_cache() {
  mkdir -p "$cache"
  exec {lock}>"$cache/${0##*/}.lock"
  flock "$lock"
}

unlock_cache() { exec {lock}>&-; }

# install_packages FOLDER PACKAGE...
install_packages() {
  local folder=$1
  shift
  [[ -e $folder/.complete ]] && return
  say "installing $* in $folder"
  rm -rf "$folder"
  if ! "$installer" create -y -p "$folder" --override-channels -c conda-forge "$@" \
    >"$folder.log" 2>&1; then
    cat "$folder.log" >&2
    say "could not install $*"
    exit 1
  fi
  touch "$folder/.complete"
}
