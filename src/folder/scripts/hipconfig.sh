# shellcheck shell=sh disable=SC2154
# Answers as AMD's hipconfig does, with no newline, and always for this folder.
accel_root=$(CDPATH='' cd -- "$accel_root" && pwd)
[ $# -gt 0 ] || set -- --full
for accel_word; do
  case $accel_word in
  --path | -p | --rocmpath | -R) printf %s "$accel_root" ;;
  --hipclangpath | -l) printf %s "$accel_root/lib/llvm/bin" ;;
  --platform | -P) printf amd ;;
  --compiler | -c) printf clang ;;
  --runtime | -r) printf rocclr ;;
  --version | -v) printf %s "$accel_hip_version" ;;
  --cpp_config | -C) printf ' -D__HIP_PLATFORM_HCC__= -D__HIP_PLATFORM_AMD__= -I%s/include' "$accel_root" ;;
  --newline | -n) echo ;;
  --full | -f) printf 'HIP version: %s\nROCM_PATH: %s\nHIP_PLATFORM: amd\n' "$accel_hip_version" "$accel_root" ;;
  *) echo "hipconfig: unknown flag $accel_word" >&2 && exit 2 ;;
  esac
done
