# shellcheck shell=bash
# Shared by the scripts that build for other systems, on x86-64 Debian. Source it: it installs the
# cross compilers and the emulators.
# shellcheck source=tools/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../setup.sh"

need_build_tools dpkg-dev libssl-dev gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user \
    gcc-mingw-w64-x86-64-win32 libz-mingw-w64-dev wine wine64
