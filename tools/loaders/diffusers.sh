#!/usr/bin/env bash
# Checks togguf's files in diffusers, after installing it in a cached environment. Run
# tools/test.sh first, which builds the program. Arguments go to check_diffusers.py.
source "$(dirname "$0")/../setup.sh"

environment=${XDG_CACHE_HOME:-$HOME/.cache}/togguf/diffusers
install() {
    "$environment/bin/python" -m pip install --quiet --disable-pip-version-check \
        --root-user-action=ignore "$@"
}
if [[ ! -e $environment/bin/python ]]; then
    # PyPI's PyTorch brings gigabytes of CUDA libraries, so conda-forge's comes first.
    if command -v micromamba >/dev/null; then
        micromamba create --yes --quiet --prefix "$environment" --channel conda-forge \
            python=3.12 pip pytorch-cpu
    else
        need_packages python3-venv
        python3 -m venv "$environment"
    fi
fi
install torch -r tools/loaders/diffusers-requirements.txt

"$environment/bin/python" tools/loaders/check_diffusers.py --togguf build/togguf "$@"
