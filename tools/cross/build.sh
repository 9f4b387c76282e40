#!/usr/bin/env bash
# Builds a static togguf in build-TARGET.
#
#     tools/cross/build.sh linux-x86_64|linux-aarch64|windows-x86_64 [CMAKE_OPTION...]
#
# Debian has no static cJSON, so it is compiled from the source package, with its security patches.
# zlib for Arm is unpacked from the arm64 package. xxHash is one header, the same for every target.
source "$(dirname "$0")/setup.sh"

target=${1-}
case $target in
linux-x86_64) triplet=x86_64-linux-gnu toolchain= ;;
linux-aarch64) triplet=aarch64-linux-gnu toolchain=$PWD/tools/cross/$target.cmake ;;
windows-x86_64) triplet=x86_64-w64-mingw32 toolchain=$PWD/tools/cross/$target.cmake ;;
*)
    echo "usage: $0 linux-x86_64|linux-aarch64|windows-x86_64 [CMAKE_OPTION...]" >&2
    exit 2
    ;;
esac
shift
fetched=$PWD/build-fetched
prefix=$PWD/build-$target/libraries

# apt gets a configuration of its own, so that this needs no root and changes nothing in /etc.
fetch_libraries() (
    rm -rf "$fetched"
    mkdir -p "$fetched"/apt/{parts,lists/partial,cache}
    cd "$fetched"
    codename=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
    for list in /etc/apt/sources.list /etc/apt/sources.list.d/*.{list,sources}; do
        if grep -Eqs "^(deb .*|Suites:) $codename( |\$)" "$list"; then
            sed -E -e 's/^deb (.*)/&\ndeb-src \1/' -e 's/^Types:.*/Types: deb deb-src/' "$list" \
                >"apt/parts/${list##*/}"
        fi
    done
    apt=(apt-get -qq -o Dir::Etc::sourcelist=/dev/null -o Dir::Etc::sourceparts="$PWD/apt/parts"
        -o Dir::State::lists="$PWD/apt/lists" -o Dir::Cache="$PWD/apt/cache"
        -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)")
    "${apt[@]}" update
    "${apt[@]}" source cjson >/dev/null
    "${apt[@]}" download zlib1g-dev
    rm -r apt
    dpkg-deb --extract zlib1g-dev_*_arm64.deb zlib-arm64
    mv cjson-*/ cjson
)

[[ -d $fetched/cjson ]] || fetch_libraries
mkdir -p "$prefix"/{include/cjson,lib,licenses}
cp -p "$fetched/cjson/cJSON.h" "$prefix/include/cjson"
cp -p "$fetched/cjson/LICENSE" "$prefix/licenses/cJSON.txt"
cp -p /usr/include/xxhash.h "$prefix/include"
# The header starts with its licence.
sed '/\*\//q' /usr/include/xxhash.h >"$prefix/licenses/xxHash.txt"
if [[ ! $prefix/lib/libcjson.a -nt $fetched/cjson ]]; then
    "$triplet-gcc" -O2 -DCJSON_HIDE_SYMBOLS -c "$fetched/cjson/cJSON.c" -o "$prefix/cJSON.o"
    "$triplet-ar" rcs "$prefix/lib/libcjson.a" "$prefix/cJSON.o"
fi
if [[ $target == linux-aarch64 ]]; then
    cp -p "$fetched"/zlib-arm64/usr/include/{zlib,zconf}.h "$prefix/include"
    cp -p "$fetched/zlib-arm64/usr/lib/$triplet/libz.a" "$prefix/lib"
fi

echo "Building in build-$target" >&2
build "build-$target" -DTOGGUF_STATIC=ON -DCMAKE_PREFIX_PATH="$prefix" \
    -DTOGGUF_LICENSES="$prefix/licenses" ${toolchain:+-DCMAKE_TOOLCHAIN_FILE="$toolchain"} "$@"
