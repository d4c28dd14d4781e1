// Products and factorisations of dense matrices, which are stored by column.

#include "smoke.h"

enum { NOT_TRANSPOSED = 111, UPPER_TRIANGLE = 121 };
// A smaller product would be done by a kernel inside rocBLAS, which then opens none of its kernel files.
enum { N = 64 };

static const float one = 1, zero = 0;

struct product {
  float *a, *b, *c;
  float wanted[N * N];
};

static const struct product* new_product(void) {
  static struct product product;
  static float a[N * N], b[N * N];
  for (int i = 0; i < N * N; i++) {
    a[i] = i % 5;
    b[i] = i % 3;
  }
  for (int i = 0; i < N * N; i++) {
    for (int k = 0; k < N; k++) product.wanted[i] += a[k * N + i % N] * b[i / N * N + k];
  }
  product.a = upload(a, sizeof a);
  product.b = upload(b, sizeof b);
  product.c = allocate(sizeof product.wanted);
  return &product;
}

typedef int gemm(void* handle, int transpose_a, int transpose_b, int m, int n, int k, const float* alpha,
                 const float* a, int lda, const float* b, int ldb, const float* beta, float* c, int ldc);

int rocblas_create_handle(void** handle);
gemm rocblas_sgemm;

void call_rocblas(void) {
  const struct product* p = new_product();
  void* handle;
  CALL(rocblas_create_handle, &handle);
  CALL(rocblas_sgemm, handle, NOT_TRANSPOSED, NOT_TRANSPOSED, N, N, N, &one, p->a, N, p->b, N, &zero, p->c, N);
  expect(p->c, p->wanted, N * N);
}

int hipblasCreate(void** handle);
gemm hipblasSgemm;

void call_hipblas(void) {
  const struct product* p = new_product();
  void* handle;
  CALL(hipblasCreate, &handle);
  CALL(hipblasSgemm, handle, NOT_TRANSPOSED, NOT_TRANSPOSED, N, N, N, &one, p->a, N, p->b, N, &zero, p->c, N);
  expect(p->c, p->wanted, N * N);
}

enum { HIP_R_32F = 0, HIP_R_16F = 2, HIPBLAS_COMPUTE_32F = 2 };

int hipblasLtCreate(void** handle);
int hipblasLtMatrixLayoutCreate(void** layout, int type, uint64_t rows, uint64_t columns, int64_t ld);
int hipblasLtMatmulDescCreate(void** description, int compute_type, int scale_type);
int hipblasLtMatmulPreferenceCreate(void** preference);
int hipblasLtMatmulAlgoGetHeuristic(void* handle, void* description, void* a, void* b, void* c, void* d,
                                    void* preference, int wanted_count, void* results, int* count);
int hipblasLtMatmul(void* handle, void* description, const void* alpha, const void* a, void* a_layout, const void* b,
                    void* b_layout, const void* beta, const void* c, void* c_layout, void* d, void* d_layout,
                    const void* algorithm, void* workspace, size_t workspace_size, void* stream);

// Half precision is the one type that hipBLASLt has on every GPU that it is built for.
void call_hipblaslt(void) {
  enum { HALF_ONE = 0x3c00, HALF_64 = 0x5400 };
  static uint16_t halves[N * N];
  for (int i = 0; i < N * N; i++) halves[i] = HALF_ONE;
  void *ones = upload(halves, sizeof halves), *product = allocate(sizeof halves);

  void *handle, *layout, *description, *preference;
  CALL(hipblasLtCreate, &handle);
  CALL(hipblasLtMatrixLayoutCreate, &layout, HIP_R_16F, N, N, N);
  CALL(hipblasLtMatmulDescCreate, &description, HIPBLAS_COMPUTE_32F, HIP_R_32F);
  CALL(hipblasLtMatmulPreferenceCreate, &preference);
  // A result starts with its algorithm, and is smaller than this.
  uint64_t result[32] = {0};
  int count = 0;
  CALL(hipblasLtMatmulAlgoGetHeuristic, handle, description, layout, layout, layout, layout, preference, 1, result,
       &count);
  if (!count) fail("hipBLASLt has no algorithm for a product of halves");
  CALL(hipblasLtMatmul, handle, description, &one, ones, layout, ones, layout, &zero, product, layout, product, layout,
       result, NULL, 0, NULL);
  download(halves, product, sizeof halves);
  for (int i = 0; computes && i < N * N; i++) {
    if (halves[i] != HALF_64) fail("result %d is the half 0x%04x, not 0x%04x", i, halves[i], HALF_64);
  }
}

// A Cholesky factorisation leaves the lower triangle as it is.
static const float symmetric[] = {4, 2, 2, 10}, factorised[] = {2, 2, 1, 3};

int rocsolver_spotrf(void* handle, int triangle, int n, float* a, int lda, int* info);

void call_rocsolver(void) {
  float* a = upload(symmetric, sizeof symmetric);
  void* handle;
  CALL(rocblas_create_handle, &handle);
  CALL(rocsolver_spotrf, handle, UPPER_TRIANGLE, 2, a, 2, allocate(sizeof(int)));
  expect(a, factorised, COUNT(factorised));
}

int hipsolverCreate(void** handle);
int hipsolverSpotrf(void* handle, int triangle, int n, float* a, int lda, float* work, int work_size, int* info);

void call_hipsolver(void) {
  float* a = upload(symmetric, sizeof symmetric);
  void* handle;
  CALL(hipsolverCreate, &handle);
  CALL(hipsolverSpotrf, handle, UPPER_TRIANGLE, 2, a, 2, NULL, 0, allocate(sizeof(int)));
  expect(a, factorised, COUNT(factorised));
}
