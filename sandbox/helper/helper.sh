# shellcheck shell=bash
# Entomb puts this before each helper's script. It writes the answer that answer.hpp describes.

# answer WORD [VALUE]. A value may hold a name from a hostile source, which must not be able to begin a line.
answer() {
  local value=${2:-}
  printf '%s %s\n' "$1" "${value//$'\n'/?}"
}

warn() { answer warning "$1"; }

# fail CAUSE [FIX]
fail() {
  answer error "$1"
  answer fix "${2:-}"
  exit 1
}
