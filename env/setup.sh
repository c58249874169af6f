# shellcheck shell=bash
# Shared by ./run, ./test and .ci/run: makes the conda-forge environments in .env/ and the builds in build/.
# Everything is reported on stderr, because stdout belongs to gloam.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
micromamba_version=2.3.3-0

say() { printf 'gloam: %s\n' "$*" >&2; }

# Runs a command, and shows its output only if it fails.
quietly() {
  local output
  output=$("$@" 2>&1 </dev/null) && return
  printf '%s\n' "$output" >&2
  return 1
}

# Prints the path of micromamba, mamba or conda, fetching micromamba if there is none.
package_manager() {
  type -P micromamba || type -P mamba || type -P conda || {
    local own=$root/.env/micromamba platform=linux-64
    if [ ! -x "$own" ]; then
      [ "$(uname -m)" != aarch64 ] || platform=linux-aarch64
      say "fetching micromamba $micromamba_version"
      curl -fsSL -o "$own.partial" \
        "https://github.com/mamba-org/micromamba-releases/releases/download/$micromamba_version/micromamba-$platform" ||
        return
      chmod +x "$own.partial" && mv "$own.partial" "$own"
    fi
    echo "$own"
  }
}

# ensure_environment NAME [OPTION...]: .env/NAME holds what env/NAME.yml lists. Environments cannot be moved, so the
# stamp includes the path of the checkout that holds them. A second work tree may share them through a link named .env.
ensure_environment() (
  local prefix=$root/.env/$1 recipe=$root/env/$1.yml manager stamp
  mkdir -p "$root/.env"
  exec 9>"$prefix.lock" && flock 9
  stamp=$(dirname "$(realpath "$root/.env")" && cat "$recipe")
  [ ! -f "$prefix/stamp" ] || [ "$stamp" != "$(cat "$prefix/stamp")" ] || return 0
  manager=$(package_manager) || return
  say "installing the $1 environment into .env/$1 (once)"
  rm -rf "$prefix"
  [ "$1" != build ] || rm -rf "$root/build"
  quietly "$manager" env create --yes --prefix "$prefix" --file "$recipe" "${@:2}" || return
  echo "$stamp" >"$prefix/stamp"
)

# The speech detector's and the speaker encoder's weights, which the build puts into the program.
ensure_weights() (
  local folder=$root/.env/weights/share/gloam
  ensure_environment weights || return
  exec 9>"$root/.env/weights.lock" && flock 9
  ! cmp -s "$root/env/weights.txt" "$folder/stamp" || return 0
  quietly "$root/.env/weights/bin/python" -I "$root/env/weights.py" "$folder" || return
  cp "$root/env/weights.txt" "$folder/stamp"
)

# ensure_debian PROGRAM: conda-forge has neither Chromium nor espeak-ng, and Debian's take root. The tests that need
# one are skipped without it.
ensure_debian() {
  if type -P "$1" >/dev/null || [ "$EUID" != 0 ] || ! type -P apt-get >/dev/null; then return; fi
  say "installing Debian's $1 (once)"
  { quietly apt-get update && quietly apt-get install --yes --no-install-recommends "$1"; } || say "that failed"
}

# side_by_side FIRST SECOND: runs two commands at once. Unlike jobs in the background, a pipeline's all stop at Ctrl-C.
side_by_side() { "$1" >&2 | "$2"; }

# use_tools NAME: puts that environment's programs first.
use_tools() { PATH=$root/.env/$1/bin:$PATH; }

ensure_build_tools() { ensure_environment build && ensure_environment headers && ensure_weights; }

# ensure_built PRESET TARGET...: brings those targets of build/PRESET up to date.
ensure_built() (
  local preset=$1 folder=$root/build/$1
  shift
  ensure_build_tools || return
  use_tools build
  mkdir -p "$folder"
  exec 9>"$folder/lock" && flock 9
  [ "$folder/build.ninja" -nt "$root/CMakePresets.json" ] || quietly cmake -S "$root" --preset "$preset" || return
  [[ $(ninja -C "$folder" -n "$@") != *"no work to do"* ]] || return 0
  say "building build/$preset (a few minutes the first time)"
  quietly ninja -C "$folder" "$@"
)
