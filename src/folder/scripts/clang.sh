# shellcheck shell=sh disable=SC2154
# Starts clang with this folder as its only ROCm.
export ROCM_PATH="$accel_root" HIP_PATH="$accel_root" HIP_DEVICE_LIB_PATH="$accel_root/amdgcn/bitcode"

# The driver starts its own front end through this script too, perhaps with a file of arguments.
accel_first=${1-}
case $accel_first in @*) [ ! -f "${1#@}" ] || read -r accel_first <"${1#@}" ;; esac
case $accel_first in
-cc1* | \"-cc1*) ;;
*)
  accel_is_hip='' accel_links=1 accel_default_gpus=$accel_gpus accel_last=''
  for accel_word; do
    case $accel_last$accel_word in *.hip | -xhip | --hip-link) accel_is_hip=1 ;; esac
    case $accel_word in
    --offload-arch* | --offload=* | --cuda-gpu-arch*) accel_default_gpus='' ;;
    -c | -E | -M | -MM | -S | -fsyntax-only | --cuda-device-only | --offload-device-only) accel_links='' ;;
    esac
    accel_last=''
    [ "$accel_word" != -x ] || accel_last=-x
  done
  # CMake gives every language's linker the flags of Bazel's gcc. Clang refuses this one, which only picks an exit status.
  case " $* " in *" -pass-exit-codes "*)
    for accel_word; do
      shift
      [ "$accel_word" = -pass-exit-codes ] || set -- "$@" "$accel_word"
    done
    ;;
  esac
  if [ -n "$accel_is_hip" ]; then
    # Clang would search HIP's headers last, behind the host's.
    set -- "$@" --start-no-unused-arguments -isystem "$accel_root/include"
    # A program finds its libraries here, and links even if they need a newer glibc than the host's.
    [ -z "$accel_links" ] || set -- "$@" -L "$accel_root/lib" -Xlinker --allow-shlib-undefined \
      -Xlinker -rpath -Xlinker "$(CDPATH='' cd -- "$accel_root/lib" && pwd)"
    for accel_gpu in $accel_default_gpus; do set -- "$@" "--offload-arch=$accel_gpu"; done
    set -- "$@" --end-no-unused-arguments
  fi
  if [ -n "$accel_loader" ]; then
    # Clang would otherwise take the loader's path for its own.
    set -- -no-canonical-prefixes "$@"
  else
    case $0 in
    *++) set -- --driver-mode=g++ "$@" ;;
    *-cpp) set -- --driver-mode=cpp "$@" ;;
    *-cl) set -- --driver-mode=cl "$@" ;;
    esac
  fi
  ;;
esac

[ -n "$accel_loader" ] || exec "$accel_root/${accel_program%/*}/.${accel_program##*/}-wrapped" "$@"
# shellcheck source=/dev/null
. "$accel_root/lib/accel/llvm.sh"
