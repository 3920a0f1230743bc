#!/usr/bin/env bash
# usage: tools/fuzz.sh parser|reader|compiler SECONDS
# Runs a libFuzzer target under AddressSanitizer and UndefinedBehaviorSanitizer. What it finds is left in build/fuzz.
set -euo pipefail
cd "$(dirname "$0")/.."
target=${1:?name a target: parser, reader or compiler} seconds=${2:?give a number of seconds}
corpus=build/fuzz/corpus/$target

cmake --preset fuzz --log-level=WARNING
cmake --build build/fuzz --target "fuzz_$target"
mkdir -p "$corpus"
python3 tests/fuzz/seeds.py "$target" "$corpus"
exec "build/fuzz/tests/fuzz/fuzz_$target" "$corpus" -max_total_time="$seconds" -max_len=4096 -timeout=30 \
  -rss_limit_mb=2048 -print_final_stats=1 -artifact_prefix="build/fuzz/$target-"
