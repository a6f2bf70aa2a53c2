# shellcheck shell=bash disable=SC2153
# Entomb's use of git. It runs as a job: git.sh resolve|checkout|diff ARGUMENTS...
#
# The source is mounted read-only: $COMMON (objects and refs), $OWN (HEAD and the index), $TREE (its work tree, if any)
# and $ALTERNATES. Git never opens it as a repository, only through a view that has its objects and refs but none of
# its config and hooks. Or else the source is at $URL, on the server $ORIGIN, and stdin may hold a credential.
# The functions answer, warn and fail are those of ../helper/helper.sh.
set -euo pipefail
export GIT_CONFIG_NOSYSTEM=1 GIT_NO_REPLACE_OBJECTS=1

# view VIEW COMMON OWN. Sets $format, and $git_dir to the folder by which git is to open the view.
view() {
  local view=$1 common=$2 own=$3 storage='' key value
  format=sha1
  # Every job pays for each program that resolve runs, so git is asked only if there can be an answer.
  if [[ $(<"$common/config") == *[Ee]xtensions* ]]; then
    while read -r key value; do
      case $key=$value in
        extensions.objectformat=sha256) format=sha256 ;;
        extensions.refstorage=reftable) storage='refStorage = reftable' ;;
      esac
    done < <(git config --file "$common/config" --get-regexp '^extensions\.')
  fi
  mkdir -p "$view/objects/info"
  ln -s "$common"/{refs,packed-refs,reftable,shallow} "$view"
  printf '%s\n' "$common/objects" "$ALTERNATES" >"$view/objects/info/alternates"
  echo "$(<"$common/HEAD")" >"$view/HEAD"
  printf '[core]\nrepositoryFormatVersion = 1\n[extensions]\nobjectFormat = %s\n%s\n' "$format" "$storage" >"$view/config"
  git_dir=$view
  [[ -z $storage ]] || git --git-dir="$view" rev-parse 2>/dev/null ||
    fail "it keeps its refs in a reftable, which takes git 2.45 or newer under /usr; jobs see $(git --version)"
  [[ $own != "$common" ]] || return 0
  # A linked work tree has a HEAD and some refs of its own.
  git_dir=$view-own
  mkdir "$git_dir"
  ln -s "$own"/{refs,reftable} "$git_dir"
  echo "$(<"$own/HEAD")" >"$git_dir/HEAD"
  echo "$view" >"$git_dir/commondir"
}

# link_logs_and_marks FROM TO: the reflogs, and refs such as FETCH_HEAD and ORIG_HEAD.
link_logs_and_marks() {
  local file files=("$1/logs" "$1/worktrees")
  for file in "$1"/[[:upper:]]*; do [[ $file == */HEAD ]] || files+=("$file"); done
  ln -s "${files[@]}" "$2"
}

# @{upstream} and @{push} depend on these settings, which hold only names. The view takes no other.
take_tracking_settings() {
  local entry count=0 file
  for file in "$COMMON/config" "$OWN/config.worktree"; do
    while IFS= read -r -d '' entry; do
      [[ $entry == *$'\n'* ]] || entry+=$'\ntrue'
      export "GIT_CONFIG_KEY_$count=${entry%%$'\n'*}" "GIT_CONFIG_VALUE_$count=${entry#*$'\n'}"
      export GIT_CONFIG_COUNT=$((++count))
    done < <(git config --file "$file" --null --get-regexp \
      '^(branch\..*\.(remote|pushremote|merge)|remote\..*\.(fetch|push|mirror)|remote\.pushdefault|push\.default)$')
  done
}

# A partial clone has left some objects on its server. lacks_objects VIEW REV_LIST_ARGUMENT...
lacks_objects() { [[ -z ${URL:-} && $(git --git-dir="$1" rev-list --quiet --objects --missing=print "${@:2}") ]]; }

has_uncommitted_changes() {
  [[ -f $OWN/index ]] || return
  cp -p "$OWN/index" "$GIT_DIR"
  ln -s "$OWN"/sharedindex.* "$GIT_DIR"
  ln -s "$COMMON/info" /tmp/view
  local mode
  mode=$(git config --file "$COMMON/config" --type=bool core.fileMode || echo true)
  [[ $(git -C "$TREE" --work-tree=. -c core.checkStat=minimal -c core.trustCtime=false -c core.fileMode="$mode" \
    --no-optional-locks status --porcelain --ignore-submodules 2>/dev/null) ]]
}

# Git's helper reads the credential from an endless pipe, so it is in no file, argument or variable of any program.
use_server() {
  local credential
  export GIT_TERMINAL_PROMPT=0 GIT_ALLOW_PROTOCOL=http:https GIT_SSL_CAINFO=$SSL_CERT_FILE
  credential=$(cat)
  [[ $credential ]] || return 0
  exec 9< <(while echo "$credential"; do :; done)
  # shellcheck disable=SC2016
  export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=credential.$ORIGIN.helper \
    GIT_CONFIG_VALUE_0='!give() { [ "$1" != get ] || for _ in 1 2; do IFS= read -r line; printf "%s\n" "$line"; done <&9; }; give'
}

is_commit_id() { [[ $1 =~ ^[[:xdigit:]]{40}([[:xdigit:]]{24})?$ ]]; }

# further_ref REF: answers with a refspec that gives the checkout REF. $ids has the source's refs by their full names. A server
# or a bare repository has no origin, so there origin/NAME is its own branch.
further_ref() {
  local ref=$1 name id=''
  for name in "$ref" "refs/$ref" "refs/tags/$ref" "refs/heads/$ref" "refs/remotes/$ref"; do
    [[ $name != refs/* || -z ${ids[$name]:-} ]] || id=${ids[$name]}
    [[ -z $id ]] || break
  done
  [[ $id || $ref != origin/* ]] || id=${ids[refs/heads/${ref#origin/}]:-}
  if is_commit_id "$ref"; then id=${ref,,} name=refs/commits/${ref,,}; fi
  [[ $id ]] || fail "it has no branch or tag '$ref'" "of a further commit, give the whole id"
  answer further "$id:$name"
}

resolve_on_server() {
  local ref=$1 id name commit='' wanted='' branch='' head=''
  git ls-remote --symref -- "$URL" >/tmp/refs
  while IFS=$'\t' read -r id name; do
    case $id,$name in
      'ref: '*,HEAD) head=${id#ref: } ;;
      'ref: '*) ;;
      *) ids[$name]=$id ;;
    esac
    [[ $name != refs/tags/* ]] || answer tag "$id $name"
  done </tmp/refs
  # In the order of gitrevisions(7).
  for name in "$ref" "refs/$ref" "refs/tags/$ref" "refs/heads/$ref"; do
    # An annotated tag is listed twice. With protocol v0 a server gives out the tag, but not its commit.
    wanted=${ids[$name]:-}
    commit=${ids["$name^{}"]:-$wanted}
    [[ -z $commit ]] || break
  done
  [[ $name != HEAD ]] || name=$head
  [[ -z $commit || $name != refs/heads/* ]] || branch=$name
  if is_commit_id "$ref"; then commit=${ref,,} wanted=${ref,,} branch=; fi
  [[ $commit || $ref != HEAD ]] || fail "it is empty, or has no default branch" "name one with --ref"
  [[ $commit ]] || fail "it has no branch or tag '$ref'" "of a commit on a server, give the whole id"
  answer commit "$commit"
  answer wanted "$wanted"
  answer branch "$branch"
  [[ $URL == https:* || -z ${GIT_CONFIG_COUNT:-} ]] || warn "over http:// the credential travels in the clear"
}

# resolve REF FURTHER_REF...: answers with the commit, its branch if REF names one, the tags, and the further refs.
resolve() {
  local -A ids
  local ref id name
  if [[ ${URL:-} ]]; then resolve_on_server "$1"; else resolve_locally "$1"; fi
  shift
  if (($# > 0)) && [[ -z ${URL:-} ]]; then
    while read -r id name; do ids[$name]=$id; done < <(git for-each-ref --format='%(objectname) %(refname)')
  fi
  for ref; do further_ref "$ref"; done
}

resolve_locally() {
  local ref=$1 object=$1 commit branch=''
  view /tmp/view "$COMMON" "$OWN"
  export GIT_DIR=$git_dir
  if [[ $ref != HEAD ]] && ! is_commit_id "$ref"; then
    link_logs_and_marks "$COMMON" /tmp/view
    [[ $OWN == "$COMMON" ]] || link_logs_and_marks "$OWN" "$git_dir"
  fi
  [[ $ref != *@\{* ]] || take_tracking_settings
  # A search of the messages would take the suffix for a part of its pattern.
  [[ $ref != :/* ]] || object=$(git rev-parse --quiet --verify "$ref") || true
  commit=$(git rev-parse --quiet --verify --end-of-options "$object^{commit}") || true
  is_commit_id "$commit" || fail "it has no branch, tag or commit '$ref'"
  [[ $commit == "$ref" ]] || branch=$(git rev-parse --quiet --verify --symbolic-full-name --end-of-options "$ref") || true
  [[ $branch == refs/heads/* ]] || branch=
  answer commit "$commit"
  answer wanted "$commit"
  answer branch "$branch"
  git for-each-ref --format='tag %(objectname) %(refname)' refs/tags
  # Who names a commit by its id does not expect the work tree.
  [[ $TREE && ($branch || $commit != "$ref"*) ]] || return 0
  if [[ $commit == "$(git rev-parse --quiet --verify HEAD)" ]] && has_uncommitted_changes; then
    warn "the repository has uncommitted changes that the job does not see; --input . takes a work tree as it is"
  fi
}

# fetch_objects FOLDER SOURCE DEPTH REFSPEC...
fetch_objects() {
  git -C "$1" -c core.logAllRefUpdates=false -c fetch.unpackLimit=1 fetch --quiet --no-write-fetch-head --no-auto-gc \
    --no-recurse-submodules --update-shallow ${3:+--depth="$3"} "$2" "${@:4}"
}

# Takes only what the commit and the further refs reach, and their tags: no other branch, no stash, no remote.
# fetch FOLDER COMMON OWN TREE COMMIT WANTED BRANCH FURTHER_REFSPEC...
fetch() {
  local folder=$1 common=$2 own=$3 tree=$4 commit=$5 wanted=$6 branch=$7 source=/tmp/view$((++views))
  if [[ ${URL:-} ]]; then
    source=$URL format=sha256
    ((${#commit} == 64)) || format=sha1
  else
    view "$source" "$common" "$own"
  fi
  git init --quiet --template= --object-format="$format" --initial-branch=entomb-unborn "$folder"
  local git=(git -C "$folder" -c core.logAllRefUpdates=false -c checkout.workers=0)
  # The checkout is copied, which keeps only sizes and modification times.
  "${git[@]}" config core.checkStat minimal
  "${git[@]}" config core.trustCtime false
  local refspecs=("$wanted:${branch:-refs/entomb}" "${@:8}")
  if ! fetch_objects "$folder" "$source" "$depth" "${refspecs[@]}"; then
    lacks_objects "$source" "$commit" || exit 1
    ! lacks_objects "$source" --max-count=1 "$commit" ||
      fail "it is damaged, or a partial clone that lacks files of commit $commit" "check that out in it once, or give its URL"
    fetch_objects "$folder" "$source" 1 "${refspecs[@]}"
    warn "the repository is a partial clone that lacks older files, so the job gets no history"
  fi
  "${git[@]}" checkout --quiet --detach "$commit"
  if [[ $branch ]]; then "${git[@]}" symbolic-ref HEAD "$branch"; else "${git[@]}" update-ref -d refs/entomb; fi

  if "${git[@]}" grep --quiet 'filter=lfs' -- ':(glob)**/.gitattributes'; then
    warn "the repository uses Git LFS, and the job sees its pointer files; --input . takes a work tree as it is"
  fi
  [[ -f $folder/.gitmodules ]] || return 0
  if [[ $submodules && ${URL:-} ]]; then
    # The proxy lets through only those on the same server.
    "${git[@]}" config remote.origin.url "$URL"
    "${git[@]}" submodule --quiet update --init --recursive --checkout ${depth:+--depth="$depth"}
    "${git[@]}" config --remove-section remote.origin
  elif [[ $submodules ]]; then
    fetch_submodules "$folder" "$common" "$own" "$tree"
  else
    warn "the repository's submodules are empty folders; pass --submodules to check them out"
  fi
}

# Each comes from the source's own clone of it, never from its URL.
# fetch_submodules FOLDER COMMON OWN TREE
fetch_submodules() {
  local folder=$1 common=$2 own=$3 tree=$4 entry name path mode commit clone entries
  mapfile -d '' entries < <(git config --file "$folder/.gitmodules" --null --get-regexp '^submodule\..*\.path$')
  for entry in "${entries[@]}"; do
    name=${entry%%.path$'\n'*} name=${name#submodule.} path=${entry#*$'\n'}
    read -r mode _ commit _ < <(git -C "$folder" --literal-pathspecs ls-tree HEAD -- "$path") || continue
    [[ $mode == 160000 ]] || continue
    for clone in "$own/modules/$name" "$common/modules/$name" ${tree:+"$tree/$path/.git"} ''; do
      [[ ! -d $clone/objects ]] || break
    done
    [[ $clone ]] || fail "it has no clone of its submodule '$path'" "run: git submodule update --init --recursive"
    git -C "$folder" config "submodule.$name.active" true
    fetch "$folder/$path" "$clone" "$clone" "${tree:+$tree/$path}" "$commit" "$commit" ''
  done
}

# checkout COMMIT WANTED BRANCH DEPTH SUBMODULES FURTHER_REFSPEC...: fills /workspace.
checkout() {
  views=0 depth=$4 submodules=$5
  fetch /workspace "${COMMON:-}" "${OWN:-}" "${TREE:-}" "$1" "$2" "$3" "${@:6}"
}

# Sets $gitlinks to the index's entries for other repositories, as "MODE ID STAGE<tab>PATH". Fails if there is none.
find_gitlinks() {
  mapfile -d '' gitlinks < <(git ls-files --stage -z | grep -z '^160000 ')
  ((${#gitlinks[@]} > 0))
}

# Puts the files of the base's submodules into the index, in place of the submodules.
flatten_submodules() {
  local entry path
  while find_gitlinks; do
    for entry in "${gitlinks[@]}"; do
      path=${entry#*$'\t'} entry=${entry#* }
      git update-index --force-remove -- "$path"
      [[ -d /base/$path/.git/objects ]] || continue
      echo "/base/$path/.git/objects" >>"$GIT_DIR/objects/info/alternates"
      git read-tree --prefix="$path/" "${entry%% *}"
    done
  done
}

# add_files PATHSPEC...: git passes over a folder with a .git in it, and lists it as NAME/, unless the index has a file
# there. So each gets a placeholder, which `git add` removes again. Each round finds those that are nested one deeper.
add_files() {
  local empty folder folders earlier=''
  empty=$(git hash-object -w --stdin </dev/null)
  while true; do
    mapfile -d '' folders < <(git ls-files --others --killed --exclude-standard -z -- . "$@" | grep -z '/$')
    [[ ${folders[*]} != "$earlier" ]] || break
    earlier=${folders[*]}
    for folder in "${folders[@]}"; do printf '100644 %s\t%sentomb-placeholder\0' "$empty" "$folder"; done |
      git update-index -z --index-info
  done
  git add --all --ignore-errors -- . "$@" || warn "the patch lacks some files that git could not read"
}

# diff COMMIT PATHSPEC...: writes the changes from /base to /changed. The job's own .git plays no part, and neither do
# its files' times.
diff() {
  local commit=$1 base left_out
  shift
  git init --quiet --bare --template= --object-format="$(git -C /base rev-parse --show-object-format)" /tmp/diff
  echo /base/.git/objects >/tmp/diff/objects/info/alternates
  export GIT_DIR=/tmp/diff GIT_WORK_TREE=/changed
  cd /changed
  git read-tree "$commit"
  flatten_submodules
  base=$(git write-tree)
  for left_out in "${@#:(exclude,literal)}"; do
    [[ -z $(git --literal-pathspecs ls-files -- "$left_out") ]] ||
      warn "the patch leaves out the commit's files in $left_out, since a mount or a cache is there"
  done
  add_files "$@"
  git diff-index --cached --patch --binary --find-renames "$base" >/workspace/changes.patch
}

[[ -z ${URL:-} ]] || use_server
"$@"
