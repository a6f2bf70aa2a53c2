# shellcheck shell=bash disable=SC2016
# The rows of docs/deployment.md: the pod under runc, and AppArmor on the host.
# shellcheck source=tests/hosts/guest/expect.sh
source expect.sh
runc --version | head -1
apparmor_parser --version | head -1

profiles=/usr/local/share/entomb/apparmor
expect 'the profiles parse' '' "$(apparmor_parser --skip-kernel-load --skip-cache "$profiles"/* 2>&1)"
apparmor_parser --quiet --skip-cache "$profiles/entomb-container"
# As a runtime's default profile.
sed 's/entomb-container/no-mounts/; s/^  mount,/  deny mount,/' "$profiles/entomb-container" | apparmor_parser --quiet

mkdir -p /run/{image,layers/{upper,work},bundle} /run/layers/upper/{run,var/lib}/entomb
mkdir -p /run/volumes && mkdir -m 777 /run/volumes/{socket,state}
mount -t overlay -o lowerdir=/,upperdir=/run/layers/upper,workdir=/run/layers/work overlay /run/image

# contain CONFIG [ARGV...]: runs the pod's own command, or this one.
driver=--systemd-cgroup
contain() {
  jq --args '.process.args = (if $ARGS.positional == [] then .process.args else $ARGS.positional end)' -- "${@:2}" \
    <"/opt/configs/$1.json" >/run/bundle/config.json
  runc ${driver:+"$driver"} run --bundle /run/bundle entomb </dev/null
}
inside() { runc --systemd-cgroup exec entomb "$@" </dev/null; }
client() { inside entomb "$1" --socket /run/entomb/entomb.sock "${@:2}"; }

exec 3< <(contain full 2>&1; echo "exit $?")
read -r first <&3
expect 'the pod starts' '{*' "$first"
expect 'it is confined' '*CapEff:?0000000000000000*NoNewPrivs:?1*Seccomp:?2*entomb-container (enforce)*Read-only*' \
  "$(inside sh -c 'cat /proc/1/status /proc/1/attr/current; touch /tmp/x 2>&1')"
expect 'its readiness probe passes' '*exit 0' "$(client stats; echo "exit $?")"
expect 'it runs a job' 'hi' "$(client run -- echo hi)"
expect 'it enforces memory' 'memory_limit' \
  "$(client run --json --memory 32MiB -- sh -c 'x=x; for i in $(seq 27); do x=$x$x; done' | jq -r .verdict)"
expect 'it quarantines a file' 'out' "$(client run --json --collect out -- touch out | jq -r '.artifacts[].path')"
client run --cache kept:kept -- sh -c 'echo stored >kept/word'
expect 'it stores a cache, and runs root' 'stored root' "$(client run --user root --cache kept:kept -- sh -c 'cat kept/word; id -un' | xargs)"
# The doctor has no folder here in which to try a store.
expect 'doctor, beside the server, finds all but git, ids, skopeo and Python' 'true git users store pull warm' "$(inside entomb doctor --json | not_ok)"
runc --systemd-cgroup kill entomb TERM
expect 'SIGTERM ends it' '*exit 0' "$(cat <&3)"
expect 'hostUsers: false is only for Kubernetes' 'true git users store pull warm' "$(contain host_users entomb doctor --json | not_ok)"

# without CONFIG REFUSAL DIAGNOSIS
without() {
  local name=$1
  [[ $driver ]] || name=cgroupfs_driver
  expect "$name: a job is refused" "entomb: $2" "$(contain "$1" entomb run -- echo ran 2>&1)"
  expect "$name: doctor says why" "$3" "$(contain "$1" entomb doctor --json | missing)"
}
without no_io_uring '*cannot set up io_uring*' '\[io_uring\] *seccomp.json*'
without no_sandbox_calls '*namespaces: Operation not permitted*' '\[system_calls user_namespace\] *clone3*unshare*seccomp.json*'
without masked_proc '*cannot mount /proc*' '\[proc\] *procMount: Unmasked*'
without no_mounts_in_apparmor '*file system: Permission denied*' '\[mount_namespace\] *no-mounts*entomb-container*'
without read_only_cgroup '*memory and pids*Read-only file system*' '\[memory pids\] *cgroup_writable*'
expect 'read_only_cgroup: a waiver runs a job' 'ran' "$(contain read_only_cgroup entomb run --waive memory,pids -- echo ran 2>&1)"
driver='' without full '*memory and pids*Permission denied*' '\[memory pids\] *systemd cgroup driver*'
expect 'no_volumes: the server does not start' 'entomb: *Read-only file system*' "$(contain no_volumes 2>&1)"
expect 'no_volumes: run needs none' 'ran' "$(contain no_volumes entomb run -- echo ran 2>&1)"
without unrelaxed '*io_uring*' '\[io_uring system_calls user_namespace proc memory pids\] *'
expect 'the containers leave nothing' '' "$(until_silent leftovers)"

# Only Ubuntu's kernel has the restriction. Like it, this profile allows a user namespace but no capability there; it
# only complains of the rest, so that it does not show as a container's. The sysctl is a file mounted in its place.
useradd ordinary
as_on_ubuntu() {
  unshare --mount sh -c 'mount -t tmpfs tmpfs /proc/sys/kernel &&
    echo 1 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns && exec "$@"' sh "$@"
}
as_ordinary=(setpriv --reuid ordinary --regid ordinary --clear-groups)
echo 'profile entomb /usr/local/bin/entomb flags=(complain,attach_disconnected) { file, deny capability, }' |
  apparmor_parser --quiet --replace
job=(entomb run --waive 'memory,pids' -- echo ran)
expect 'restricted: a job is refused' 'entomb: *AppArmor*' "$("${as_ordinary[@]}" "${job[@]}" 2>&1)"
fix=$(as_on_ubuntu "${as_ordinary[@]}" entomb doctor --json | jq -r '.checks[] | select(.name == "user_namespace").fix')
expect 'restricted: doctor gives a profile' 'as root: echo *"/usr/local/bin/entomb"*userns,*' "$fix"
expect 'restricted: that command loads it' 'ran' "$(sh -c "${fix#as root: }" 2>/dev/null && "${as_ordinary[@]}" "${job[@]}" 2>&1)"
expect 'a job runs under the shipped profile' 'entomb (unconfined)' "$(apparmor_parser --quiet --replace "$profiles/entomb" &&
  "${as_ordinary[@]}" entomb run --waive memory,pids -- cat /proc/self/attr/current 2>&1)"
((failures == 0)) || journalctl --no-pager --dmesg --grep DENIED | tail -20
finish
