"""`:mock_gpu` and `:smoke_test` under bookworm's real HIP 5.2."""

import os
import shutil
import signal
import subprocess

import pytest

from support import hip
from support.bazel import WITH_REAL_RULES, Bazel, allowed
from support.elves import write
from support.libs import executable
from support.mock import dispatched, launcher, results, started
from support.needs import need_namespaces

GFX = ["gfx1030", "gfx90a"]
BUILD = """
load("@rules_accel//bazel:defs.bzl", "runtime_bundle")
load("@rules_cc//cc:cc_test.bzl", "cc_test")

hip_library(name = "work", srcs = ["work.hip"])
hip_library(name = "narrow_work", srcs = ["work.hip"], gfx = ["gfx90a"])
cc_binary(name = "main", deps = [":work"])
cc_binary(name = "narrow", deps = [":narrow_work"])
cc_test(name = "test", deps = [":work"])
runtime_bundle(name = "app", binaries = [":main"], runtime = "@rocm//:runtime", complete = False)
"""
WORK = r"""
#include <hip/hip_runtime.h>
#include <atomic>
#include <string>
#include <unistd.h>

#define CHECK(call) if (hipError_t status = call) return printf("%s: %s\n", #call, hipGetErrorName(status)), 1
extern "C" __global__ void first(int* x) { *x = 1; }
extern "C" __global__ void second(int* x) { *x = 2; }

// The second stream must wait for the first, which a callback holds up.
int ordered(int* x) {
  static std::atomic<bool> has_returned;
  hipStream_t a, b;
  hipEvent_t start, end;
  CHECK(hipStreamCreate(&a)); CHECK(hipStreamCreate(&b)); CHECK(hipEventCreate(&start)); CHECK(hipEventCreate(&end));
  CHECK(hipEventRecord(start, a));
  CHECK(hipStreamAddCallback(a, [](hipStream_t, hipError_t, void*) { usleep(200000), has_returned = true; }, 0, 0));
  first<<<1, 1, 0, a>>>(x);
  CHECK(hipEventRecord(end, a));
  CHECK(hipStreamWaitEvent(b, end, 0));
  second<<<1, 1, 0, b>>>(x);
  CHECK(hipStreamSynchronize(b));
  float time;
  CHECK(hipEventElapsedTime(&time, start, end));
  printf("waited: %d, took time: %d\n", has_returned.load(), time > 0);
  return 0;
}

int main(int count, char** words) {
  std::string what = count > 1 ? words[1] : "";
  int gpus, *x;
  CHECK(hipGetDeviceCount(&gpus));
  for (int gpu = 0; gpu < gpus; gpu++) {
    CHECK(hipSetDevice(gpu));
    CHECK(hipMalloc(&x, sizeof *x));
    if (what == "order") return ordered(x);
    // More launches than a queue holds.
    for (int i = 0; i < (what == "many" ? 10000 : 2); i++) first<<<1, 1>>>(x);
    second<<<1, 1>>>(x);
    CHECK(hipGetLastError());
    CHECK(hipDeviceSynchronize());
  }
  if (what == "crash") abort();
  if (what == "memory") {
    for (int i = 0; i < 5; i++) { CHECK(hipMalloc(&x, 20ull << 30)); CHECK(hipFree(x)); }
    CHECK(hipMalloc(&x, 20ull << 30));
    printf("a second: %s\n", hipGetErrorName(hipMalloc(&x, 20ull << 30)));
  }
  printf("ROCM_PATH=%s\n", getenv("ROCM_PATH"));
}
"""
# For a kernel that prints, HIP starts a thread, whose stack must also hold the program's thread-local storage.
CALLS_THE_DRIVER = r"""
#include <fcntl.h>
#include <sys/ioctl.h>
int main(void) {
  char argument[64] = {0};
  int kfd = open("/dev/kfd", O_RDWR);
  return (ioctl(kfd, _IOWR('K', 0x20, argument), argument) < 0) + (ioctl(kfd, _IOWR('K', 0x77, argument), argument) < 0);
}
"""


def launches(*gpus):
    return {(gpu, name): times for gpu in gpus for name, times in [("first", 2), ("second", 1)]}


@pytest.fixture(scope="module", params=allowed(WITH_REAL_RULES)[-1:])
def built(request, tmp_path_factory):
    """A built workspace, which the tests leave as it is."""
    built = Bazel(request.param, tmp_path_factory.mktemp("bazel"))
    hip.lock(built, hip.manifest("bookworm", GFX) + "[runtime]\nper_library = true\n", tmp_path_factory)
    built.module(hip.INSTALL + hip.REGISTER)
    built.write("BUILD.bazel", hip.LOADS + BUILD)
    built.write("work.hip", WORK)
    built("build", "//...")
    yield built
    built.stop()


@pytest.fixture(scope="module")
def mock(built):
    return launcher(built, "mock_gpu")


@pytest.fixture(scope="module")
def main(built):
    return built.workspace / "bazel-bin/main"


pytestmark = pytest.mark.xdist_group("mock")


def test_under_bazel_test_and_bazel_run(built):
    tested = built("test", "--run_under=@rocm//:mock_gpu", "//:test", "--test_output=all")
    assert dispatched(tested.stdout) == launches("gfx1030") and "-sandbox" in tested.stderr
    assert "nothing is computed" in tested.stdout and "warning:" not in tested.stdout
    ran = built("run", "--run_under=@rocm//:mock_gpu --gfx gfx90a", "//:main")
    assert dispatched(ran.stderr) == launches("gfx90a") and "warning:" not in ran.stderr
    assert os.path.isfile(ran.stdout.strip().removeprefix("ROCM_PATH=") + "/lib/libamdhip64.so.5")
    typed = built("run", "@rocm//:mock_gpu", "--", "bazel-bin/main")
    assert dispatched(typed.stderr) == launches("gfx1030")


@pytest.mark.parametrize("flags", ["--gfx=gfx90a,gfx1030", "--gfx gfx90a gfx1030", "--gfx GFX90A --gfx gfx1030 --"])
def test_several_gpus(mock, main, flags):
    assert dispatched(started(mock, *flags.split(), main)) == launches(*GFX)


def test_streams_events_and_memory_behave_as_on_a_gpu(mock, main):
    assert "waited: 1, took time: 1" in started(mock, main, "order")
    assert dispatched(started(mock, main, "many"))["gfx1030", "first"] == 10000
    assert "a second: hipErrorOutOfMemory" in started(mock, main, "memory")


def test_the_report_outlives_a_crash_and_counts_child_processes(mock, main):
    assert dispatched(started(mock, main, "crash", status=128 + signal.SIGABRT)) == launches("gfx1030")
    report = started(mock, "sh", "-c", '"$0" && "$0"; exit 3', main, status=3)
    assert dispatched(report) == {("gfx1030", "first"): 4, ("gfx1030", "second"): 2}


def test_a_signal_reaches_the_program_and_nothing_is_left(mock, tmp_path):
    argv = [mock, "sh", "-c", "echo started; exec sleep 600"]
    with subprocess.Popen(argv, env={"TMPDIR": tmp_path}, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"started\n" and list(tmp_path.iterdir())
        process.terminate()
        assert b"never opened the GPU" in process.communicate()[1]
    assert process.returncode == 128 + signal.SIGTERM and not list(tmp_path.iterdir())


def test_a_call_that_it_does_not_know_is_named(mock, tmp_path):
    report = started(mock, write(tmp_path / "calls", executable(CALLS_THE_DRIVER)), status=2)
    assert "AMDKFD_IOC_SVM (0x20), KFD ioctl (0x77)" in report and "may be the mock's" in report


def test_a_file_from_outside_the_runtime_is_named(built, mock, main, tmp_path):
    runtime = next((built.workspace / "bazel-bin/main.runfiles").glob("*rocm/runtime"))
    foreign = shutil.copy(runtime / "lib/libhsa-runtime64.so.1", tmp_path)
    write(tmp_path / "share/miopen/db/gfx90a.db", b"")
    script = 'cat "$1/share/miopen/db/gfx90a.db" /etc/passwd >/dev/null; LD_PRELOAD=$LD_PRELOAD:$2 exec "$0"'
    report = started(mock, "sh", "-c", script, main, tmp_path, foreign, env={"LD_LIBRARY_PATH": runtime / "lib"})
    assert report.split("may lack them:\n")[1].split() == [foreign, f"{tmp_path}/share/miopen"]


def test_a_copied_bundle_needs_no_root_and_is_its_own_runtime(built, mock, tmp_path_factory):
    need_namespaces()
    folder = tmp_path_factory.mktemp("with space")
    subprocess.run(["cp", "-rL", built.workspace / "bazel-bin/app", mock, f"{mock}.runfiles", folder], check=True)
    # In a user namespace with no mapping, even root has no capability.
    report = started("unshare", "--user", folder / "mock_gpu", folder / "app/bin/main")
    shutil.rmtree(folder)
    assert dispatched(report) == launches("gfx1030")
    assert f"ROCM_PATH={folder}/app\n" in report and "warning:" not in report


def test_hip_5_needs_code_for_every_visible_gpu(built, mock):
    both = [mock, "--gfx=gfx90a,gfx1030", built.workspace / "bazel-bin/narrow"]
    assert "hipErrorNoBinaryForGpu" in started(*both, status=128 + signal.SIGABRT)
    assert dispatched(started(*both, env={"HIP_VISIBLE_DEVICES": "0"})) == launches("gfx90a")


def test_wrong_use(mock):
    assert "`gfx94` is not a known GPU target" in started(mock, "--gfx", "gfx94", "true", status=1)
    assert "--run_under=@rocm//:mock_gpu" in started(mock, status=1)
    assert "cannot start absent" in started(mock, "absent", status=1)


def test_the_smoke_test(built):
    table = built("test", "@rocm//:smoke_test", "--test_output=all").stdout
    calls = [("HIP", "launch"), ("hiprtc", "compile")]
    assert results(table) == {(*call, gpu): "ok" for call in calls for gpu in GFX}
    assert "nothing is computed" in table and "warning:" not in table

    # HIP 5.2 is older than this GPU.
    table = started(launcher(built, "smoke_test"), "--gfx=gfx942", "launch", status=1)
    assert results(table) == {("HIP", "launch", "gfx942"): "FAILED"} and "may not know the GPU" in table
