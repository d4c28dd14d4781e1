bcr_test_module:
  module_path: e2e
  matrix:
    platform: [debian11, ubuntu2204, macos, macos_arm64]
    bazel: [7.x, 8.x, 9.x]
  tasks:
    run_test_module:
      name: Build the test module
      platform: ${{ platform }}
      bazel: ${{ bazel }}
      build_targets:
        - "//..."
