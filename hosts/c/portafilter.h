// The C interface of Portafilter: C99, and the only one of libportafilter.so.
//
// Compatibility. A program built with this header runs with any later library
// of the same soname. Functions and constants are only added. A struct that
// starts with `struct_size` only grows at its end: zero it, then set that field
// to its sizeof. Every other struct is fixed.
//
// Errors. A function that can fail returns null, or else an error that the
// caller must destroy. On failure it leaves a handle that it was to create
// null. The library never aborts, and lets no exception out.
//
// Ownership. Each pf_X_create is undone by pf_X_destroy, which accepts null.
// Handles may be destroyed in any order: each keeps what it needs of the
// others. Arguments are only borrowed for the call, unless a function says
// otherwise. What a handle returns is good for as long as that handle.
//
// Threads. A pf_op or pf_session may move between threads, but only one may use
// it at a time. Everything else may be used by several at once.
//
// Streams. A `stream` is a cudaStream_t of the handle's device, where null is
// the default stream; the CPU ignores it. GPU work is queued, not waited for,
// so tensors must outlive it. Calls on one handle that use different streams
// must be ordered by the host. The thread's current device is left as it was.
//
// Steady state. Once a thread has run a handle on GPU tensors of some shape,
// strides and alignment, doing so again neither waits nor calls cudaMalloc, and
// may be captured in a CUDA graph. While that graph lives, keep the handle and
// give it no other shapes. The exceptions are the operators that involve the
// CPU: those that check labels, the fills of given or random values, and
// Dropout in training.
#ifndef PORTAFILTER_H_
#define PORTAFILTER_H_

// NOLINTBEGIN(modernize-use-using): this is C.

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// ---- Versions ----

#define PF_VERSION "0.1.0"
// Grows whenever something is added to this header.
#define PF_API_VERSION 3

// The library's PF_VERSION and PF_API_VERSION.
const char* pf_version(void);
uint32_t pf_api_version(void);
// The CUDA that it was built with, as 13000 for 13.0; or 0 for none.
uint32_t pf_cuda_version(void);

// ---- Errors ----

typedef struct pf_error pf_error;

// Treat a code that you do not know as PF_ERROR_INTERNAL.
enum {
  PF_OK = 0,
  PF_ERROR_INVALID_ARGUMENT = 1,  // A definition, tensor or file is wrong.
  PF_ERROR_NOT_FOUND = 2,         // No operator or blob has that name.
  PF_ERROR_UNSUPPORTED = 3,       // Valid, but not implemented.
  PF_ERROR_UNAVAILABLE = 4,       // There is no GPU, driver or cuDNN.
  PF_ERROR_OUT_OF_MEMORY = 5,
  PF_ERROR_IO = 6,
  PF_ERROR_INTERNAL = 7  // CUDA, cuDNN or Portafilter itself failed.
};

// For callbacks to return. The result is never null.
pf_error* pf_error_create(int32_t code, const char* message);
void pf_error_destroy(pf_error* error);
// PF_OK and "" for null.
int32_t pf_error_code(const pf_error* error);
const char* pf_error_message(const pf_error* error);

// ---- Tensors ----
// pf_device, pf_dtype and pf_tensor are DLPack's DLDevice, DLDataType and
// DLTensor, field for field and number for number: cast the pointer.

// Pinned memory (3) counts as the CPU's, and managed memory (13) as CUDA's.
enum { PF_CPU = 1, PF_CUDA = 2 };

typedef struct pf_device {
  int32_t device_type;
  int32_t device_id;
} pf_device;

enum { PF_INT = 0, PF_UINT = 1, PF_FLOAT = 2, PF_BFLOAT = 4, PF_BOOL = 6 };

// float16, 32 and 64; bfloat16; int8 to int64; uint8 and 16; bool of 8 bits.
typedef struct pf_dtype {
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;  // 1.
} pf_dtype;

// A view of memory that it does not own. A dense, row-major one that is aligned
// to its elements is used where it lies. Any other goes through a copy.
typedef struct pf_tensor {
  void* data;
  pf_device device;
  int32_t ndim;
  pf_dtype dtype;
  const int64_t* shape;
  const int64_t* strides;  // In elements, of any sign. Null means row-major.
  uint64_t byte_offset;
} pf_tensor;

#define PF_MAX_NDIM 16

// A tensor's type and shape.
typedef struct pf_spec {
  pf_dtype dtype;
  int32_t ndim;
  int64_t shape[PF_MAX_NDIM];
} pf_spec;

typedef struct pf_named_tensor {
  const char* name;
  pf_tensor tensor;
} pf_named_tensor;

// A serialized Caffe2 message, binary or text. The content tells which.
typedef struct pf_bytes {
  const void* data;
  size_t size;
} pf_bytes;

// ---- The process ----

// Succeeds if operators can run there. Else the error says what is missing.
pf_error* pf_device_check(pf_device device);

// Waits for the work on the stream.
pf_error* pf_synchronize(pf_device device, void* stream);

enum { PF_LOG_INFO = 0, PF_LOG_WARNING = 1, PF_LOG_ERROR = 2 };

// Called on any thread, one call at a time. It must not call the library.
typedef void (*pf_log_sink)(void* user_data, int32_t severity,
                            const char* message);

// Null restores standard error. On return, the old sink is no longer in use.
void pf_set_log_sink(pf_log_sink sink, void* user_data);

// 0, the default, logs only trouble; 1 adds a line for each convolution; 2 the
// candidates passed over. Set it while no other thread is in the library.
void pf_set_log_verbosity(int32_t verbosity);

// Where searches keep their winners: "" for nowhere, null for the default.
pf_error* pf_set_tuning_file(const char* path);

// The GPU memory that all threads hold as convolution workspaces. With a host's
// allocator they hold none.
size_t pf_workspace_bytes(void);

// Frees those workspaces once their work is done. Drops this thread's plans,
// and each other thread's at its next convolution. CUDA graphs keep their own.
pf_error* pf_release_caches(void);

// Also frees this thread's cuDNN handles and restores the log. What other
// threads hold goes when they end. Once every handle is destroyed too, the
// library never calls the host, and dlclose is safe. It may be used again.
pf_error* pf_shutdown(void);

// ---- Runtimes ----

// A registry of operators, and the host's allocators.
typedef struct pf_runtime pf_runtime;

// Memory in stream order, as from cudaMallocAsync: a block is for work queued
// on `stream` between the two calls. A convolution borrows its workspace in
// each run, also while the stream is captured. Both are called on any thread,
// until the runtime and all that was made from it are destroyed.
typedef struct pf_allocator {
  void* user_data;
  // Returns at least `bytes`, aligned to 256; or null if there is no room.
  // `device` is current.
  void* (*allocate)(void* user_data, pf_device device, void* stream,
                    size_t bytes);
  void (*release)(void* user_data, pf_device device, void* stream, void* memory,
                  size_t bytes);
} pf_allocator;

typedef struct pf_runtime_options {
  size_t struct_size;
  // For tensors and GPU workspaces. They are copied. Null means the library's.
  const pf_allocator* cpu_allocator;
  const pf_allocator* cuda_allocator;
} pf_runtime_options;

// It starts with the built-in operators. `options` may be null.
pf_error* pf_runtime_create(const pf_runtime_options* options,
                            pf_runtime** runtime);
void pf_runtime_destroy(pf_runtime* runtime);

// Copies between tensors of one type and shape that do not overlap, with any
// strides, on one device or between the CPU and a GPU. It waits for the stream
// if it involves both.
pf_error* pf_copy(pf_runtime* runtime, const pf_tensor* from,
                  const pf_tensor* to, void* stream);

// A dense tensor that owns its memory, for a host that has no GPU memory.
typedef struct pf_buffer pf_buffer;

pf_error* pf_buffer_create(pf_runtime* runtime, const pf_spec* spec,
                           pf_device device, void* stream, pf_buffer** buffer);
// Waits for the GPU's work.
void pf_buffer_destroy(pf_buffer* buffer);
const pf_tensor* pf_buffer_tensor(const pf_buffer* buffer);

// ---- Schemas ----

enum {
  PF_PORT_OPTIONAL = 1,  // This and all later ports may be left out.
  PF_PORT_REPEATED = 2,  // The last port stands for any number of tensors.
  // Integers that decide or record shapes. Keep such a tensor on the CPU,
  // whatever the operator's device, or else the call has to wait for it.
  PF_PORT_SIZES = 4
};

// One input or output.
typedef struct pf_port {
  const char* name;
  const char* doc;
  uint32_t flags;
} pf_port;

enum {
  PF_ARG_INT = 0,
  PF_ARG_FLOAT = 1,
  PF_ARG_STRING = 2,
  PF_ARG_INTS = 3,
  PF_ARG_FLOATS = 4,
  PF_ARG_INT_OR_FLOAT = 5,
  PF_ARG_INT_OR_STRING = 6
};

enum { PF_ARG_REQUIRED = 1 };

typedef struct pf_arg {
  const char* name;
  const char* doc;
  int32_t type;
  uint32_t flags;
  const char* default_value;  // As text. Null means zero or empty.
} pf_arg;

enum { PF_SCHEMA_CPU = 1, PF_SCHEMA_CUDA = 2, PF_SCHEMA_GRADIENT = 4 };

typedef struct pf_schema {
  size_t struct_size;
  const char* type;
  const char* doc;
  uint32_t flags;  // The devices that it runs on; whether it has a gradient.
  const char* const* aliases;
  size_t alias_count;
  const pf_port* inputs;
  size_t input_count;
  const pf_port* outputs;
  size_t output_count;
  const pf_arg* args;
  size_t arg_count;
} pf_schema;

// Null past the last one. Operators registered later come at the end.
const pf_schema* pf_schema_at(const pf_runtime* runtime, size_t index);

// By type or alias.
pf_error* pf_schema_find(const pf_runtime* runtime, const char* type,
                         const pf_schema** schema);

// ---- Operators ----

typedef struct pf_op pf_op;

// What an OperatorDef names, for a host that cannot parse one.
typedef struct pf_op_info {
  size_t struct_size;
  const char* type;
  const char* const* inputs;
  size_t input_count;
  const char* const* outputs;
  size_t output_count;
} pf_op_info;

// It runs on `device`, whatever the definition's device_option says.
pf_error* pf_op_create(pf_runtime* runtime, pf_bytes operator_def,
                       pf_device device, pf_op** op);
void pf_op_destroy(pf_op* op);
const pf_op_info* pf_op_describe(const pf_op* op);

// Reads only the inputs' types and shapes, and the values of PF_PORT_SIZES
// ones.
pf_error* pf_op_infer(pf_op* op, const pf_tensor* inputs, size_t input_count,
                      pf_spec* outputs, size_t output_count, void* stream);

// Reads the same. Brings this thread to the steady state for dense tensors of
// those shapes, searching if the definition asks for it. To that end it runs
// the operator once, on zeros in memory of its own.
pf_error* pf_op_prepare(pf_op* op, const pf_tensor* inputs, size_t input_count,
                        void* stream);

// The outputs must be as pf_op_infer gives them. They may overlap the inputs,
// at the cost of a copy unless the definition names the same blob for both, but
// not each other.
pf_error* pf_op_run(pf_op* op, const pf_tensor* inputs, size_t input_count,
                    const pf_tensor* outputs, size_t output_count,
                    void* stream);

// ---- Gradients ----

typedef struct pf_gradient {
  size_t struct_size;
  const pf_bytes* operator_defs;  // Binary, in the order in which to run them.
  size_t operator_count;
  // The blob that then holds each input's gradient; "" if it has none.
  const char* const* input_gradients;
  size_t input_count;
} pf_gradient;

// `output_gradients` names the blob with each output's gradient, "" for none.
// If it is null, the gradient of Y is Y_grad. That of an input X is X_grad,
// unless an existing blob already is it.
pf_error* pf_gradient_create(const pf_runtime* runtime, pf_bytes operator_def,
                             const char* const* output_gradients,
                             size_t output_count, const pf_gradient** gradient);
void pf_gradient_destroy(const pf_gradient* gradient);

// ---- The host's own operators ----

// The arguments of one definition, already checked against its schema. One that
// is absent reads as its default. Good during the callback that receives it. A
// null one has no arguments.
typedef struct pf_args pf_args;

int32_t pf_args_has(const pf_args* args, const char* name);
int64_t pf_args_int(const pf_args* args, const char* name);
double pf_args_float(const pf_args* args, const char* name);
// Ends in a zero, which the optional `size` does not count. Null if out of
// memory.
const char* pf_args_string(const pf_args* args, const char* name, size_t* size);
const int64_t* pf_args_ints(const pf_args* args, const char* name,
                            size_t* count);
const float* pf_args_floats(const pf_args* args, const char* name,
                            size_t* count);

// Several threads may be in these at once, but only one for each `state`. The
// library destroys an error that they return. They may call the library, except
// on the handle that is calling them.
typedef struct pf_op_callbacks {
  size_t struct_size;
  void* user_data;
  // Checks the inputs, which have only a type and shape; describes the outputs.
  pf_error* (*infer)(void* user_data, const pf_args* args,
                     const pf_tensor* inputs, size_t input_count,
                     pf_spec* outputs, size_t output_count);
  // The tensors are dense, have no byte_offset, and may have no elements. Their
  // device is current. On a GPU, queue all work on `stream`.
  pf_error* (*run)(void* user_data, void* state, const pf_args* args,
                   const pf_tensor* inputs, size_t input_count,
                   const pf_tensor* outputs, size_t output_count, void* stream);
  // Optional. Make and destroy the `state` of one instance of the operator.
  pf_error* (*create)(void* user_data, const pf_args* args, void** state);
  void (*destroy)(void* user_data, void* state);
} pf_op_callbacks;

// Adds a type for pf_op_create and nets. Both structs are copied. The callbacks
// serve each device in the schema's flags, until the runtime and all that was
// made from it are destroyed. PF_SCHEMA_GRADIENT and PF_PORT_SIZES are refused.
pf_error* pf_op_register(pf_runtime* runtime, const pf_schema* schema,
                         const pf_op_callbacks* callbacks);

// ---- Nets ----

// A NetDef and its weights, which threads share.
typedef struct pf_net pf_net;

// What one thread needs to run a net: its activations and CUDA graphs.
typedef struct pf_session pf_session;

enum {
  PF_NET_AS_WRITTEN =
      1,  // Skips the passes that fold, fuse and choose layouts.
  // Launches each operator. Otherwise a session on a GPU records CUDA graphs in
  // its first run of some shapes, and replays them, unless the runtime has a
  // `cuda_allocator`. After other shapes it may have to record again.
  PF_NET_NO_CUDA_GRAPH = 2,
  // With PF_NET_AS_WRITTEN. `weights` are read where they lie, so they must be
  // dense, on the net's device, and unchanged for as long as it runs. The net
  // may not update them.
  PF_NET_BORROW_WEIGHTS = 4
};

typedef struct pf_net_options {
  size_t struct_size;
  pf_bytes init_net;  // Optional. Run once; what it writes are weights.
  // Optional. More weights, from the CPU or the net's device. They are copied,
  // and replace the init net's.
  const pf_named_tensor* weights;
  size_t weight_count;
  // Optional. "NAME=VALUE,...", set on every operator that has that argument.
  const char* op_args;
  uint32_t flags;
  // Optional. float16 or bfloat16, in which to compute float32 layers. float32
  // leaves them as they are.
  pf_dtype precision;
  // Optional. The path of a safetensors or TensorProtos file of more weights.
  // They replace the init net's, and `weights` replace them.
  const char* weights_file;
  // Optional. The file that the net was read from. An ONNX model needs it if
  // its weights are in other files, which must then be in that file's folder.
  const char* net_path;
} pf_net_options;

typedef struct pf_net_info {
  size_t struct_size;
  const char* const* inputs;  // What the net reads, less the weights.
  size_t input_count;
  // Its external outputs, or else the first output of its last operator.
  const char* const* outputs;
  size_t output_count;
  // The weights that it updates, and the sums that it accumulates.
  const char* const* state;
  size_t state_count;
} pf_net_info;

// `net_def` is a Caffe2 net or an ONNX model: the content tells which. Weights
// that it holds are replaced by those of the options.
//
// It runs on `device`, whatever its device options say. Waits for `stream`, on
// which it makes the weights. `options` may be null. The net is optimized at
// the first run with inputs of some names, types and ranks.
pf_error* pf_net_create(pf_runtime* runtime, pf_bytes net_def,
                        const pf_net_options* options, pf_device device,
                        void* stream, pf_net** net);
void pf_net_destroy(pf_net* net);
const pf_net_info* pf_net_describe(const pf_net* net);

// Sessions share the weights that the net only reads. Of those that it also
// writes, as training does, each has a copy that lasts from run to run.
pf_error* pf_session_create(const pf_net* net, pf_session** session);
void pf_session_destroy(pf_session* session);

// The inputs are on the CPU or the net's device, and are never written. One may
// stand in for a weight during this run, as for an init net's placeholder.
pf_error* pf_session_run(pf_session* session, const pf_named_tensor* inputs,
                         size_t input_count, void* stream);

// Likewise, but all of the net's outputs go straight into the host's tensors.
// Those must be dense, on the net's device, and overlap no other tensor. The
// operators are launched one by one. With a host's allocator, the activations
// are only borrowed for the run, so that many sessions can share that memory.
pf_error* pf_session_run_into(pf_session* session,
                              const pf_named_tensor* inputs, size_t input_count,
                              const pf_named_tensor* outputs,
                              size_t output_count, void* stream);

// Views one of the net's outputs, for reading on the last run's stream. It is
// dense, and good until the session's next run, which may take it as an input.
pf_error* pf_session_output(const pf_session* session, const char* name,
                            pf_tensor* output);

// Writes the net as it was loaded, with `op_args`, and with its weights as this
// session has them. They go into the same file, unless `weights_path` names a
// safetensors file. Waits for `stream`. On failure neither file changes.
pf_error* pf_session_save(const pf_session* session, const char* path,
                          const char* weights_path, void* stream);

enum { PF_WEIGHTS_SAFETENSORS = 0, PF_WEIGHTS_INIT_NET = 1 };

// Likewise for the weights alone.
pf_error* pf_session_save_weights(const pf_session* session, const char* path,
                                  int32_t format, void* stream);

enum { PF_OPTIMIZER_NONE = 0, PF_OPTIMIZER_SGD = 1, PF_OPTIMIZER_ADAM = 2 };

typedef struct pf_training_options {
  size_t struct_size;
  const char* loss;  // The blob whose sum is to fall.
  // By default, each constant float weight that has an axis and that a gradient
  // reaches.
  const char* const* parameters;
  size_t parameter_count;
  // With none, nothing is updated, and each gradient is an output:
  // PARAMETER_grad.
  int32_t optimizer;
  // It becomes the weight "learning_rate", for which an input may stand in.
  float learning_rate;
  float weight_decay;  // This times a parameter is added to its gradient.
  // For SGD.
  float momentum;
  int32_t nesterov;
  // For Adam, as its operator has them.
  float beta1;
  float beta2;
  float epsilon;
  // The inputs of some step. With them, both directions run channels-last and
  // in the net's precision, with fused norms. Later batches may have other
  // sizes.
  const pf_named_tensor* example;
  size_t example_count;
} pf_training_options;

// Makes a net that takes one training step in each run, and whose first output
// is the loss before that step. It starts from copies of the session's weights,
// with the same options. Waits for `stream`. Undo it with pf_net_destroy.
pf_error* pf_net_create_training(const pf_session* session,
                                 const pf_training_options* options,
                                 void* stream, pf_net** net);

typedef struct pf_operator_time {
  const char* type;
  const char* name;  // Its own, or its first output's.
  double microseconds;
} pf_operator_time;

// Each time is a median.
typedef struct pf_profile {
  size_t struct_size;
  double microseconds;                // Of a whole run, by the host's clock.
  const pf_operator_time* operators;  // Those of the optimized net, in order.
  size_t operator_count;
  size_t activation_bytes;
} pf_profile;

// Runs the net many times on the default stream, in a session of its own.
pf_error* pf_profile_create(const pf_net* net, const pf_named_tensor* inputs,
                            size_t input_count, const pf_profile** profile);
void pf_profile_destroy(const pf_profile* profile);

#ifdef __cplusplus
}  // extern "C"
#endif

// NOLINTEND(modernize-use-using)

#endif  // PORTAFILTER_H_
