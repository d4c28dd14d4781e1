# shellcheck shell=sh disable=SC2154
# Gives clang the flags that AMD's hipcc would. That program passes its command through a shell, and so
# fails under a path with a space, and older ones need Perl.
accel_is_hip='' accel_links=1 accel_level='' accel_inlines=1 accel_is_value='' accel_has_language='' accel_language=none
accel_gpus_named=${HCC_AMDGPU_TARGET-} accel_flag_gpus=''

for accel_word; do
  shift
  if [ -n "$accel_is_value" ]; then
    [ "$accel_is_value$accel_word" != -xhip ] || accel_is_hip=1
    accel_is_value=''
    set -- "$@" "$accel_word"
    continue
  fi
  accel_wanted=$accel_language
  case $accel_word in
  --short-version) echo "$accel_hip_version" && exit ;;
  --version) echo "HIP version: $accel_hip_version" && accel_links='' ;;
  --genco) accel_word=--cuda-device-only accel_links='' ;;
  # Otherwise clang writes a bundle, with a list of dependencies for the host and for each GPU.
  -M) accel_links='' && set -- "$@" --cuda-host-only ;;
  -c | -E | -MM | -S | -fsyntax-only | --cuda-device-only | --offload-device-only | -print-* | --help) accel_links='' ;;
  --amdgpu-target=* | --offload-arch=*) accel_flag_gpus="$accel_flag_gpus,${accel_word#*=}" && continue ;;
  --amdhsa-code-object-version=*) accel_word=-mcode-object-version=${accel_word#*=} ;;
  --hipcc-func-supp) accel_inlines='' && continue ;;
  --hipcc-no-func-supp) accel_inlines=1 && continue ;;
  -use_fast_math) accel_word=-DHIP_FAST_MATH ;;
  -O*) accel_level=$accel_word ;;
  -x) accel_has_language=1 accel_is_value=-x ;;
  -xhip) accel_has_language=1 accel_is_hip=1 ;;
  -x?*) accel_has_language=1 ;;
  -o | -include | -imacros | -MF | -MT | -MQ | -D | -I | -L | -isystem | -iquote | -mllvm | -X*[a-z]) accel_is_value=$accel_word ;;
  -* | @*) ;;
  *.hip | *.cu | *.cuh) accel_wanted=hip ;;
  *.cc | *.cpp | *.cxx | *.C) [ "${HIP_COMPILE_CXX_AS_HIP-}" = 0 ] && accel_wanted=none || accel_wanted=hip ;;
  *.c) accel_wanted=c ;;
  *.o | *.a | *.lo | *.so | *.so.* | *.s | *.S | *.bc | *.ll) accel_wanted=none ;;
  esac
  if [ -z "$accel_has_language" ] && [ "$accel_wanted" != "$accel_language" ]; then
    accel_language=$accel_wanted
    [ "$accel_language" != hip ] || accel_is_hip=1
    set -- "$@" -x "$accel_language"
  fi
  set -- "$@" "$accel_word"
done
[ $# -gt 0 ] || { echo "hipcc: no arguments were given" >&2 && exit 1; }

set -f
set -- --end-no-unused-arguments "$@"
IFS=', '
for accel_gpu in ${accel_flag_gpus:-$accel_gpus_named}; do
  [ -z "$accel_gpu" ] || set -- "--offload-arch=$accel_gpu" "$@"
done
unset IFS
if [ -n "$accel_is_hip" ]; then
  [ -n "$accel_level" ] || set -- -O3 "$@"
  if [ -n "$accel_inlines" ] && [ "$accel_level" != -O0 ]; then
    set -- -mllvm -amdgpu-early-inline-all=true -mllvm -amdgpu-function-calls=false "$@"
  fi
fi
# shellcheck disable=SC2086
set -- --start-no-unused-arguments -isystem "$accel_root/include" "$@" ${HIPCC_COMPILE_FLAGS_APPEND-}
# shellcheck disable=SC2086
[ -z "$accel_links" ] || set -- "$@" --hip-link --rtlib=compiler-rt -unwindlib=libgcc -lamdhip64 ${HIPCC_LINK_FLAGS_APPEND-}

set -- "$accel_root/lib/llvm/bin/clang++" "$@"
[ "${HIPCC_VERBOSE:-0}" = 0 ] || echo "hipcc-cmd: $*"
exec "$@"
