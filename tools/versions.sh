# shellcheck shell=bash
# The oldest tools and libraries that the build works with.

# too_old NAME LEAST FOUND: says so if it is. One that is not installed has no version, and `need` sees to that.
too_old() {
  local found
  found=$(grep -oE '[0-9]+(\.[0-9]+)*' <<<"$3" | head -1) || return 0
  printf '%s\n' "$2" "$found" | sort --check=quiet --version-sort || echo "  $1 is $found, and must be $2 or newer"
}

package_version() { dpkg-query -W -f '${source:Upstream-Version}' "$1" 2>/dev/null || true; }

list_too_old() {
  local compiler=${CXX:-c++} least=12
  too_old CMake 3.25 "$(cmake --version 2>/dev/null)"
  too_old Ninja 1.10 "$(ninja --version 2>/dev/null)"
  too_old git 2.31 "$(git --version 2>/dev/null)"
  [[ $("$compiler" --version 2>/dev/null) != *clang* ]] || least=16
  too_old "$compiler" $least "$("$compiler" -dumpversion 2>/dev/null)"
  # shellcheck disable=SC2154
  too_old "$boost" 1.81 "$(package_version "$boost")"
  too_old liburing-dev 2.3 "$(package_version liburing-dev)"
  too_old libseccomp-dev 2.5 "$(package_version libseccomp-dev)"
  too_old libsqlite3-dev 3.35 "$(package_version libsqlite3-dev)"
  too_old libfmt-dev 9 "$(package_version libfmt-dev)"
  [[ $1 == build || $1 == run ]] || too_old Python 3.11 "$(python3 --version 2>/dev/null)"
}

# check_versions COMMAND: stops ./dev if anything that this command uses is too old, and names it all.
check_versions() {
  local complaints
  complaints=$(list_too_old "$1")
  [[ $complaints ]] || return 0
  printf 'dev: these are too old; Debian 12 and later have all that is needed:\n%s\n' "$complaints" >&2
  exit 1
}
