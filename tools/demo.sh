#!/usr/bin/env bash
# Builds togguf, generates a small int8 ConvRot checkpoint with a text encoder, and converts it.
source "$(dirname "$0")/setup.sh"

need_build_tools
need_python tools/bench/requirements.txt
echo "Building build/togguf" >&2
build build

show() {
    printf '\n$ %s\n' "$*"
    "$@"
}

mkdir -p build/demo
"$python" tools/bench/make_checkpoint.py build/demo/sample.safetensors --format convrot
show build/togguf inspect build/demo/sample.safetensors
show build/togguf convert build/demo/sample.safetensors -t q4_k_m --verify --force
