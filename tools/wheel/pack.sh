#!/usr/bin/env bash
# Packs the static program that tools/package/cross/build.sh made for TARGET as a wheel in FOLDER.
#
#     tools/wheel/pack.sh linux-x86_64|linux-aarch64|windows-x86_64 FOLDER
source "$(dirname "$0")/../setup.sh"
need_python tools/wheel/requirements.txt

target=$1 machine=${1#*-}
# A static program runs with any C library.
platform=manylinux_2_17_$machine.musllinux_1_1_$machine
[[ $target != windows-* ]] || platform=win_amd64

prefix=$PWD/build-$target/wheel
rm -rf "$prefix"
cmake --install "build-$target" --prefix "$prefix" --component program --strip >/dev/null
"$python" -m pip wheel --quiet --disable-pip-version-check --wheel-dir "$2" \
    --config-settings cmake.define.TOGGUF_PREFIX="$prefix" tools/wheel
"$python" -m wheel tags --remove --platform-tag "$platform" "$2"/togguf-*-none-linux_*.whl
