#!/usr/bin/env bash
# Fills the current folder with what entries.toml names, and writes the server's policy.
# The argument is the program of the verb that starts Python.
set -euo pipefail

mkdir folder cold scratch
printf kept >folder/kept
touch folder/junk.tmp
printf token >token
printf me:secret >login
htpasswd -Bbc -C 4 passwords me secret 2>/dev/null
truncate -s 1M www/megabyte

cat >registry.yml <<END
version: 0.1
log: {level: error, accesslog: {disabled: true}}
storage: {filesystem: {rootdirectory: $PWD/registry}}
http: {addr: ":5000", tls: {certificate: certificate.pem, key: key.pem}}
auth: {htpasswd: {realm: r, path: passwords}}
END

printf '[user]\nname = t\nemail = t@t\n[init]\ndefaultBranch = main\n[safe]\ndirectory = *\n' >.gitconfig
commit() {
  echo "$2" >"$1"
  git add .
  git commit -qm "$2"
}
git init -q www/inner
(cd www/inner && commit file inner)
git init -q www/app
(
  cd www/app
  git -c protocol.file.allow=always submodule -q add ../inner
  commit tracked tracked
  commit age old
  git branch old
  git switch -qc side
  commit age side
  git switch -q main
  commit age new
)

# The caller may do everything, so that no combination is refused for want of a grant.
verb='params = { script = {}, colour = { default = "none" } }
accepts = ["env", "inputs", "stdin", "cwd", "collect", "diff", "network", "limits", "explain", "discard", "warm", "save",
           "stdout_artifact", "partner", "transcript", "terminal"]'
grants=$(
  cat <<END
argv = true
root = true
partner = true
verbs = ["shell", "python"]
repos = ["$PWD", "http://example.org", "http://private.example.org"]
inputs = ["$PWD"]
mounts = ["$PWD", "/usr"]
scratch = ["$PWD"]
network = ["*.example.org:80", "10.9.8.7:80", "10.9.8.7:5000"]
groups = ["*"]
volumes = ["*"]
images = ["*", "docker://*.example.org:5000/team"]
save = ["*"]
caches = ["*"]
warm = ["*"]
waive = ["memory"]
max_open = 64
max = { grace = "1m", disk = "16MiB" }
END
)
cat >policy.toml <<END
[verbs.shell]
argv = ["bash", "-c", "{script}", "verb", "{colour}"]
$verb
[verbs.python]
argv = ["python3", "-c", "$1", "{script}", "verb", "{colour}"]
$verb
[principals.caller]
uid = $UID
acts_for = ["team"]
$grants
[principals.team]
$grants
END
