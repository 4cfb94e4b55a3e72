# shellcheck shell=bash
# Sourced by the other scripts. Changes to the repository's root directory.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

build_packages=(libc6-dev ninja-build ccache pkg-config libboost1.81-dev libboost-url1.81-dev libcli11-dev
  libcurl4-openssl-dev libfmt-dev nlohmann-json3-dev libsqlite3-dev libssl-dev libtomlplusplus-dev libudev-dev)
# shellcheck disable=SC2034 # used by the scripts that source this
test_packages=(libgtest-dev libgmock-dev librapidcheck-dev libumockdev-dev umockdev bsdutils curl openssl jq
  prometheus chromium chromium-driver python3-jsonschema etcd-server etcd-client)
# shellcheck disable=SC2034
sanitizer_packages=(clang-22 lld-22 libclang-rt-22-dev llvm-22)
# shellcheck disable=SC2034
lint_packages=(clang-22 lld-22 clang-format-22 clang-tidy-22 shellcheck lua-check git)
# shellcheck disable=SC2034
packaging_packages=(build-essential debhelper)
# shellcheck disable=SC2034
container_packages=(debootstrap systemd systemd-container lintian iproute2 procps curl)
# shellcheck disable=SC2034
fault_packages=(iproute2 nftables)

export CXX=${CXX:-g++} CCACHE_BASEDIR=$PWD

# require_version NAME MINIMUM COMMAND...    Exits unless the first version that COMMAND prints is MINIMUM or later.
require_version() {
  local error_message="$3 is not installed"
  if [[ $("${@:3}" 2>/dev/null) =~ [0-9]+(\.[0-9]+)* ]]; then
    printf '%s\n' "$2" "${BASH_REMATCH[0]}" | sort --version-sort --check=quiet && return
    error_message="$(command -v "$3") is version ${BASH_REMATCH[0]}"
  fi
  echo "slicewatch needs $1 $2 or later, but $error_message. See \"Run it\" in README.md." >&2
  exit 1
}

# Debian 12's own versions are too old, so these are not installed.
require_toolchain() {
  require_version GCC 16 "$CXX" -dumpfullversion -dumpversion
  require_version CMake 4.4 cmake --version
}

# install_missing_packages PACKAGE...
install_missing_packages() {
  local package missing=() privilege_prefix=()
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian, so nothing is installed. Your system needs its own versions of: $*" >&2
    return
  fi
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  ((EUID == 0)) || privilege_prefix=(sudo)
  echo "Installing ${missing[*]}" >&2
  "${privilege_prefix[@]}" apt-get update -qq
  "${privilege_prefix[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# build_preset PRESET DIRECTORY [TARGET]...    Waits for any other build in DIRECTORY.
build_preset() {
  require_toolchain
  install_missing_packages "${build_packages[@]}"
  mkdir -p "$2"
  flock "$2" cmake --preset "$1" --log-level=WARNING >/dev/null
  flock "$2" ninja -C "$2" -j "$(nproc)" "${@:3}" >&2
}

# Starts a command in the background. `stop_background_processes` stops these commands in reverse order.
background_pids=()
start_background() {
  "$@" &
  background_pids=("$!" "${background_pids[@]}")
}

stop_background_processes() {
  local pid
  for pid in "${background_pids[@]}"; do
    kill "$pid" 2>/dev/null || true
    wait "$pid" 2>/dev/null || true
  done
  background_pids=()
}

# Repeats a command until it succeeds. Fails after $timeout_seconds (default 60), or as soon as the most recent
# background command has exited.
wait_until() {
  local deadline=$((SECONDS + ${timeout_seconds:-60}))
  until "$@" >/dev/null 2>&1; do
    if ((SECONDS > deadline)) || ! kill -0 "${background_pids[0]}" 2>/dev/null; then
      echo "Timed out, or the background command exited, while waiting for: $*" >&2
      return 1
    fi
    sleep 0.05
  done
}
