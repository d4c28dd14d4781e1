"""The build's settings for HIP: whether it has any, and with which flags."""

load("@bazel_skylib//rules:common_settings.bzl", "BuildSettingInfo")
load(":hip_toolchain_info.bzl", "HIP_TOOLCHAIN_TYPE", "OPTIONAL_HIP_TOOLCHAIN")

visibility("//...")

def _hip_copts_flag_impl(ctx):
    return [BuildSettingInfo(value = [flag for flag in ctx.build_setting_value if flag])]

# Unlike a plain list, a repeatable one is not split at commas, which flags have.
hip_copts_flag = rule(implementation = _hip_copts_flag_impl, build_setting = config.string_list(flag = True, repeatable = True))

def _has_hip_toolchain_impl(ctx):
    return [config_common.FeatureFlagInfo(value = "yes" if ctx.toolchains[HIP_TOOLCHAIN_TYPE] else "no")]

has_hip_toolchain = rule(implementation = _has_hip_toolchain_impl, toolchains = [OPTIONAL_HIP_TOOLCHAIN])

def requires_hip():
    """Skips a target under `--@rules_accel//bazel:hip=false`, and on a platform that has no HIP toolchain.

    Returns:
        a value for `target_compatible_with`.
    """
    return select({
        Label("//bazel/private:hip_is_usable"): [],
        "//conditions:default": [Label("@platforms//:incompatible")],
    })
