#!/usr/bin/env bash
# Checks togguf's files in comfy-kitchen. Run tools/test.sh first, which builds the program.
source "$(dirname "$0")/environment.sh"

"$environment/bin/python" -B tests/loaders/check_kitchen.py --togguf build/togguf
