#!/usr/bin/env bash
# Cross-builds for AArch64 on Debian 12, and runs the C++ tests, the self-test and the yardstick's tests under qemu-user.
# Arguments go to pytest in place of those last. All that is for arm64 stays in build/aarch64, and is not installed.
set -euo pipefail
cd "$(dirname "$0")/.."
build=$PWD/build/aarch64 sysroot=$PWD/build/aarch64/sysroot

unpack_debian_packages() {
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State::status=/dev/null
             -o Dir::State="$build/apt" -o Dir::Cache="$build/apt" -o Debug::NoLocking=1)
  mkdir -p "$build"/apt/{lists,archives}/partial "$build/bin" "$sysroot"
  "${apt[@]}" update
  "${apt[@]}" install --download-only --no-install-recommends libcli11-dev libdlpack-dev libfmt-dev libgmock-dev \
    libpython3.11-dev libstdc++-12-dev libxxhash-dev libz3-4 libzstd-dev python3.11 zlib1g-dev
  (cd "$build/apt/archives" && "${apt[@]}" download llvm-19 llvm-19-dev)  # without their many dependencies
  for package in "$build"/apt/archives/*.deb; do dpkg -x "$package" "$sysroot"; done
  # An absolute link would lead out to this machine's own files.
  find "$sysroot" -lname '/*' | while read -r link; do ln -sfr "$sysroot$(readlink "$link")" "$link"; done
}

install_python() {
  local pip=(.venv/bin/python -m pip install --quiet --target "$sysroot/usr/lib/python3/dist-packages" --no-compile
             --only-binary :all: --platform manylinux_2_28_aarch64 --python-version 3.11)
  "${pip[@]}" --group run pytest sympy typing-extensions
  # This release needs no CUDA on AArch64, but pip would choose its dependencies for the machine that it runs on.
  "${pip[@]}" --no-deps 'torch==2.10.*'
  cat >"$build/bin/python" <<END
#!/bin/sh
PYTHONHOME="$sysroot/usr" exec qemu-aarch64 -L "$sysroot" -0 "\$0" "$sysroot/usr/bin/python3.11" "\$@"
END
  chmod +x "$build/bin/python"
}

tools/setup.sh test
if [[ ! -e $build/bin/python ]]; then
  unpack_debian_packages
  install_python
fi
cmake --preset aarch64 --log-level=WARNING
cmake --build "$build" -j "${JOBS:-$(nproc)}"

export DESPINA_BUILD_DIR=$build DESPINA_CACHE_DIR=$build/cache QEMU_CPU=neoverse-n1
# qemu itself aborts when a forked child starts a thread.
GTEST_FILTER='-*AfterAFork' ctest --test-dir "$build" --output-on-failure -j "${JOBS:-$(nproc)}"
for processor in cortex-a53 neoverse-n1 max,pauth=off; do  # one for each of Despina's levels
  qemu-aarch64 -L "$sysroot" -cpu $processor "$build/bin/despina" selftest --device cpu --quick
done
"$build/bin/python" -m pytest -q --device cpu "${@:-tests/kernels/test_yardstick.py}"
