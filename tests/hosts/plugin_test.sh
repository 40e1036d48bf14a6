#!/usr/bin/env bash
# Usage: plugin_test.sh LIBRARY HEADER C_HOST CPP_HOST
# Checks what the library exports and needs, and runs the example hosts.
set -euo pipefail
library=$1 header=$2 c_host=$3 cpp_host=$4

# expect WHAT EXPECTED ACTUAL
expect() {
  diff <(echo "$2") <(echo "$3") || { echo "wrong $1" && exit 1; }
}

declared=$(grep -v '^ *//' "$header" | grep -oE '\bpf_[a-z_]+\(' |
  sed -E 's/\($/@@PORTAFILTER_1/; /^pf_(profile_.*|net_create_training|session_(run_into|save.*))@/s/$/.1/' | sort)
exported=$(nm -D --defined-only --extern-only "$library" | awk '$2 != "A" { print $3 }' | sort)
expect exports "$declared" "$exported"

needed=$(readelf -d "$library" | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p')
allowed='c|m|dl|rt|pthread|gcc_s|stdc\+\+'
# Only the sanitizers' configurations set these.
[[ -z ${ASAN_OPTIONS:-} ]] || allowed+='|asan|ubsan'
[[ -z ${TSAN_OPTIONS:-} ]] || allowed+='|tsan'
expect "needed libraries" "" "$(grep -vE "^(lib($allowed)\.|ld-)" <<<"$needed")"

expect "output of the C host" "4 7 0 8" "$("$c_host" "$library" 2>&1)"
expect "output of the C++ host" "4 6 0 6" "$("$cpp_host" 2>&1)"
