# shellcheck shell=bash disable=SC2034,SC2154
# What ./dev installs, by Debian's package names, and how. The script that sources this sets $root.

# Debian 12's default Boost is too old, so it has its own package for 1.81. Later releases have a newer default.
boost=libboost-dev
clang=19
# shellcheck source=/dev/null
if [[ $(source /etc/os-release && echo "${VERSION_CODENAME:-}") == bookworm ]]; then boost=libboost1.81-dev; fi
# The system's own Python, as python3.11. Its regression tests are run warm and cold.
system_python=$(readlink /usr/bin/python3 || echo python3.11)

build_packages=(g++ cmake ninja-build git liburing-dev libseccomp-dev "$boost" libfmt-dev libcli11-dev nettle-dev
  libsqlite3-dev libtomlplusplus-dev libc-ares-dev musl-dev libarchive-dev libzstd-dev zlib1g-dev libnftnl-dev
  libmnl-dev liblzma-dev libbz2-dev uidmap)
# With the toolchains that the tests run inside jobs.
test_packages=(libgtest-dev libgmock-dev libbenchmark-dev make python3 nodejs default-jdk-headless golang-go rustc
  curl ca-certificates openssl libssl-dev python3-pip python3-numpy "lib$system_python-testsuite" iproute2 groff-base
  skopeo docker-registry apache2-utils busybox-static mmdebstrap dpkg-dev tmux vim-tiny less zsh fish bzip2 xz-utils)
# Some builds of Node.js bring their own npm, and conflict with the package.
[[ -x /usr/bin/npm ]] || test_packages+=(npm)
sanitizer_packages=("clang-$clang" "libclang-rt-$clang-dev")
vm_packages=(qemu-system-x86 busybox-static cpio)
guest_packages=(mmdebstrap python3-yaml)
arm64_packages=(mmdebstrap g++-aarch64-linux-gnu qemu-user-static qemu-system-arm)
lint_packages=("clang-format-$clang" "clang-tidy-$clang" shellcheck)
bench_packages=(bubblewrap runc podman crun buildah)

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# sources [PATTERN...]: the checkout's files that git does not ignore, each ending in NUL.
sources() { git -C "$root" ls-files --cached --others --exclude-standard -z -- "$@"; }

# newer_git FOLDER: one test needs a git that knows reftables, which Debian 12's does not.
newer_git() {
  if [[ -d $1 ]] || printf '%s\n' 'git version 2.45' "$(git --version)" | sort --check=quiet --version-sort; then return; fi
  command -v micromamba >/dev/null || return 0
  echo "dev: installing a newer git into $1, for one test" >&2
  micromamba create --quiet --yes --prefix "$1" --channel conda-forge 'git>=2.45' >&2
}

# conda_python FOLDER VERSION
conda_python() {
  if [[ -d $1/$2 ]] || ! command -v micromamba >/dev/null; then return; fi
  echo "dev: installing Python $2 into $1" >&2
  micromamba create --quiet --yes --prefix "$1/$2" --channel conda-forge "python=$2" >&2
}

# debian_image FOLDER: a small Debian as root.tar, and beside it a mirror of the packages that a test installs in it.
debian_image() {
  [[ ! -d $1 ]] || return 0
  echo "dev: building a Debian image in $1, for a few tests" >&2
  mkdir -p "$1.part/mirror"
  # shellcheck disable=SC2016
  as_root mmdebstrap --quiet --variant=apt --include=passwd --dpkgopt='path-exclude=/usr/share/'{doc,info,locale,man}'/*' \
    --customize-hook='rm -f "$1"/var/cache/apt/archives/*.deb' \
    --customize-hook='chroot "$1" apt-get -qq install --download-only --no-install-recommends tcc libc6-dev make python3-pip \
      postgresql openssh-server nginx-light cron sudo acl attr iputils-ping curl' \
    --customize-hook="cp \"\$1\"/var/cache/apt/archives/*.deb '$1.part/mirror'" bookworm - >"$1.part/root.tar"
  (cd "$1.part/mirror" && dpkg-scanpackages . >Packages 2>/dev/null)
  mv "$1.part" "$1"
}

need() {
  local package missing=()
  if ! command -v apt-get >/dev/null; then
    echo "dev: this is not Debian or Ubuntu, so install the equivalents of these yourself: $*" >&2
    return
  fi
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "dev: installing with apt-get: ${missing[*]}" >&2
  as_root apt-get -qq update >&2 </dev/null
  as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "${missing[@]}" >/dev/null </dev/null
}
