# shellcheck shell=sh disable=SC2154
# `run PROGRAM ARGUMENTS…` starts a program, on the lock's glibc and libstdc++ if the host's are too old for it.
[ $# -gt 0 ] || { echo "usage: $0 PROGRAM [ARGUMENT]..." >&2 && exit 2; }
accel_file=$(command -v -- "$1") || { echo "$0: there is no program $1" >&2 && exit 127; }
shift
accel_glibc=$accel_root/lib/accel/glibc
# As for ldd, the host's loader names each version that it misses, and runs nothing.
if [ -n "$accel_loader" ] && "$accel_glibc/$accel_loader" --verify "$accel_file" 2>/dev/null; then
  case $(LC_ALL=C LD_TRACE_LOADED_OBJECTS=1 "$accel_file" 2>&1) in
  *"not found"*) exec "$accel_glibc/$accel_loader" --library-path "$accel_glibc${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" "$accel_file" "$@" ;;
  esac
fi
exec "$accel_file" "$@"
