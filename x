#!/usr/bin/env bash
# Builds, tests and shows axloom. On Debian 12 it first installs whatever is missing, but for Rust.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"

BUILD_PACKAGES=(g++ libclang-22-dev libmlir-22-dev libpolly-22-dev libzstd-dev llvm-22-dev zlib1g-dev)
BUILD_PACKAGES+=(libopenmpi-dev openmpi-bin)
PYTHON_PACKAGES=(jax==0.10.2 mypy==2.5.0 numpy==2.4.6 ruff==0.17.8 safetensors==0.8.0)
# For the tests of the Python package.
PYTHON_PACKAGES+=(h5py matplotlib mpi4py netCDF4 pytest xarray zarr)
# For NVIDIA's assembler, which needs no GPU.
PYTHON_PACKAGES+=(nvidia-cuda-nvcc-cu12==12.9.86)
TARGET=${CARGO_TARGET_DIR:-target}
PYTHON=$TARGET/python/bin/python

usage() {
    cat <<'TEXT'
usage: ./x COMMAND

  bench       time axloom beside MKL, FFTW, PyTorch, JAX, Numba and others; see ./x bench --help
  build       leave the command line at target/release/axloom
  cluster     as root, test under a private Slurm, over two test hosts, and with MPICH
  demo        run a distributed 3-D FFT, check it, and print its plan and speed
  gpu-bundle  leave at target/gpu-bundle a folder whose check.py tests a real GPU
  test        run the lints, the tests and the acceptance cases
  trial       install the last commit as a user would, from packages and from git, and use it
  wheel       leave the Python package in target/wheels
TEXT
}

step() {
    echo "[${SECONDS}s] $*" >&2
    "$@"
}

install_debian() {
    local package missing=() root=()
    if ! command -v apt-get >/dev/null; then
        echo "note: there is no apt-get, so this takes the like of these as installed: $*" >&2
        return
    fi
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || root=(sudo)
    # A source that can't be reached matters only if the packages are there, and then installing fails.
    step "${root[@]}" apt-get update -q || true
    step "${root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qy --no-install-recommends "${missing[@]}"
}

prepare_build() {
    if ! command -v cargo >/dev/null; then
        echo "error: axloom needs Rust 1.95 or later; see https://rustup.rs" >&2
        exit 1
    fi
    install_debian "${BUILD_PACKAGES[@]}"
}

prepare_tests() {
    cargo fmt --version >/dev/null 2>&1 || step rustup component add rustfmt
    cargo clippy --version >/dev/null 2>&1 || step rustup component add clippy
    # It mostly waits for downloads, so clippy runs meanwhile.
    install_python "${PYTHON_PACKAGES[@]}" &
    installer=$!
}

install_python() {
    python3 -c 'import ensurepip' 2>/dev/null || install_debian python3-venv
    "$PYTHON" -m pip --version >/dev/null 2>&1 || step python3 -m venv --clear "$TARGET/python"
    step "$PYTHON" -m pip install -q --disable-pip-version-check "$@"
}

# AXLOOM_PEERS names an environment that has the peers already.
run_benchmarks() {
    local peers=${AXLOOM_PEERS:-$TARGET/peers} status=0
    prepare_build
    install_debian libfftw3-dev libfftw3-mpi-dev
    [[ -n ${AXLOOM_PEERS-} ]] || step benches/suite/setup.sh "$peers"
    if [[ ! -x $peers/bin/python ]]; then
        echo "error: $peers has no bin/python; benches/suite/setup.sh makes such an environment" >&2
        exit 1
    fi
    ./x build
    "$peers/bin/python" benches/targets.py "$TARGET/release/axloom" "$@" || status=1
    if (($# == 0)); then
        step cargo bench --locked --package axloom-passes --bench planning || status=1
        step cargo bench --locked --no-default-features --features jit --bench compile_time || status=1
    fi
    return $status
}

# The Python package, as links to its source and to what the tests have built.
link_package() {
    local package
    package=$("$PYTHON" -c 'import site; print(site.getsitepackages()[0])')/axloom
    rm -rf "$package"
    mkdir "$package"
    ln -rs python/axloom/*.py "$TARGET"/debug/axloom-runner{,-mpi} "$package"
    ln -rs "$TARGET/debug/libaxloom_python.so" "$package/_native.abi3.so"
}

# Every cargo command takes the whole workspace, so dependencies keep their features and build once.
# The GPT-2 example has no tests, and is only linted.
run_tests() {
    local tested=(--locked --workspace --exclude gpt2) back_ends=(--features axloom-python/cuda,axloom-python/mpi)
    back_ends+=(--features axloom/cuda,axloom/mpi,axloom-cli/cuda,axloom-cli/mpi)
    # From cold, the optimised crates build much faster in one piece than in many that could be reused.
    export CARGO_INCREMENTAL=0
    local crate
    for crate in core dsl emulator io ir passes runtime; do
        tested+=(--config "profile.test.package.axloom-$crate.codegen-units=1")
    done
    rm -rf "$TARGET/ptx"
    mkdir -p "$TARGET/ptx"
    AXLOOM_EMULATOR_PTX=$(realpath "$TARGET/ptx")
    export AXLOOM_EMULATOR_PTX
    step cargo fmt --all --check
    step cargo clippy --locked --workspace --exclude gpt2 --all-targets -- -D warnings
    step cargo clippy --locked --workspace --all-targets --all-features -- -D warnings
    wait "$installer"
    step "$PYTHON" -m ruff check
    step "$PYTHON" -m ruff format --check
    step "$PYTHON" -m mypy
    step cargo build "${tested[@]}" "${back_ends[@]}" --profile test --lib --bins --tests --examples
    step cargo test "${tested[@]}" "${back_ends[@]}"
    link_package
    step "$PYTHON" -m pytest -q
    step cargo test "${tested[@]}" --all-features --test api --test manual
    local example
    for example in pfft3d local_gather donation all_gather; do
        step "$TARGET/debug/examples/$example"
    done
    run_cases
    run_gpu_checks
    echo "[${SECONDS}s] all passed" >&2
}

run_cases() {
    local cases=("$PYTHON" tests/cases/run.py "$TARGET/debug/axloom" --jobs "$(nproc)")
    # Neighbouring runs are one program on other meshes, so a sample keeps the programs.
    AXLOOM_CACHE_DIR='' step "${cases[@]}" --every 2
    step "${cases[@]}" --backend reference --values-only --every 7
    AXLOOM_CACHE_DIR='' step "$PYTHON" tests/formats.py "$TARGET/debug/axloom"
    # Slices this small cut the cases' exchanges as those of large arrays are cut.
    local sample=core_conjugate,core_plan_matmul,core_uneven,err_bounded,fft_plan_rfft,grad_plan_fsdp,halo_plan
    sample+=,op_half_sums,out_emit,route_embedding,route_errors,route_roll
    AXLOOM_CACHE_DIR='' AXLOOM_SLICE_BYTES=256 step tests/loopback "${cases[@]}" --mpi --only "$sample" --every 3
}

# It takes the binaries that the tests built, and the PTX that the emulator has kept from them.
run_gpu_checks() {
    local bundle=$TARGET/gpu-trial emulator=$TARGET/debug/deps/libaxloom_emulator.so
    step "$PYTHON" tests/gpu/assemble.py "$TARGET/debug/axloom" "$AXLOOM_EMULATOR_PTX" --every 16
    rm -rf "$bundle"
    step "$PYTHON" tests/gpu/bundle.py "$TARGET/debug/axloom" "$bundle" --every 97 --small
    step "$PYTHON" "$bundle/check.py" --backend cpu
    AXLOOM_EMULATED_GPUS=4 step tests/gpu/emulate "$emulator" tests/loopback "$PYTHON" "$bundle/check.py"
}

# The test clusters are namespaces of this machine, which end with their commands.
run_cluster_checks() {
    local pytest=("$PYTHON" -m pytest -q -rP) slurm status=0
    step cargo build --locked --release --package axloom-emulator
    MPICC=mpicc.mpich CARGO_INCREMENTAL=0 step cargo build --locked --target-dir "$TARGET/mpich" \
        --package axloom-cli --features mpi --bin axloom
    step tests/loopback "${pytest[@]}" tests/cluster/test_mpich.py || status=1
    step tests/cluster/with-two-hosts "${pytest[@]}" tests/cluster/test_two_hosts.py || status=1
    slurm=$(mktemp -d)
    # MUNGE refuses a socket that not everyone can reach.
    chmod 755 "$slurm"
    step tests/cluster/with-slurm "$slurm" "${pytest[@]}" tests/cluster/test_slurm.py || status=1
    rm -r "$slurm"
    return $status
}

# It uses the command line, and so needs no build of its own.
run_demo() {
    local axloom=$TARGET/release/axloom job=(examples/programs/pfft3d.axl --mesh nx=2,ny=4)
    local transform=("${job[@]}" --fn pfft3d --in field="$TARGET/demo/field.npy")
    step "$axloom" run "${job[@]}" --fn check --size x=256,y=256,z=256 --in key=42 --out "$TARGET/demo"
    step "$axloom" explain "${transform[@]}"
    step "$axloom" bench "${transform[@]}"
    rm -r "$TARGET/demo"
}

# The repair puts the libraries that not every Linux has into the wheel.
build_wheel() {
    install_python pip
    rm -rf "$TARGET/wheels"
    step "$PYTHON" -m pip wheel --disable-pip-version-check --no-deps --wheel-dir "$TARGET/wheels" . \
        --config-settings build-args="--compatibility pypi --auditwheel repair"
}

case "$# ${1-}" in
*" bench") run_benchmarks "${@:2}" ;;
"1 build")
    prepare_build
    step cargo build --locked --release --package axloom-cli --all-features
    ;;
"1 cluster")
    if ((EUID != 0)); then
        echo "error: the test clusters need root" >&2
        exit 1
    fi
    ./x build
    install_debian iproute2 libmpich-dev mpich
    install_python "${PYTHON_PACKAGES[@]}"
    run_cluster_checks
    ;;
"1 demo")
    ./x build
    run_demo
    ;;
"1 gpu-bundle")
    ./x build
    install_python "${PYTHON_PACKAGES[@]}"
    rm -rf "$TARGET/gpu-bundle"
    step "$PYTHON" tests/gpu/bundle.py "$TARGET/release/axloom" "$TARGET/gpu-bundle"
    ;;
"1 test")
    prepare_build
    prepare_tests
    run_tests
    ;;
"1 trial")
    ./x wheel
    step tests/install
    ;;
"1 wheel")
    prepare_build
    build_wheel
    ;;
"1 help" | "1 --help" | "1 -h") usage ;;
*)
    usage >&2
    exit 2
    ;;
esac
