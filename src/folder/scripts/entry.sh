#!/bin/sh
# Written by accel-repo. The top of the folder is looked for above this script's name first, and through
# links only then, so that the relative paths of a sandbox stay relative.
accel_program='PROGRAM' accel_root=$0
until [ -e "$accel_root/lib/accel/settings.sh" ] || [ "$accel_root" = "${accel_root%/*}" ]; do
  accel_root=${accel_root%/*}
done
if [ ! -e "$accel_root/lib/accel/settings.sh" ]; then
  accel_root=$(readlink -f -- "$0")
  accel_root=${accel_root%/"$accel_program"}
fi
# shellcheck source=/dev/null
. "$accel_root/lib/accel/settings.sh"
# shellcheck source=/dev/null
. "$accel_root/lib/accel/SCRIPT.sh"
