"""native/ declares the driver's and ROCr's structures itself. The kernel's and ROCr's own headers are the oracle."""

import re
import subprocess

import pytest

from support.inputs import ROOT, debian

NATIVE = ROOT / "native"
KERNEL_NAMES = {"awaited_event": "kfd_event_data", "apertures": "kfd_process_device_apertures"}
# Bookworm's kernel is older than these calls, or has them only in AMD's own build.
LATER = 0x24
AQL = {
    "signal": ("amd_signal_t", ["kind", "value", "event_mailbox_ptr", "event_id", "start_ts", "end_ts"]),
    "queue_head": ("hsa_queue_t", ["base_address", "size"]),
}
AQL_FACTS = [
    "sizeof(struct packet) == sizeof(hsa_kernel_dispatch_packet_t)",
    "offsetof(struct packet, completion_signal) == offsetof(hsa_kernel_dispatch_packet_t, completion_signal)",
    "offsetof(struct packet, dispatch.kernel_object) == offsetof(hsa_kernel_dispatch_packet_t, kernel_object)",
    "offsetof(struct packet, barrier.dep_signal) == offsetof(hsa_barrier_and_packet_t, dep_signal)",
    "offsetof(struct packet, format) == offsetof(hsa_amd_vendor_packet_header_t, AmdFormat)",
    *(
        f"offsetof(struct packet, barrier_value.{field}) == offsetof(hsa_amd_barrier_value_packet_t, {field})"
        for field in ["signal", "value", "mask", "cond"]
    ),
    (
        "offsetof(struct read_pointer, read_dispatch_id_field_base_byte_offset) =="
        " offsetof(amd_queue_t, read_dispatch_id_field_base_byte_offset) - offsetof(amd_queue_t, read_dispatch_id)"
    ),
    "(int)FORMAT_BARRIER_VALUE == HSA_AMD_PACKET_TYPE_BARRIER_VALUE",
]


def assert_holds(tmp_path, includes, facts, *flags):
    source = "".join(f"#include <{name}>\n" for name in ["stddef.h", *includes])
    source += "".join(f'static_assert({fact}, "");\n' for fact in facts)
    (tmp_path / "facts.cc").write_text(source)
    argv = ["g++", "-fsyntax-only", "-w", f"-I{NATIVE}/mock_gpu", *flags, tmp_path / "facts.cc"]
    result = subprocess.run(argv, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr


def test_the_drivers_calls_and_structures(tmp_path):
    header = (NATIVE / "mock_gpu/kfd.h").read_text()
    calls = [name for name, number in re.findall(r"X\((\w+), (0x\w+)\)", header) if int(number, 16) < LATER]
    facts = [f"_IOC_NR(AMDKFD_IOC_{name}) == KFD_{name}" for name in calls]
    structures = re.findall(r"^struct kfd_(\w+) \{(.*?)\};", header, re.MULTILINE | re.DOTALL)
    for name, body in structures:
        ours, theirs = f"kfd_{name}", KERNEL_NAMES.get(name, f"kfd_ioctl_{name}_args")
        for field in re.findall(r"(\w+)(?:\[\d\])?;", body):
            facts.append(f"offsetof({ours}, {field}) == offsetof({theirs}, {field})")
            facts.append(f"sizeof({ours}::{field}) == sizeof({theirs}::{field})")
    facts += [f"sizeof(kfd_{ours}) == sizeof({theirs})" for ours, theirs in KERNEL_NAMES.items()]
    for constant in ["QUEUE_TYPE_COMPUTE_AQL", "ALLOC_MEM_FLAGS_VRAM", "WAIT_RESULT_COMPLETE", "WAIT_RESULT_TIMEOUT"]:
        facts.append(f"KFD_{constant} == KFD_IOC_{constant}")
    facts += ["KFD_EVENT_LIMIT == KFD_SIGNAL_EVENT_LIMIT", "KFD_IOCTL_TYPE == AMDKFD_IOCTL_BASE"]
    assert len(calls) > 30 and len(structures) > 10

    # The kernel's header names drm.h, of which it needs only the integer types.
    (tmp_path / "drm").mkdir()
    (tmp_path / "drm/drm.h").write_text("#include <linux/types.h>\n")
    assert_holds(tmp_path, ["linux/kfd_ioctl.h", "kfd.h"], facts, f"-I{tmp_path}")


def test_rocrs_packets_and_signals(tmp_path):
    subprocess.run(["dpkg-deb", "-x", debian("trixie", "libhsa-runtime-dev", deps=False)[1][0], tmp_path], check=True)
    header = (NATIVE / "mock_gpu/aql.h").read_text()
    facts = list(AQL_FACTS)
    for ours, (theirs, fields) in AQL.items():
        facts += [f"offsetof(struct {ours}, {field}) == offsetof({theirs}, {field})" for field in fields]
    for ours, theirs in [("PACKET", "PACKET_TYPE"), ("CONDITION", "SIGNAL_CONDITION"), ("SYMBOL", "EXECUTABLE_SYMBOL")]:
        facts += [f"(int){ours}_{name} == HSA_{theirs}_{name}" for name in re.findall(rf"\b{ours}_(\w+)", header)]
    includes = ["hsa/hsa_ext_amd.h", "hsa/amd_hsa_signal.h", "hsa/amd_hsa_queue.h", "aql.h"]
    assert_holds(tmp_path, includes, facts, f"-I{tmp_path}/usr/include")


@pytest.mark.parametrize("cc", ["gcc", "aarch64-linux-gnu-gcc"])
@pytest.mark.parametrize("folder", ["glibc", "mock_gpu", "smoke"])
def test_it_compiles_with_no_warning(tmp_path, folder, cc):
    flags = ["-std=gnu11", "-O2", "-D_GNU_SOURCE", "-D_FORTIFY_SOURCE=2", "-Wall", "-Wextra", "-Werror"]
    argv = [cc, *flags, "-shared", "-fPIC", "-Wl,-z,defs", *(NATIVE / folder).glob("*.c"), "-o", tmp_path / "out"]
    result = subprocess.run(argv, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (0, "")
