#!/bin/sh
# pack.sh NAME.cc OUTPUT.cc COMPILER [FLAG...]
#
# Builds NAME.cc as a shared library, and writes a source file that defines its bytes as
# headroom::preload::NAME. So the library travels inside the program, whatever built that.
#
# It is linked with nothing, not even the C library. Its undefined symbols then carry no version,
# and are found in whichever glibc the process has, however old.
set -eu
source=$1 output=$2 library=${2%.cc}.so
file=${source##*/}
shift 2

# These follow the caller's flags, to undo any that would need a runtime.
set -- "$@" -O2 -fPIC -fno-sanitize=all -fno-lto -fno-profile-arcs
"$@" -std=c++20 -I"${source%"$file"}.." -fvisibility=hidden -fno-builtin -fno-exceptions \
  -fno-rtti -fno-threadsafe-statics -fno-stack-protector -U_FORTIFY_SOURCE -U_GLIBCXX_ASSERTIONS \
  -U_FILE_OFFSET_BITS -U_TIME_BITS -c "$source" -o "$library.o"
"$@" -w -shared -nostdlib -s -Wl,--hash-style=both "$library.o" -o "$library"

# The bytes are spelled out, since a compiler cache would not see a file behind .incbin change.
# PATH need hold no more than the compiler's tools, and od is part of every base system.
bytes=$(PATH=$PATH:/usr/bin:/bin od -An -v -tx1 "$library")
# shellcheck disable=SC2086 # One word for each byte.
set -- $bytes
{
  echo '#include <string_view>'
  printf 'namespace headroom::preload { extern const std::string_view %s{"' "${file%.cc}"
  printf '\\x%s' "$@"
  echo "\", $#}; }"
} >"$output"
