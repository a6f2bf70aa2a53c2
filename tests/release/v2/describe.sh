#!/bin/sh
# Prints all that a job can see of the files beneath the given folders.
export LC_ALL=C
find "$@" -mindepth 1 \( -type l -printf '%p -> %l\n' -o -printf '%p %M %T@\n' \) | sort
find "$@" -type f -exec sha256sum {} + | sort -k2
find "$@" -type f | sort | while read -r file; do
  find "$@" -samefile "$file" ! -path "$file" -printf "$file is also %p\n"
done
