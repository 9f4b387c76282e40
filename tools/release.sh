#!/usr/bin/env bash
# Makes a release's files in build-release/packages and tests them. Needs 10 GB of temporary space.
source "$(dirname "$0")/package/cross/setup.sh"
need_packages file git pkg-config
need_python tests/requirements.txt
export TOGGUF_BUILD=$PWD/build-release
packages=$TOGGUF_BUILD/packages

rm -rf "$packages"
build "$TOGGUF_BUILD" -DCMAKE_INSTALL_PREFIX=/usr
cpack --config "$TOGGUF_BUILD/CPackConfig.cmake" -B "$packages"
for target in linux-x86_64 linux-aarch64 windows-x86_64; do
    tools/package/cross/build.sh $target
    cpack --config build-$target/CPackConfig.cmake -B "$packages"
    tools/wheel/pack.sh $target "$packages"
done
rm -r "$packages/_CPack_Packages"
(cd "$packages" && sha256sum -- *togguf* >SHA256SUMS)

"$python" -B -m pytest -q -p no:cacheprovider tests/release
tools/package/cross/test.sh linux-aarch64 tests/cross/test_{same_bytes,with_curl}.py
tools/package/cross/test.sh windows-x86_64 tests/cross --ignore tests/cross/test_without_curl.py
ls -l "$packages"
