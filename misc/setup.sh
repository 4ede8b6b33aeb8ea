# shellcheck shell=bash
# Sourced by the scripts beside it: installs what they need, and says so.

# shellcheck disable=SC2034 # Used by those scripts.
build_packages=(ca-certificates cmake g++ python3-venv) fuzz_packages=(clang 'libclang-rt-dev?')

say() { printf '\n== %s\n' "$*"; }

# install_packages NAME...: installs those of these Debian packages that are missing.
# A name that ends in ? is passed over where the distribution does not have it.
install_packages() {
  local name missing=() wanted=() as_root=()
  if ! command -v apt-get >/dev/null; then
    say "This is not Debian or Ubuntu. Going on as if these were installed: ${*%\?}"
    return
  fi
  for name in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "${name%\?}" 2>/dev/null) == installed ]] ||
      missing+=("$name")
  done
  ((${#missing[@]})) || return 0

  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      say "Without root, going on as if these were installed: ${missing[*]%\?}"
      return
    fi
    as_root=(sudo)
  fi
  say "Installing with ${as_root[*]:+sudo }apt-get: ${missing[*]%\?}"
  local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq
    -o DPkg::Lock::Timeout=300)
  "${apt[@]}" update
  for name in "${missing[@]}"; do
    if [[ $name != *\? || $(apt-cache policy "${name%\?}") == *Candidate:\ [0-9]* ]]; then
      wanted+=("${name%\?}")
    fi
  done
  "${apt[@]}" install --no-install-recommends "${wanted[@]}" >/dev/null
}

# install_aside NAME REQUIREMENT: into build-tools/NAME/, off PATH, where nothing runs it by mistake.
install_aside() {
  [[ -e build-tools/$1/$2 ]] && return
  say "Installing from PyPI into build-tools/$1/: $2"
  build-tools/bin/pip install --quiet --no-compile --upgrade --target "build-tools/$1" "$2"
  touch "build-tools/$1/$2"
}

install_python_tools() {
  if ! cmp -s misc/requirements.txt build-tools/requirements.txt; then
    say "Installing from PyPI into build-tools/: $(xargs <misc/requirements.txt)"
    python3 -m venv --clear build-tools
    build-tools/bin/pip install --quiet --requirement misc/requirements.txt
    cp misc/requirements.txt build-tools/
  fi
  install_aside stock ninja===1.13.2  # Unlike ==, === rejects our own wheel.
}

# configure DIRECTORY OPTION...: compiles each module as one unit, which is several times cheaper.
configure() {
  cmake -B "$1" -G Ninja -DCMAKE_MAKE_PROGRAM="$PWD/build-tools/stock/bin/ninja" \
    -DCMAKE_UNITY_BUILD=ON -DCMAKE_BUILD_TYPE=Release --log-level=WARNING "${@:2}"
}
