# shellcheck shell=bash
# Installs PyTorch, diffusers and transformers in the cached Python environment $environment.
source "$(dirname "${BASH_SOURCE[0]}")/../../tools/setup.sh"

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
install torch -r tests/loaders/diffusers-requirements.txt
