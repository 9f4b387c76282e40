#!/usr/bin/env bash
# Checks togguf's files in diffusers. Run tools/test.sh first, which builds the program. Arguments
# go to check_diffusers.py.
source "$(dirname "$0")/environment.sh"

"$environment/bin/python" tests/loaders/check_diffusers.py --togguf build/togguf "$@"
