matrix:
  platform: [debian11, ubuntu2204, macos, macos_arm64]
  bazel: [7.x, 8.x, 9.x]
tasks:
  verify_targets:
    name: Fetch the prebuilt tool
    platform: ${{ platform }}
    bazel: ${{ bazel }}
    build_targets:
      - "@rules_accel//:accel-repo"
