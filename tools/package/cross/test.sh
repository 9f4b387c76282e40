#!/usr/bin/env bash
# Runs pytest on the program in build-TARGET, under its emulator. Most of tests/e2e can run this way too.
#
#     tools/package/cross/test.sh linux-aarch64|windows-x86_64 PYTEST_ARGUMENT...
#
# TOGGUF_BUILD is the folder of the native build to compare with, if that is not build.
source "$(dirname "$0")/setup.sh"
need_python tests/requirements.txt

target=${1-}
case $target in
linux-aarch64)
    export TOGGUF_PROGRAM="qemu-aarch64 '$PWD/build-$target/togguf'"
    ;;
windows-x86_64)
    export TOGGUF_PROGRAM="wine '$PWD/build-$target/togguf.exe'"
    WINEPREFIX=$(mktemp -d)
    # Wine reads file names in the locale's encoding. The overrides skip .NET and the browser.
    export WINEPREFIX WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml=' LC_ALL=C.UTF-8
    trap 'wineserver -k; wineserver -w; rm -rf "$WINEPREFIX"' EXIT
    # Otherwise each test would start Wine's services anew, and wait for them to close its pipes.
    wineserver -p
    wineboot --init >/dev/null 2>&1
    ;;
*)
    echo "usage: $0 linux-aarch64|windows-x86_64 PYTEST_ARGUMENT..." >&2
    exit 2
    ;;
esac
shift

"$python" -B -m pytest -q -rsf -p no:cacheprovider "$@"
