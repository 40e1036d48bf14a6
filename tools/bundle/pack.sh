#!/usr/bin/env bash
# Usage: pack.sh OUTPUT LIMIT_MIB STRIP SCRIPT BINARY...
set -euo pipefail
output=$1 limit_mib=$2 strip=$3 script=$4
shift 4

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir "$stage/portafilter"
cp "$script" "$stage/portafilter/"
for binary; do
  "$strip" -o "$stage/portafilter/${binary##*/}" "$binary"
done
tar -C "$stage" --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner --mode=755 \
  -c portafilter | gzip -n >"$output"

bytes=$(stat -c %s "$output")
if ((bytes > limit_mib << 20)); then
  echo "the bundle has $bytes bytes; the limit is $limit_mib MiB" >&2
  exit 1
fi
