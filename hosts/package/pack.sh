#!/usr/bin/env bash
# Usage: pack.sh OUTPUT STRIP FILE...
set -euo pipefail
output=$1 strip=$2
shift 2

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
root=$stage/portafilter
doc=$root/share/doc/portafilter
mkdir -p "$root"/{bin,include,lib/cmake/portafilter,lib/pkgconfig} "$doc"
for file; do
  name=${file##*/}
  case /$file in
    # The manual's links hold, as its files keep their places.
    */docs/*) install -D -m 644 "$file" "$doc/docs/${file##*docs/}" && continue ;;
    */hosts/examples/*) install -D -m 644 "$file" "$doc/hosts/examples/$name" && continue ;;
  esac
  case $name in
    portafilter) "$strip" -o "$root/bin/$name" "$file" ;;
    *.so.*) "$strip" -o "$root/lib/$name" "$file" && ln -s "$name" "$root/lib/${name%.*}" ;;
    *.so) "$strip" -o "$root/lib/$name" "$file" ;;
    *.h) cp "$file" "$root/include/" ;;
    *.cmake) cp "$file" "$root/lib/cmake/portafilter/" ;;
    *.pc) cp "$file" "$root/lib/pkgconfig/" ;;
    *.BUILD) cp "$file" "$root/BUILD.bazel" && touch "$root/REPO.bazel" ;;
    *) cp "$file" "$doc/" ;;
  esac
done
version=$(sed -n 's/^#define PF_VERSION "\(.*\)"$/\1/p' "$root/include/portafilter.h")
sed -i "s/@VERSION@/$version/" "$root"/lib/cmake/portafilter/* "$root"/lib/pkgconfig/*
tar -C "$stage" --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner --mode=a+rX,u+w,go-w \
  -c portafilter | gzip -n >"$output"
