# shellcheck shell=bash disable=SC2016
# Entomb from an ordinary login, and as the shipped unit.
# shellcheck source=tests/hosts/guest/expect.sh
source expect.sh

hog='x=x; for i in $(seq 27); do x=$x$x; done'
# systemd expands variables in a command, but for those whose $ is doubled.
log_in() { systemd-run --quiet --wait --pipe --collect -p PAMName=login -p User=ordinary "${@//\$/\$\$}"; }

useradd --create-home ordinary
expect 'a login is in a session that is not delegated' '*/session-*.scope root' \
  "$(log_in sh -c 'group=$(cut -d: -f3 /proc/self/cgroup); echo "$group" "$(stat -c %U "/sys/fs/cgroup$group")"')"
expect 'a job runs with no set-up' 'hi' "$(log_in entomb run -- echo hi)"
expect 'a hog fits in the default memory' 'exited 0' \
  "$(log_in entomb run --json -- sh -c "$hog" | jq -r '"\(.verdict) \(.exit_code)"')"
expect 'and not in 32MiB' 'memory_limit' "$(log_in entomb run --json --memory 32MiB -- sh -c "$hog" | jq -r .verdict)"
expect 'doctor finds all but git, skopeo and Python' 'true git pull warm' "$(log_in entomb doctor --json | not_ok)"
expect 'root gets a scope too' 'memory_limit' "$(entomb run --json --memory 32MiB -- sh -c "$hog" | jq -r .verdict)"
# Without Delegate=, systemd would stop a unit in which the OOM killer has acted.
printf '{"argv": ["sh", "-c", "%s"]}\n{"argv": ["sleep", "3"]}\n' "$hog" >/run/hog.jsonl
in_unit() { systemd-run --quiet --wait --pipe --collect "$@" entomb batch -j 1 --memory 32MiB /run/hog.jsonl; }
expect 'a unit that is not delegated outlives a hog' 'memory_limit exited' "$(in_unit | jq -r .verdict | xargs)"
expect 'and so does one that is' 'memory_limit exited' "$(in_unit -p Delegate=yes | jq -r .verdict | xargs)"
expect 'they leave nothing' '' "$(until_silent leftovers)"

useradd --create-home absent
as_absent() { setpriv --reuid absent --regid absent --clear-groups "$@"; }
report=$(as_absent entomb doctor --json)
expect 'without a login, doctor names the fix' '\[memory pids\] *loginctl enable-linger '"$(id -u absent)"'*' "$(missing <<<"$report")"
loginctl enable-linger "$(id -u absent)" && systemctl start "user@$(id -u absent).service"
expect 'and that fix works' 'hi' "$(XDG_RUNTIME_DIR=/run/user/$(id -u absent) as_absent entomb run -- echo hi 2>&1)"

useradd --system entomb
mkdir /etc/entomb
mkdir /srv/gate && mkfifo -m 644 /srv/gate/fifo
grant() {
  printf '[verbs.hog]\nargv = ["sh", "-c", "%s"]\nlimits.memory = "32MiB"\n[verbs.greet]\nargv = ["echo", "%s"]\n' "$hog" "$1"
  printf '[verbs.drain]\nargv = ["sh", "-c", "echo begun; cat /srv/gate/fifo"]\nmounts = ["/srv/gate"]\n'
  printf '[principals.ordinary]\nuid = %s\nverbs = ["*"]\n' "$(id -u ordinary)"
} >/etc/entomb/policy.toml
client() { setpriv --reuid ordinary --regid ordinary --clear-groups entomb "$1" --socket /run/entomb/entomb.sock "${@:2}"; }
unit_state() { systemctl show --value -p "$1" entomb; }

grant hello
cp /usr/local/share/entomb/entomb.service /etc/systemd/system
expect 'systemd finds no fault in the unit' '' "$(systemd-analyze verify /etc/systemd/system/entomb.service 2>&1)"
systemctl daemon-reload
systemctl start entomb
expect 'the unit starts' 'active' "$(unit_state ActiveState)"
server=$(unit_state MainPID)
expect 'it serves at once' 'hello' "$(client run --verb greet)"
expect 'it enforces memory' 'memory_limit' "$(client run --json --verb hog | jq -r .verdict)"
grant again
expect 'it reloads' 'again' "$(systemctl reload entomb && client run --verb greet)"
expect 'in the same process' "$server" "$(unit_state MainPID)"

exec 3< <(client run --verb drain)
read -r first <&3
systemctl stop --no-block entomb
grep -q '"draining"' <(timeout 60 journalctl --follow --lines=all --unit entomb 2>&1)
timeout 60 tee /srv/gate/fifo <<<ended >/dev/null
systemctl stop entomb
expect 'a stop lets a running job end' 'begun ended' "$first $(cat <&3)"
expect 'it stops cleanly' 'inactive success' "$(unit_state ActiveState) $(unit_state Result)"
expect 'and leaves nothing' '' "$(until_silent leftovers; find /run -maxdepth 1 -name entomb)"
((failures == 0)) || journalctl --no-pager -u entomb
finish
