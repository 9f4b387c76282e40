#!/usr/bin/env bash
# Builds for Windows and for Arm, and checks under emulators that both write the same bytes as the
# native build. To save time they are built without libcurl, which tools/release.sh builds and tests.
source "$(dirname "$0")/../package/cross/setup.sh"

build build
tools/package/cross/build.sh linux-aarch64 -DTOGGUF_WERROR=ON -DTOGGUF_CURL=OFF
tools/package/cross/build.sh windows-x86_64 -DTOGGUF_WERROR=ON -DTOGGUF_CURL=OFF

need_python tests/requirements.txt
tools/package/cross/test.sh linux-aarch64 tests/cross/test_{same_bytes,without_curl}.py &
status=0
tools/package/cross/test.sh windows-x86_64 tests/cross/test_{same_bytes,windows}.py || status=$?
wait $! && exit $status
