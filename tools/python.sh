# shellcheck shell=bash disable=SC2154
# The Python lane of ./dev, which sets $root and has sourced packages.sh.

venv=$root/build/python/venv
cached_build=(CXX=c++ CMAKE_CXX_COMPILER_LAUNCHER=ccache "CCACHE_DIR=$root/build/ccache" SKBUILD_BUILD_DIR=build
  SKBUILD_CMAKE_DEFINE=ENTOMB_DEVELOP=ON "CMAKE_BUILD_PARALLEL_LEVEL=$(nproc)")

# A virtualenv with exactly the pinned packages.
python_environment() {
  need python3-venv libpq5
  local pins=$root/python/requirements.txt
  if cmp -s "$pins" "$venv/requirements.txt"; then return; fi
  echo "dev: installing python/requirements.txt into build/python/venv" >&2
  python3 -m venv --clear "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check --no-compile --no-deps --requirement "$pins" >&2
  cp "$pins" "$venv/requirements.txt"
}

# The tests and the benchmark use the package as pip installs it. It comes from a copy of the source, in which the build
# folder and the flags are as in this one, so that ccache has its objects already.
python_package() {
  need "${build_packages[@]}" "${test_packages[@]}" ccache
  python_environment
  local copy=$root/build/python/source
  mkdir -p "$copy"
  find "$copy" -mindepth 1 -maxdepth 1 ! -name build -exec rm -rf {} +
  sources | tar -c -C "$root" --format=posix --null --ignore-failed-read -T - | tar -x -C "$copy"
  echo "dev: installing the package into build/python/venv" >&2
  env "${cached_build[@]}" CCACHE_BASEDIR="$copy" "$venv/bin/pip" install --quiet --disable-pip-version-check --no-deps \
    --no-build-isolation "$copy" >&2
}

# python_test [EXPRESSION], as pytest -k takes it. In a network namespace that has only a loopback, so that nothing
# that Ray looks up or reports can leave.
python_test() {
  need postgresql iproute2
  python_package
  debian_image "$root/build/debian-image"
  cd "$root" || return
  # shellcheck disable=SC2016
  as_root "$root/tests/hosts/delegated.sh" unshare --net sh -c 'ip link set lo up && exec "$@"' sh \
    env -u PYTHONDONTWRITEBYTECODE PYTHONPYCACHEPREFIX="$root/build/python/bytecode" "${cached_build[@]}" \
    "$venv/bin/pytest" --quiet -k "${1:-}"
}

python_lint() {
  python_environment
  cd "$root" || return
  "$venv/bin/ruff" check --quiet
  "$venv/bin/ruff" format --quiet --diff
  "$venv/bin/mypy" --no-error-summary
}

python_format() {
  python_environment
  "$venv/bin/ruff" check --quiet --select I --fix "$root"
  "$venv/bin/ruff" format --quiet "$root"
}

python_generate() {
  python_environment
  "$venv/bin/python" "$root/tools/python_types.py" "$root/build/entomb"
  python_format
}

python_bench() {
  python_package
  "$venv/bin/python" "$root/python/bench/commands.py"
  "$venv/bin/python" "$root/python/bench/throughput.py" "$@"
  "$venv/bin/python" "$root/python/bench/inspect_samples.py"
  "$venv/bin/python" "$root/python/bench/run_code.py"
}
