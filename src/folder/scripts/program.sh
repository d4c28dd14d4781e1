# shellcheck shell=sh disable=SC2154
# Starts one of the SDK's own programs.
set -- "$accel_root/${accel_program%/*}/.${accel_program##*/}-wrapped" "$@"
# shellcheck source=/dev/null
. "$accel_root/lib/accel/run.sh"
