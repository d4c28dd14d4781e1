// Launches the kernel and compares its result with the host's. On the mock GPU it only launches, and with no
// GPU it says that it skipped.

#include "saxpy.h"

#include <cstdlib>
#include <fstream>
#include <iostream>

namespace {

// Bazel has no exit code for a skip, so it goes in the report that CI systems read.
int Skip() {
  std::cout << "SKIPPED: there is no AMD GPU\n";
  if (const char* report = std::getenv("XML_OUTPUT_FILE")) {
    std::ofstream(report) << R"(<testsuites><testsuite name="saxpy" tests="1" skipped="1"><testcase name="launch">)"
                          << R"(<skipped message="there is no AMD GPU"/></testcase></testsuite></testsuites>)";
  }
  return 0;
}

int Fail(const char* step, hipError_t status) {
  std::cout << "FAILED: " << step << ": " << hipGetErrorName(status) << "\n";
  return 1;
}

}  // namespace

int main() {
  int gpus = 0;
  hipError_t status = hipGetDeviceCount(&gpus);
  if (status == hipErrorNoDevice || (status == hipSuccess && gpus == 0)) return Skip();
  if (status != hipSuccess) return Fail("counting GPUs", status);

  // The length is no multiple of a block, and every value is exact as a float.
  std::vector<float> x(1000), y(x.size());
  for (size_t i = 0; i < x.size(); ++i) x[i] = i, y[i] = 7 * i;
  status = Saxpy(3, x, y);
  if (status != hipSuccess) return Fail("launching", status);
  if (std::getenv("ACCEL_MOCK_GPU")) {
    std::cout << "PASSED: the kernel was launched, and the mock has no results to compare\n";
    return 0;
  }
  for (size_t i = 0; i < y.size(); ++i) {
    if (y[i] != 10 * i) {
      std::cout << "FAILED: y[" << i << "] is " << y[i] << ", not " << 10 * i << "\n";
      return 1;
    }
  }
  std::cout << "PASSED: " << y.size() << " results are right\n";
}
