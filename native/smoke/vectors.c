// Sparse vectors, random numbers and Fourier transforms.

#include "smoke.h"

typedef int sparse_axpy(void* handle, int count, const float* alpha, const float* values, const int* places, float* y,
                        int first_place);

static void add_sparse_vector(const char* name, sparse_axpy* function, void* handle) {
  const float alpha = 2, values[] = {10, 20}, given[] = {1, 2, 3, 4}, wanted[] = {1, 22, 3, 44};
  const int places[] = {1, 3};
  float* y = upload(given, sizeof given);
  require_success(name,
                  function(handle, 2, &alpha, upload(values, sizeof values), upload(places, sizeof places), y, 0));
  expect(y, wanted, COUNT(wanted));
}

int rocsparse_create_handle(void** handle);
int hipsparseCreate(void** handle);

void call_rocsparse(void) {
  void* handle;
  CALL(rocsparse_create_handle, &handle);
  add_sparse_vector("rocsparse_saxpyi", find_function("rocsparse_saxpyi"), handle);
}

void call_hipsparse(void) {
  void* handle;
  CALL(hipsparseCreate, &handle);
  add_sparse_vector("hipsparseSaxpyi", find_function("hipsparseSaxpyi"), handle);
}

enum { PHILOX_IN_ROCRAND = 404, PHILOX_IN_HIPRAND = 405, SAMPLES = 4096 };

static void expect_uniform(const float* device) {
  static float samples[SAMPLES];
  download(samples, device, sizeof samples);
  if (!computes) return;
  float mean = 0;
  for (int i = 0; i < SAMPLES; i++) {
    if (!(0 < samples[i] && samples[i] <= 1)) fail("sample %d is %g, which is outside (0, 1]", i, samples[i]);
    mean += samples[i] / SAMPLES;
  }
  // That is eleven standard deviations.
  if (mean < 0.45f || mean > 0.55f) fail("the mean of uniform samples is %g", mean);
}

int rocrand_create_generator(void** generator, int kind);
int rocrand_generate_uniform(void* generator, float* samples, size_t count);

void call_rocrand(void) {
  float* samples = allocate(SAMPLES * sizeof *samples);
  void* generator;
  CALL(rocrand_create_generator, &generator, PHILOX_IN_ROCRAND);
  CALL(rocrand_generate_uniform, generator, samples, SAMPLES);
  expect_uniform(samples);
}

int hiprandCreateGenerator(void** generator, int kind);
int hiprandGenerateUniform(void* generator, float* samples, size_t count);

void call_hiprand(void) {
  float* samples = allocate(SAMPLES * sizeof *samples);
  void* generator;
  CALL(hiprandCreateGenerator, &generator, PHILOX_IN_HIPRAND);
  CALL(hiprandGenerateUniform, generator, samples, SAMPLES);
  expect_uniform(samples);
}

// Four complex numbers, and their transform.
enum { POINTS = 4 };
static const float wave[] = {1, 0, 2, 0, 3, 0, 4, 0}, spectrum[] = {10, 0, -2, 2, -2, 0, -2, -2};

enum { ROCFFT_IN_PLACE = 0, ROCFFT_COMPLEX_FORWARD = 0, ROCFFT_SINGLE = 0 };

int rocfft_setup(void);
int rocfft_plan_create(void** plan, int placement, int kind, int precision, size_t dimensions, const size_t* lengths,
                       size_t transforms, void* description);
int rocfft_execute(void* plan, void* inputs[], void* outputs[], void* info);
int rocfft_plan_destroy(void* plan);
int rocfft_cleanup(void);

void call_rocfft(void) {
  float* x = upload(wave, sizeof wave);
  void* plan;
  require_success("rocfft_setup", FUNCTION(rocfft_setup)());
  CALL(rocfft_plan_create, &plan, ROCFFT_IN_PLACE, ROCFFT_COMPLEX_FORWARD, ROCFFT_SINGLE, 1, (size_t[]){POINTS}, 1,
       NULL);
  CALL(rocfft_execute, plan, (void*[]){x}, NULL, NULL);
  expect(x, spectrum, COUNT(spectrum));
  CALL(rocfft_plan_destroy, plan);
  require_success("rocfft_cleanup", FUNCTION(rocfft_cleanup)());
}

enum { HIPFFT_C2C = 0x29, HIPFFT_FORWARD = -1 };

int hipfftPlan1d(void** plan, int length, int kind, int transforms);
int hipfftExecC2C(void* plan, void* input, void* output, int direction);
int hipfftDestroy(void* plan);

void call_hipfft(void) {
  float* x = upload(wave, sizeof wave);
  void* plan;
  CALL(hipfftPlan1d, &plan, POINTS, HIPFFT_C2C, 1);
  CALL(hipfftExecC2C, plan, x, x, HIPFFT_FORWARD);
  expect(x, spectrum, COUNT(spectrum));
  CALL(hipfftDestroy, plan);
}
