# shellcheck shell=bash disable=SC2153
# Entomb's work on images and caches. It runs as a job: image.sh fetch|store.
# The functions answer, warn and fail are those of ../helper/helper.sh.
set -euo pipefail
export LC_ALL=C

# Unpacks $SOURCE into /workspace/root, unless its digest is among the $KNOWN ones. A registry's image is $REPOSITORY
# with a tag, and stdin has its credentials. This job can write only to its own capped workspace.
fetch() {
  hash skopeo umoci 2>/dev/null || fail "it takes skopeo and umoci under /usr" "install both"
  cat >/tmp/auth.json
  local access=(--authfile /tmp/auth.json "--tls-verify=$VERIFY") digest platform config folder
  if [[ $SOURCE == docker-archive:* ]] && gzip --test /source 2>/dev/null; then
    zcat /source >/tmp/archive
    SOURCE=${SOURCE/\/source//tmp/archive}
  fi
  skopeo inspect "${access[@]}" --raw "$SOURCE" >/tmp/manifest
  digest=sha256:$(sha256sum </tmp/manifest | cut -c-64)
  [[ $SOURCE != docker://*@* || ${SOURCE##*@} == "$digest" ]] || fail "the registry has sent another image, $digest"
  answer digest "$digest"
  [[ $KNOWN != *$digest* ]] || return 0
  [[ -z $REPOSITORY ]] || SOURCE=$REPOSITORY@$digest # The tag may move meanwhile.

  platform=$(skopeo inspect "${access[@]}" --no-tags --format '{{.Os}}/{{.Architecture}}' "$SOURCE")
  [[ $platform == "$PLATFORM" ]] || fail "it is an image for $platform, and this host is $PLATFORM"
  # umoci reads only gzip. A layer that has it already is left as it is.
  skopeo --insecure-policy copy "${access[@]/--/--src-}" --retry-times 2 \
    --dest-compress-format gzip --dest-compress-level 1 "$SOURCE" oci:/tmp/layout:image >&2
  config=$(skopeo inspect --config oci:/tmp/layout:image | base64 -w0)
  folder=$(skopeo inspect --config --format '{{.Config.WorkingDir}}' oci:/tmp/layout:image)
  answer config "$config"
  echo "Unpacking" >&2
  umoci --log error raw unpack --rootless --image /tmp/layout:image /workspace/root
  # A builder may only have named it.
  mkdir -p "/workspace/root/$folder" || true
  rm -rf /tmp/layout /tmp/archive
}

# list FOLDER: the type and the path of all that it holds.
list() { find "$1" -mindepth 1 -printf '%y%P\0' | sort -z; }

# Filters such a list: it drops what Entomb itself has put into a cache.
not_given() { comm -z -23 - /tmp/given; }

paths() { cut -z -c2- | sort -z; }

# What $BASE has and $MERGED lacks. An input that only covers something has not deleted it.
deletions() {
  list "$BASE" >/tmp/before
  list "$MERGED" >/tmp/after
  comm -z -12 /tmp/after /tmp/given | paths >/tmp/covered
  comm -z -23 /tmp/before /tmp/after | paths | comm -z -23 - /tmp/covered
}

# Turns each tINODE/SIZE/STATE/PATH into two entries of KEY/PATH. A moved file has kept its inode, or else, if mv had
# to copy its folder, its size and its name.
keys() { sed -zE 's|^t([^/]*)/([^/]*)/[^/]*/((.*/)?(.*))|\1/\3\x00\2 \5/\3|' | sort -z -t/ -k1,1; }

# The given files that are not as they were given, though not simply gone.
rewritten_or_moved() {
  (cd "$CHANGES" && find . -type f,l -exec stat --printf 't%i:%.9W/%s/%h:%.9Y/%n\0' {} +) |
    sed -z 's|/\./|/|' | sort -z >/tmp/stamps
  not_given </tmp/stamps >/tmp/own
  sed -zn '/^t/p' /tmp/given | comm -z -23 - /tmp/stamps >/tmp/missing
  comm -z -12 <(cut -z -d/ -f4- /tmp/missing | sort -z) <(cut -z -d/ -f4- /tmp/own | sort -z)
  join -z -t/ <(keys </tmp/missing) <(keys </tmp/own | cut -z -d/ -f1 | uniq -z) | cut -z -d/ -f2-
  # A mount point cannot be removed.
  sed -zn 's/^m//p' /tmp/given | while IFS= read -r -d '' path; do [[ -e $MERGED/$path ]] || printf '%s\0' "$path"; done
}

# copy FROM TO: files, folders and links, without other mounts. tar replaces a file and never writes into one, so what
# TO shares with another tree stays as it is. The archive also goes to stdout.
copy() {
  cd "$1"
  {
    find . -xdev ! -type l ! -readable -prune -fprint /tmp/unreadable -o -type f,d,l -printf '%y%P\0' | sort -z |
      not_given | paths | sed -z 's|^|./|' |
      tar --create --null --no-recursion --files-from=- --sparse --format=posix \
        --pax-option=exthdr.name=%d/PaxHeaders/%f,delete=atime,delete=ctime |
      { head -c "$MOST" && if (($(head -c1 | wc -c))); then touch /tmp/too_large; fi; } |
      tee /dev/fd/3 |
      tar --extract --directory="$2" --preserve-permissions --no-same-owner --delay-directory-restore --warning=none
  } 3>&1
  chmod u+rwx "$2"
}

# Prints all that tells the new tree from any other.
fill() {
  echo "$IDENTITY"
  # A file can have only so many links.
  if [[ $BASE ]] && ! cp --archive --link "$BASE/." "$NEW" 2>/dev/null; then
    find "$NEW" -mindepth 1 -delete
    cp --archive "$BASE/." "$NEW"
  fi
  cat /tmp/deleted
  (cd "$NEW" && xargs -0r rm -rf -- </tmp/deleted)
  [[ -z $CHANGES ]] || copy "$CHANGES" "$NEW"
  [[ $WORKSPACE ]] || return 0
  [[ $ADD_TO_WORKSPACE && -d $NEW/workspace && ! -L $NEW/workspace ]] || rm -rf "$NEW/workspace"
  mkdir -p "$NEW/workspace"
  copy "$WORKSPACE" "$NEW/workspace"
}

# Fills $NEW with links to the files of $BASE, less what $MERGED lacks, with $CHANGES on top, and with $WORKSPACE as its
# workspace or, with $ADD_TO_WORKSPACE, on top of that. Any of those may be empty. Stdin lists what is not to be taken.
# Past $MOST bytes it says too_large.
store() {
  sort -zu >/tmp/given
  touch /tmp/touched /tmp/deleted
  [[ -z $MERGED ]] || list "$CHANGES" >/tmp/touched
  # Such a file may not be stored, and without it the job's other files would be a mixture of old and new.
  [[ ! -s /tmp/given ]] || rewritten_or_moved >/tmp/rewritten
  local input
  if [[ -s /tmp/rewritten ]] && IFS= read -r -d '' input </tmp/rewritten; then
    fail "the job has rewritten or moved its input $input there" "leave that out of the inputs"
  fi
  [[ -z $BASE || ! -s /tmp/touched ]] || deletions >/tmp/deleted
  not_given </tmp/touched >/tmp/changed
  if [[ $IF_CHANGED && ! -s /tmp/changed && ! -s /tmp/deleted ]]; then
    answer unchanged
    return
  fi
  trap '[[ ! -e /tmp/too_large ]] || answer too_large' EXIT
  fill | sha256sum >/tmp/digest
  sed 's/ .*//; s/^/digest sha256:/' /tmp/digest
  du --summarize --block-size=1 "$NEW" | sed 's/\t.*//; s/^/bytes /'
  [[ ! -s /tmp/unreadable ]] || warn "left out what the job's user cannot read, such as $(head -1 /tmp/unreadable)"
}

"$1"
