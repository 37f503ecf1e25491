# shellcheck shell=bash
# Sourced from the project's root: finds the GPU, and configures builds.

# NVIDIA's installer leaves nvcc off the path.
PATH=$PATH:/usr/local/cuda/bin

# Prints the first GPU's entry for CMAKE_CUDA_ARCHITECTURES, or nothing if there is no GPU that libbmm can use.
gpu_architecture() {
    local capability
    capability=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null) || return 0
    [[ $capability =~ ^([0-9]+)\.([0-9]) ]] || return 0
    capability=${BASH_REMATCH[1]}${BASH_REMATCH[2]}
    if ((capability == 90)); then
        echo 90a
    elif ((capability >= 75)); then
        echo "$capability"
    fi
}

# configure FOLDER [CMake options]
configure() {
    local folder=$1 generator=()
    shift
    if [[ ! -e $folder/CMakeCache.txt ]] && command -v ninja >/dev/null; then generator=(-G Ninja); fi
    cmake -S . -B "$folder" "${generator[@]}" "$@"
}

# build FOLDER [options of cmake --build]
build() {
    cmake --build "$@" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
}
