# shellcheck shell=bash disable=SC2154
# The Python lane of ./dev, which sets $root and has sourced packages.sh.

venv=$root/build/python/venv
agents_venv=$root/build/python/agents
wheels=$root/build/python/wheels
cached_build=(CXX=c++ CMAKE_CXX_COMPILER_LAUNCHER=ccache "CCACHE_DIR=$root/build/ccache" SKBUILD_BUILD_DIR=build
  SKBUILD_CMAKE_DEFINE=ENTOMB_DEVELOP=ON "CMAKE_BUILD_PARALLEL_LEVEL=$(nproc)")

# install_in VIRTUALENV ARGUMENT...
install_in() { "$venv/bin/uv" pip install --quiet --no-cache --no-deps --python "$@" >&2; }

# A virtualenv with exactly the pinned packages.
python_environment() {
  need python3-venv libpq5
  local pins=$root/python/requirements.txt
  if cmp -s "$pins" "$venv/requirements.txt"; then return; fi
  echo "dev: installing python/requirements.txt into build/python/venv" >&2
  python3 -m venv --clear "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check --constraint "$pins" uv >&2
  install_in "$venv" --requirement "$pins"
  cp "$pins" "$venv/requirements.txt"
}

# Harbor needs Python 3.12, and it and the other agents' frameworks have pins of their own.
agents_environment() {
  python_environment
  local pins=$root/python/requirements-agents.txt
  if cmp -s "$pins" "$agents_venv/requirements.txt"; then return; fi
  conda_python "$root/build/pythons" 3.12
  echo "dev: installing python/requirements-agents.txt into build/python/agents" >&2
  PATH=$root/build/pythons/3.12/bin:$PATH "$venv/bin/uv" venv --quiet --clear --python 3.12 "$agents_venv"
  install_in "$agents_venv" --requirement "$pins"
  cp "$pins" "$agents_venv/requirements.txt"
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
  rm -rf "$wheels"
  env "${cached_build[@]}" CCACHE_BASEDIR="$copy" "$venv/bin/pip" wheel --quiet --disable-pip-version-check --no-deps \
    --no-build-isolation --wheel-dir "$wheels" "$copy" >&2
  "$venv/bin/pip" install --quiet --disable-pip-version-check --no-deps --force-reinstall "$wheels"/*.whl >&2
}

# After python_package.
agents_package() {
  agents_environment
  install_in "$agents_venv" --reinstall "$wheels"/*.whl
}

# offline COMMAND...: in a network namespace that has only a loopback, so that nothing that a framework looks up or
# reports can leave.
offline() {
  need iproute2
  cd "$root" || return
  # shellcheck disable=SC2016
  as_root "$root/tests/hosts/delegated.sh" unshare --net sh -c 'ip link set lo up && exec "$@"' sh \
    env -u PYTHONDONTWRITEBYTECODE PYTHONPYCACHEPREFIX="$root/build/python/bytecode" "${cached_build[@]}" "$@"
}

# python_test [EXPRESSION], as pytest -k takes it.
python_test() {
  need postgresql
  python_package
  debian_image "$root/build/debian-image"
  offline "$venv/bin/pytest" --quiet -k "${1:-}"
}

agents_test() {
  python_package
  agents_package
  offline "$agents_venv/bin/pytest" --quiet -k "${1:-}" python/tests/agents
}

python_lint() {
  agents_environment
  cd "$root" || return
  "$venv/bin/ruff" check --quiet
  "$venv/bin/ruff" format --quiet --diff
  "$venv/bin/mypy" --no-error-summary
  "$agents_venv/bin/mypy" --no-error-summary --python-version 3.12 --cache-dir build/python/mypy-agents \
    python/entomb/{harbor,mcp}/*.py python/entomb/mini_swe_agent.py python/bench/harbor_trials.py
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
  agents_package
  offline "$venv/bin/python" python/bench/inspect_trials.py
  offline "$agents_venv/bin/python" python/bench/harbor_trials.py
}
