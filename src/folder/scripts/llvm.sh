# shellcheck shell=sh disable=SC2154
# Starts one of LLVM's programs through the lock's own loader. Each acts on the name that it is started
# under, and clang finds its headers and helpers beside that name.
accel_name=$accel_root/${accel_program%/*}/${0##*/}
[ -e "$accel_name" ] || accel_name=$accel_root/$accel_program
exec "$accel_root/lib/accel/glibc/$accel_loader" --library-path "$accel_root/lib/accel/glibc" --argv0 "$accel_name" \
  "$accel_root/${accel_program%/*}/.${accel_program##*/}-wrapped" "$@"
