#!/usr/bin/env bash
# Makes the context that every Dockerfile in cases/ is built in. Usage: context.sh FOLDER
set -euo pipefail
umask 022
mkdir "$1" && cd "$1"
mkdir -p app/src/deep app/empty app/logs docs/private rootfs/bin rootfs/etc 'with space' packed/inner
for file in a.txt b.txt c.md .hidden app/{main.py,notes.tmp,src/{lib.py,lib.tmp,deep/x.py},logs/{1,keep}.log} \
  docs/{guide.md,private/{key,public.md}} rootfs/{bin/tool,etc/motd} 'with space/a b' packed/{top,inner/file}; do
  echo "this is $file" >"$file"
done
chmod 755 app/main.py rootfs/bin/tool
chmod 600 b.txt
chmod 750 app/src
ln app/main.py app/again.py
ln -s main.py app/start
ln -s /nowhere app/dangling
ln -s a.txt link-to-file
ln -s app/src link-to-folder
ln packed/top packed/hard
ln -s ../top packed/inner/soft
tar --owner 12 --group 34 --numeric-owner -C packed -cf packed.tar hard inner top
for program in gzip bzip2 xz; do "$program" --keep packed.tar; done
ln -s .. packed/up
tar --owner 12 --group 34 --numeric-owner -C packed -cf climbing.tar --transform s,^top,up/new/top, up top
gzip --no-name <a.txt >text.gz
rm -r packed
printf '%s\n' '# a comment' '**/*.tmp' /app/logs '!app/logs/keep.log' docs/private '!docs/private/public.md' 'packed.ta[x]' \
  '*.md' >.dockerignore
