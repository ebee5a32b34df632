# shellcheck shell=bash
# What the scripts in this folder share. Source it.

set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=${BATON_VENV:-$root/.venv}
[[ $venv == /* ]] || venv=$PWD/$venv

has() { command -v "$1" >/dev/null; }
say() { printf '==> %s\n' "$*" >&2; }

die() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
    exit 1
}

# NVIDIA's packages do not put the compiler on the path.
if ! has nvcc && [[ -x /usr/local/cuda/bin/nvcc ]]; then
    PATH=$PATH:/usr/local/cuda/bin
fi

has_gpu() { has nvidia-smi && [[ $(nvidia-smi -L 2>/dev/null) == *"GPU "* ]]; }

# configure FOLDER [CMAKE_OPTION...]. A folder that exists keeps its generator.
configure() {
    CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja} cmake --log-level=NOTICE -S "$root" -B "$@"
}

# compile FOLDER [TARGET...]
compile() {
    local folder=$1
    shift
    cmake --build "$folder" --parallel "$(nproc)" --target "${@:-all}"
}

# Whether a configured folder builds the CUDA module.
builds_cuda() { grep -q '/kernels/cuda/' "$1/compile_commands.json"; }
