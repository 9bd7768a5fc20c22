# shellcheck shell=bash
# What ./run and the scripts of this folder share: system packages, the build folder and the Python environment.
# The caller sets $root to the checkout and works in it.

: "${root:?}"
readonly build_folder=build/release venv_folder=build/venv cuda_folder=build/cuda

# Of "a|b", either will do if it is installed. Otherwise the first that the distribution offers is installed.
readonly build_packages=(
  ca-certificates cmake g++ ninja-build 'pkg-config|pkgconf'
  'libboost1.81-dev|libboost-dev|libboost1.7[4-9]-dev|libboost1.[89][0-9]-dev'
  libcli11-dev 'libcurl4-openssl-dev|libcurl4-gnutls-dev' libedit-dev libfmt-dev libhwloc-dev libjpeg-dev libpcre2-dev
  libpng-dev libsimdjson-dev libspdlog-dev libssl-dev libutf8proc-dev libwebp-dev libxxhash-dev nlohmann-json3-dev
  python3-venv esbuild libjs-highlight.js libjs-katex node-markdown-it
)
readonly test_packages=(
  'chromium|chromium-browser' curl fish iproute2 libgmock-dev libgtest-dev python3-dev systemd zsh
  'libboost-context1.81-dev|libboost-context-dev|libboost-context1.7[4-9]-dev|libboost-context1.[89][0-9]-dev'
)

say() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }
die() { say "$@"; exit 1; }

# Runs a command while no other script is changing the build folder. It reads no input, and writes only to stderr.
exclusively() (
  mkdir -p build
  exec 9>build/.lock </dev/null >&2
  if ! flock --nonblock 9 && ! flock --timeout 2 9; then
    say "waiting for another build in this checkout"
    flock 9
  fi
  "$@"
)

first_offered() {
  local name
  while read -r name; do
    if [[ $name != *'['* && $(LC_ALL=C apt-cache policy "$name") == *'Candidate: '[0-9]* ]]; then
      echo "$name"
      return
    fi
  done <<<"${1//|/$'\n'}"
  die "apt offers no package ${1%%|*}; braid needs Debian 12, Ubuntu 22.04 with its universe component, or later"
}

# Installs those of the given packages that are missing.
install_packages() {
  [[ -z ${BRAID_SKIP_PACKAGES:-} ]] && command -v apt-get >/dev/null || return 0
  local installed wanted missing=() names=() as_root=()
  installed=$(dpkg-query --show --showformat='${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p')
  for wanted; do
    grep --quiet --line-regexp --regexp="${wanted//|/$'\n'}" <<<"$installed" || missing+=("$wanted")
  done
  ((${#missing[@]})) || return 0

  local advice="Ask an administrator to install them. If you have them from elsewhere, set BRAID_SKIP_PACKAGES=1."
  say "these packages are missing: ${missing[*]%%|*}"
  if (($(id -u) != 0)); then
    as_root=(sudo)
    { command -v sudo >/dev/null && sudo true; } || die "installing packages needs root or sudo. $advice"
  fi
  "${as_root[@]}" apt-get -qq update || say "could not refresh every package list; trying with those at hand"
  for wanted in "${missing[@]}"; do names+=("$(first_offered "$wanted")"); done
  say "installing ${names[*]}"
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get -qq -o DPkg::Lock::Timeout=300 install --no-install-recommends --no-remove "${names[@]}" ||
    die "apt-get could not install the packages. $advice"
}

install_sanitizers() { install_packages clang-19 libclang-rt-19-dev llvm-19; }

find_conda() { command -v micromamba || command -v mamba || command -v conda || die "found no micromamba, mamba or conda"; }

# One job a core, but at most one for each 1.5 GiB of memory, which the largest source file needs.
job_count() {
  local bytes limit jobs cores
  bytes=$(($(sed -n 's/^MemAvailable: *\([0-9]*\).*/\1/p' /proc/meminfo) * 1024))
  for limit in /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes; do
    if [[ -r $limit && $(<"$limit") =~ ^[0-9]{1,18}$ ]] && ((BASH_REMATCH[0] < bytes)); then
      bytes=${BASH_REMATCH[0]}
    fi
  done
  jobs=$((bytes / (1536 * 1024 * 1024))) cores=$(OMP_NUM_THREADS='' OMP_THREAD_LIMIT='' nproc)
  echo "${CMAKE_BUILD_PARALLEL_LEVEL:-$((jobs < 1 ? 1 : jobs < cores ? jobs : cores))}"
}

# A build folder holds absolute paths, so one that was moved or copied here is of no use.
is_configured_here() {
  [[ -f $build_folder/build.ninja && -f $build_folder/CMakeCache.txt &&
    $(sed -n 's/^CMAKE_HOME_DIRECTORY:INTERNAL=//p' $build_folder/CMakeCache.txt) -ef $root ]]
}

# configure [CMAKE_OPTION...]
configure() {
  local report
  is_configured_here || rm -rf $build_folder
  report=$(cmake --preset release "$@" 2>&1) && return
  printf '%s\n' "$report" >&2
  die "could not configure the build. It needs what Debian and Ubuntu call: ${build_packages[*]%%|*}"
}

# build TARGET. Says nothing if there is nothing to do.
build() {
  NINJA_STATUS='[%f/%t] ' ninja -C $build_folder -j "$(job_count)" "$1" |
    sed --unbuffered -E '/^ninja: (Entering directory|no work to do)|Re-checking globbed directories/d' ||
    die "the build failed"
}

make_venv() {
  local stamp=$venv_folder/made-from recipe
  recipe="$root"$'\n'"$(<tests/requirements.txt)"
  [[ -x $venv_folder/bin/python && -f $stamp && $(<$stamp) == "$recipe" ]] && return
  say "installing tests/requirements.txt into $venv_folder"
  python3 -m venv --clear $venv_folder
  $venv_folder/bin/python -m pip install --quiet --disable-pip-version-check --requirement tests/requirements.txt
  printf '%s\n' "$recipe" >$stamp
}

# BRAID_CUDA=ON or OFF in the environment overrules the machine.
wants_gpu_code() {
  [[ ${BRAID_CUDA:-} == ON || (${BRAID_CUDA:-} != OFF && (-e /dev/nvidiactl || -e /usr/lib/wsl/lib/libcuda.so.1)) ]]
}

# Prints the path of a compiler for the GPU. If the machine has none of version 12 or later, it installs NVIDIA's own.
provide_nvcc() {
  local own=$root/$cuda_folder/packages/nvidia/cu13/bin/nvcc nvcc
  for nvcc in "$(command -v nvcc)" "${CUDA_HOME:-/usr/local/cuda}/bin/nvcc" "$own"; do
    if [[ -x $nvcc && $("$nvcc" --version) =~ release\ ([0-9]+) ]] && ((BASH_REMATCH[1] >= 12)); then
      echo "$nvcc"
      return
    fi
  done
  say "installing NVIDIA's compiler into $cuda_folder"
  {
    python3 -m venv --clear $cuda_folder &&
      $cuda_folder/bin/python -m pip install --quiet --disable-pip-version-check --target $cuda_folder/packages \
        'cuda-toolkit[nvcc,cccl]==13.0.*'
  } >&2 || die "could not install NVIDIA's compiler. To build without GPU code, set BRAID_CUDA=OFF."
  echo "$own"
}

# configure_for_machine OTHERWISE [CMAKE_OPTION...]. The first is BRAID_CUDA for a machine with no driver.
configure_for_machine() {
  local nvcc
  if wants_gpu_code; then
    nvcc=$(provide_nvcc)
    configure -DBRAID_CUDA=ON "-DBRAID_NVCC=$nvcc" "${@:2}"
  else
    configure "-DBRAID_CUDA=${BRAID_CUDA:-$1}" "${@:2}"
  fi
}

# prepare_tests [PACKAGE...]. BRAID_WERROR=ON or OFF in the environment sets that option of the build.
prepare_tests() {
  install_packages "${build_packages[@]}" "${test_packages[@]}" "$@"
  make_venv
  configure_for_machine AUTO -DBRAID_BUILD_TESTS=ON -DBRAID_BUILD_PYTHON=ON \
    "-DPython_EXECUTABLE=$root/$venv_folder/bin/python" ${BRAID_WERROR:+"-DBRAID_WERROR=$BRAID_WERROR"}
}

build_program() {
  install_packages "${build_packages[@]}"
  if ! is_configured_here; then
    say "building braid in $build_folder; the first build takes a few minutes"
    configure_for_machine OFF
  elif [[ -n ${BRAID_CUDA:-} ]] || wants_gpu_code; then
    grep --quiet "^BRAID_CUDA:STRING=${BRAID_CUDA:-ON}$" $build_folder/CMakeCache.txt || configure_for_machine OFF
  fi
  build braid
}
