// Usage: time_session NET WEIGHTS OP_ARGS cpu|cuda
// Times pf_session_run on a float16 image "data" of 1x3x224x224, for
// front_ends.py. It prints two medians in milliseconds: of runs that are queued
// ten at a time, as `portafilter profile` queues them, and of runs that each
// wait.
#include <portafilter.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { kMostSamples = 201, kElements = 3 * 224 * 224, kMostNetBytes = 1 << 20 };

static void Fail(const char* message) {
  fprintf(stderr, "time_session: %s\n", message);
  exit(1);
}

static void Check(pf_error* error) {
  if (error != NULL) Fail(pf_error_message(error));
}

static double Milliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
}

static int Compare(const void* a, const void* b) {
  const double x = *(const double*)a, y = *(const double*)b;
  return (x > y) - (x < y);
}

static double Time(pf_session* session, const pf_named_tensor* input, int runs,
                   int count) {
  double samples[kMostSamples];
  for (int i = 0; i < count; ++i) {
    const double start = Milliseconds();
    for (int run = 0; run < runs; ++run) {
      Check(pf_session_run(session, input, 1, NULL));
    }
    Check(pf_synchronize(input->tensor.device, NULL));
    samples[i] = (Milliseconds() - start) / runs;
  }
  qsort(samples, count, sizeof(double), Compare);
  return samples[count / 2];
}

static pf_bytes ReadNet(const char* path) {
  static char text[kMostNetBytes];
  FILE* file = fopen(path, "rb");
  if (file == NULL) Fail("cannot open the net");
  const size_t size = fread(text, 1, sizeof(text), file);
  fclose(file);
  if (size == sizeof(text)) Fail("the net is larger than 1 MiB");
  return (pf_bytes){text, size};
}

static pf_buffer* MakeImage(pf_runtime* runtime, pf_device device) {
  static uint16_t pixels[kElements];
  // float16 values from 0.5 to 1.
  for (int i = 0; i < kElements; ++i) pixels[i] = 0x3800 + i % 1021;
  const pf_spec spec = {{PF_FLOAT, 16, 1}, 4, {1, 3, 224, 224}};
  const pf_tensor host = {pixels, {PF_CPU, 0}, 4, spec.dtype, spec.shape};
  pf_buffer* image = NULL;
  Check(pf_buffer_create(runtime, &spec, device, NULL, &image));
  Check(pf_copy(runtime, &host, pf_buffer_tensor(image), NULL));
  return image;
}

int main(int argc, char** argv) {
  if (argc != 5) Fail("expected NET WEIGHTS OP_ARGS cpu|cuda");
  const int on_gpu = strcmp(argv[4], "cpu") != 0;
  const pf_device device = {on_gpu ? PF_CUDA : PF_CPU, 0};
  const pf_net_options options = {.struct_size = sizeof(options),
                                  .op_args = argv[3],
                                  .weights_file = argv[2]};
  pf_runtime* runtime = NULL;
  pf_net* net = NULL;
  pf_session* session = NULL;
  Check(pf_runtime_create(NULL, &runtime));
  Check(pf_net_create(runtime, ReadNet(argv[1]), &options, device, NULL, &net));
  Check(pf_session_create(net, &session));
  pf_buffer* image = MakeImage(runtime, device);
  const pf_named_tensor input = {"data", *pf_buffer_tensor(image)};

  Check(pf_session_run(session, &input, 1, NULL));
  const int count = on_gpu ? kMostSamples : 3;
  const double queued = Time(session, &input, on_gpu ? 10 : 1, count);
  printf("%.3f %.3f\n", queued, Time(session, &input, 1, count));

  pf_buffer_destroy(image);
  pf_session_destroy(session);
  pf_net_destroy(net);
  pf_runtime_destroy(runtime);
  return 0;
}
