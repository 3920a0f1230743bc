#!/usr/bin/env bash
# Installs what is missing for the named groups of pyproject.toml: system packages, then Python's in .venv.
set -euo pipefail
cd "$(dirname "$0")/.."

packages=(ccache clang-19 cmake g++ libcli11-dev libfmt-dev libgmock-dev libgtest-dev libxxhash-dev libzstd-dev llvm-19-dev mold
          ninja-build python3-dev python3-venv zlib1g-dev)
[[ " $* " != *" test "* ]] || packages+=(chromium libclang-rt-19-dev libdlpack-dev)
[[ " $* " != *" test "* || $HOSTTYPE == aarch64 ]] || packages+=(gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user)
[[ " $* " != *" lint "* ]] || packages+=(clang-format-19 clang-tidy-19)

install_system_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu. Make sure that you have the likes of: ${packages[*]}" >&2
    return
  fi
  local missing=() as_root=()
  for package in "${packages[@]}"; do
    [[ $(dpkg-query -W -f='${Status}' "$package" 2>/dev/null) == *"ok installed" ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  [[ -t 0 || $EUID == 0 ]] || as_root+=(--non-interactive)
  echo "Installing ${missing[*]}"
  if ! { "${as_root[@]}" apt-get update -qq &&
         "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"; }; then
    echo "Despina needs packages that could not be installed from here. As root, run:" >&2
    echo "  apt-get update && apt-get install ${missing[*]}" >&2
    echo "Debian has LLVM 19 from release 12 on, and Ubuntu from 24.04; for older ones see https://apt.llvm.org." >&2
    exit 1
  fi
}

install_python_packages() {
  [[ -x .venv/bin/pip ]] || "${PYTHON:-python3}" -m venv .venv
  for group in "$@"; do
    local stamp=.venv/installed-$group
    cmp -s pyproject.toml "$stamp" && continue
    echo "Installing the Python packages for '$group'"
    .venv/bin/python -m pip install --quiet 'pip>=25.1'
    .venv/bin/python -m pip install --quiet --group "$group"
    cp pyproject.toml "$stamp"
  done
}

install_system_packages
install_python_packages "$@"
