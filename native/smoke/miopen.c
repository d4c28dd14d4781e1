// MIOpen compiles its kernels while it runs, and each of these three needs other files for that.

#include "smoke.h"

enum { MIOPEN_FLOAT = 1, SIDE = 4, PIXELS = SIDE * SIDE };

int miopenCreate(void** handle);
int miopenCreateTensorDescriptor(void** tensor);
int miopenSet4dTensorDescriptor(void* tensor, int type, int images, int channels, int height, int width);

static const float one = 1, zero = 0;

static void* new_handle(void) {
  void* handle;
  CALL(miopenCreate, &handle);
  return handle;
}

// The description of one square image with one channel.
static void* square(int side) {
  void* tensor;
  CALL(miopenCreateTensorDescriptor, &tensor);
  CALL(miopenSet4dTensorDescriptor, tensor, MIOPEN_FLOAT, 1, 1, side, side);
  return tensor;
}

static float* ones(void) {
  float image[PIXELS];
  for (int i = 0; i < PIXELS; i++) image[i] = 1;
  return upload(image, sizeof image);
}

struct solution {
  float time;
  size_t workspace_size;
  uint64_t id;
  int algorithm;
};

int miopenCreateConvolutionDescriptor(void** convolution);
int miopenInitConvolutionDescriptor(void* convolution, int mode, int pad_y, int pad_x, int stride_y, int stride_x,
                                    int dilation_y, int dilation_x);
int miopenConvolutionForwardGetSolution(void* handle, void* w_tensor, void* x_tensor, void* convolution, void* y_tensor,
                                        size_t most, size_t* count, struct solution* solutions);
int miopenConvolutionForwardImmediate(void* handle, void* w_tensor, const void* w, void* x_tensor, const void* x,
                                      void* convolution, void* y_tensor, void* y, void* workspace,
                                      size_t workspace_size, uint64_t solution);

// The solution comes from MIOpen's databases and models, since timing each would need a real GPU.
void call_miopen_convolution(void) {
  const float wanted[] = {9, 9, 9, 9};
  void *handle = new_handle(), *filter = square(3), *image = square(SIDE), *result = square(2), *convolution;
  CALL(miopenCreateConvolutionDescriptor, &convolution);
  CALL(miopenInitConvolutionDescriptor, convolution, 0, 0, 0, 1, 1, 1, 1);
  struct solution solutions[16];
  size_t count = 0;
  CALL(miopenConvolutionForwardGetSolution, handle, filter, image, convolution, result, COUNT(solutions), &count,
       solutions);
  if (!count) fail("MIOpen has no solution for a 3x3 convolution");
  float* y = allocate(sizeof wanted);
  // Debian's MIOpen offers solutions whose sources it leaves out. A framework's search passes over those too.
  int status = -1;
  for (const struct solution* next = solutions; status && next < solutions + count; next++) {
    status =
        FUNCTION(miopenConvolutionForwardImmediate)(handle, filter, ones(), image, ones(), convolution, result, y,
                                                    allocate(next->workspace_size), next->workspace_size, next->id);
  }
  require_success("miopenConvolutionForwardImmediate", status);
  expect(y, wanted, COUNT(wanted));
}

int miopenCreateDropoutDescriptor(void** dropout);
int miopenDropoutGetStatesSize(void* handle, size_t* size);
int miopenDropoutGetReserveSpaceSize(void* tensor, size_t* size);
int miopenSetDropoutDescriptor(void* dropout, void* handle, float rate, void* states, size_t states_size,
                               unsigned long long seed, bool use_mask, bool evolves, int generator);
int miopenDropoutForward(void* handle, void* dropout, void* noise_tensor, void* x_tensor, const void* x, void* y_tensor,
                         void* y, void* reserve, size_t reserve_size);

void call_miopen_dropout(void) {
  void *handle = new_handle(), *image = square(SIDE), *dropout;
  size_t states_size, reserve_size;
  CALL(miopenCreateDropoutDescriptor, &dropout);
  CALL(miopenDropoutGetStatesSize, handle, &states_size);
  CALL(miopenDropoutGetReserveSpaceSize, image, &reserve_size);
  CALL(miopenSetDropoutDescriptor, dropout, handle, 0.5f, allocate(states_size), states_size, 1, false, false, 0);
  float found[PIXELS], *y = allocate(sizeof found);
  CALL(miopenDropoutForward, handle, dropout, image, image, ones(), image, y, allocate(reserve_size), reserve_size);
  download(found, y, sizeof found);
  int kept = 0;
  for (int i = 0; computes && i < PIXELS; i++) {
    if (found[i] != 0 && found[i] != 2) fail("result %d is %g, not 0 or 2", i, found[i]);
    kept += found[i] != 0;
  }
  if (computes && (kept == 0 || kept == PIXELS)) fail("dropout at a rate of 0.5 kept %d of %d values", kept, PIXELS);
}

int miopenCreateReduceTensorDescriptor(void** reduction);
int miopenSetReduceTensorDescriptor(void* reduction, int operation, int type, int nan_mode, int indices,
                                    int index_type);
int miopenGetReductionWorkspaceSize(void* handle, void* reduction, void* a_tensor, void* c_tensor, size_t* size);
int miopenReduceTensor(void* handle, void* reduction, void* indices, size_t indices_size, void* workspace,
                       size_t workspace_size, const void* alpha, void* a_tensor, const void* a, const void* beta,
                       void* c_tensor, void* c);

void call_miopen_reduction(void) {
  const float wanted = PIXELS;
  void *handle = new_handle(), *image = square(SIDE), *pixel = square(1), *sum;
  size_t size;
  CALL(miopenCreateReduceTensorDescriptor, &sum);
  CALL(miopenSetReduceTensorDescriptor, sum, 0, MIOPEN_FLOAT, 0, 0, 0);
  CALL(miopenGetReductionWorkspaceSize, handle, sum, image, pixel, &size);
  float* c = upload(&zero, sizeof zero);
  CALL(miopenReduceTensor, handle, sum, NULL, 0, allocate(size), size, &one, image, ones(), &zero, pixel, c);
  expect(c, &wanted, 1);
}
