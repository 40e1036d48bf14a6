// An executor in plain C. It opens the plugin, puts the plugin's operators in
// its own table beside one of its own, and runs a program that uses both.
//
// Usage: c_host path/to/libportafilter.so.1
#include <dlfcn.h>
#include <portafilter.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// ---- The executor ----

typedef struct {
  int32_t ndim;
  int64_t shape[PF_MAX_NDIM];
  float* values;
} Array;

typedef struct {
  const char* type;
  const char* arguments;  // As in a text OperatorDef.
  size_t input_count;
  Array* inputs[3];
  Array* output;
} Node;

typedef struct {
  const char* type;
  void (*run)(const Node* node);
} Kernel;

enum { kMaxKernels = 1024 };
static Kernel kernels[kMaxKernels];
static size_t kernel_count;

static void Fail(const char* message) {
  fprintf(stderr, "c_host: %s\n", message);
  exit(EXIT_FAILURE);
}

static void AddKernel(const char* type, void (*run)(const Node*)) {
  if (kernel_count == kMaxKernels) Fail("the table is full");
  kernels[kernel_count++] = (Kernel){type, run};
}

static void Execute(const Node* node) {
  for (size_t i = 0; i < kernel_count; ++i) {
    if (strcmp(kernels[i].type, node->type) == 0) {
      kernels[i].run(node);
      return;
    }
  }
  Fail("no kernel has that type");
}

static size_t SizeOf(const Array* array) {
  size_t size = 1;
  for (int axis = 0; axis < array->ndim; ++axis) size *= array->shape[axis];
  return size;
}

static void Print(const Node* node) {
  const Array* array = node->inputs[0];
  for (size_t i = 0; i < SizeOf(array); ++i) {
    printf("%s%g", i == 0 ? "" : " ", array->values[i]);
  }
  printf("\n");
}

// ---- The plugin ----

#define FOR_EACH_FUNCTION(X) \
  X(pf_api_version)          \
  X(pf_error_message)        \
  X(pf_runtime_create)       \
  X(pf_runtime_destroy)      \
  X(pf_schema_at)            \
  X(pf_op_create)            \
  X(pf_op_infer)             \
  X(pf_op_run)               \
  X(pf_op_destroy)           \
  X(pf_shutdown)

#define DECLARE(name) __typeof__(&name) name;
static struct { FOR_EACH_FUNCTION(DECLARE) } plugin;
static pf_runtime* runtime;

static const pf_device kCpu = {PF_CPU, 0};

static void Check(pf_error* error) {
  if (error != NULL) Fail(plugin.pf_error_message(error));
}

static pf_tensor View(const Array* array) {
  return (pf_tensor){.data = array->values,
                     .device = kCpu,
                     .ndim = array->ndim,
                     .dtype = {PF_FLOAT, 32, 1},
                     .shape = array->shape};
}

// A real executor would keep the pf_op with its node, and create it only once.
static void RunInPlugin(const Node* node) {
  static const char* const kInputs[] = {"", "'a'", "'a', 'b'", "'a', 'b', 'c'"};
  char def[512];
  const int size =
      snprintf(def, sizeof def, "type: '%s' input: [%s] output: 'y' %s",
               node->type, kInputs[node->input_count], node->arguments);
  if (size < 0 || size >= (int)sizeof def) Fail("the definition is too long");
  pf_op* op = NULL;
  Check(plugin.pf_op_create(runtime, (pf_bytes){def, size}, kCpu, &op));

  pf_tensor inputs[3];
  for (size_t i = 0; i < node->input_count; ++i) {
    inputs[i] = View(node->inputs[i]);
  }
  pf_spec spec;
  Check(plugin.pf_op_infer(op, inputs, node->input_count, &spec, 1, NULL));
  Array* result = node->output;
  result->ndim = spec.ndim;
  memcpy(result->shape, spec.shape, sizeof spec.shape);
  result->values = calloc(SizeOf(result) + 1, sizeof(float));
  if (result->values == NULL) Fail("out of memory");

  const pf_tensor output = View(result);
  Check(plugin.pf_op_run(op, inputs, node->input_count, &output, 1, NULL));
  plugin.pf_op_destroy(op);
}

static void* OpenPlugin(const char* path) {
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (library == NULL) Fail(dlerror());
#define BIND(name)                                  \
  {                                                 \
    void* address = dlsym(library, #name);          \
    if (address == NULL) Fail(dlerror());           \
    memcpy(&plugin.name, &address, sizeof address); \
  }
  FOR_EACH_FUNCTION(BIND)
  if (plugin.pf_api_version() < PF_API_VERSION) Fail("the plugin is too old");

  Check(plugin.pf_runtime_create(NULL, &runtime));
  const pf_schema* schema;
  for (size_t i = 0; (schema = plugin.pf_schema_at(runtime, i)) != NULL; ++i) {
    if (schema->flags & PF_SCHEMA_CPU) AddKernel(schema->type, RunInPlugin);
  }
  return library;
}

int main(int argc, char** argv) {
  if (argc != 2) Fail("usage: c_host path/to/libportafilter.so.1");
  AddKernel("Print", Print);
  void* library = OpenPlugin(argv[1]);

  Array image = {4, {1, 1, 3, 3}, (float[]){3, 1, 4, 1, 5, 9, 2, 6, 5}};
  Array filter = {4, {1, 1, 2, 2}, (float[]){1, -1, 2, 0}};
  Array edges = {0};
  Array positive = {0};
  const Node program[] = {
      {"Conv", "arg { name: 'kernel' i: 2 }", 2, {&image, &filter}, &edges},
      {"Relu", "", 1, {&edges}, &positive},
      {"Print", "", 1, {&positive}, NULL},
  };
  for (size_t i = 0; i < sizeof program / sizeof *program; ++i) {
    Execute(&program[i]);
  }

  free(edges.values);
  free(positive.values);
  plugin.pf_runtime_destroy(runtime);
  Check(plugin.pf_shutdown());
  if (dlclose(library) != 0) Fail(dlerror());
  return EXIT_SUCCESS;
}
