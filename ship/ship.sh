# shellcheck shell=bash
# shellcheck disable=SC2154  # env/setup.sh comes first, and sets root.
# `./run install` and `./run dist`.

# Makes a gloam that needs nothing but the C library, in the folder $stage, which goes when this shell ends.
stage() {
  ensure_environment ship
  ensure_built release gloam gloam_shared
  use_tools ship
  stage=$(mktemp -d "$root/build/stage.XXXXXX")
  trap 'rm -rf "$stage"' EXIT
  chmod 755 "$stage"
  say "gathering its libraries"
  quietly "$root/.env/build/bin/cmake" --install "$root/build/release" --prefix "$stage"
  python -I "$root/ship/bundle.py" "$stage" "$root/.env/build"
}

wrong_call() {
  printf 'Usage: ./run %s\n' "$*" >&2
  exit 2
}

ship_install() {
  [[ $# -eq 1 && $1 == [!-]* ]] || wrong_call "install PREFIX, such as ~/.local"
  mkdir -p "$1/bin"
  stage
  # Files are replaced and not overwritten, so a gloam that is running keeps its old ones.
  rm -rf "$1/lib/gloam"
  tar -C "$stage" -c bin include lib share | tar -C "$1" -x --keep-directory-symlink --no-overwrite-dir
  echo "${1%/}/bin/gloam"
}

ship_dist() {
  [[ $# -le 1 && ${1:-} != -* ]] || wrong_call "dist [FOLDER], which writes an archive and a wheel (default: dist)"
  local folder=${1:-$root/dist} name
  mkdir -p "$folder"
  stage
  name=$("$stage/bin/gloam" --version | tr ' ' -)-linux-$(uname -m)
  say "packing the archive"
  tar -C "$stage" --owner=0 --group=0 --transform "s|^\.|$name|S" -I pigz -cf "$folder/.$name.partial" .
  mv "$folder/.$name.partial" "$folder/$name.tar.gz"
  say "building the wheel"
  use_tools build
  # From within the stage, every path that the compiler sees is the same each time, so its cache serves.
  CXX=clang++ CMAKE_CXX_COMPILER_LAUNCHER="ccache;base_dir=$root;hash_dir=false;compiler_check=content" \
    quietly "$root/.env/ship/bin/python" -I -m build --wheel --no-isolation --outdir "$stage/wheel" \
    -C "build-dir=$stage/wheel-build" -C "cmake.define.GLOAM_PREFIX=$stage" \
    -C "cmake.define.GLOAM_PATCHELF=$root/.env/ship/bin/patchelf" "$root"
  name=$folder/$name.tar.gz
  printf '%s\n' "$name" "$folder/$(ls "$stage/wheel")"
  mv "$stage"/wheel/*.whl "$folder"
}
