# shellcheck shell=bash
# What the checks in a Debian guest share.

failures=0

# expect WHAT PATTERN TEXT: the whole text must match the glob.
expect() {
  # shellcheck disable=SC2053
  if [[ $3 == $2 ]]; then
    echo "ok      $1"
  else
    printf 'FAILED  %s\n  wanted: %s\n  got:    %s\n' "$1" "$2" "$3"
    failures=$((failures + 1))
  fi
}

# The names of the controls that `entomb doctor --json` finds missing, and then their causes and fixes.
missing() {
  jq -r '[.checks[] | select(.status == "missing" and .required)] | "[\(map(.name) | join(" "))] \(map(.cause, .fix) | join("; "))"'
}

# Whether `entomb doctor --json` is content, and the names of the checks that are not. Their causes go to the log.
not_ok() {
  jq -r '[.checks[] | select(.status != "ok")] as $bad |
    ($bad[] | "\(.name): \(.cause)" | debug | empty), "\(.ok) \($bad | map(.name) | join(" "))"'
}

# For what systemd does in its own time. Prints the command's output once it has none, or after a minute.
until_silent() {
  local output end=$((SECONDS + 60))
  while output=$("$@") && [[ $output ]] && ((SECONDS < end)); do sleep 0.1; done
  echo "$output"
}

leftovers() {
  find /sys/fs/cgroup -name 'entomb*' 2>/dev/null
  grep -sH '^entomb' /proc/[0-9]*/comm
  true
}

finish() {
  ((failures > 0)) || echo "$(<lane): the tests passed"
}

# shellcheck source=/dev/null
echo "$(<lane): $(source /etc/os-release && echo "$PRETTY_NAME"), Linux $(uname -r), $(systemctl --version | head -1)"
