// The two callbacks of a DLPack export. They cannot be written in Python, since
// they may run while an exception is pending or after the interpreter has gone.
#include <portafilter.h>

// These are of CPython's stable ABI, so one build serves every version.
int Py_IsInitialized(void);
int PyGILState_Ensure(void);
void PyGILState_Release(int state);
void Py_DecRef(void* object);
int PyCapsule_IsValid(void* capsule, const char* name);
void* PyCapsule_GetPointer(void* capsule, const char* name);

// DLPack's DLManagedTensor.
typedef struct ManagedTensor {
  pf_tensor tensor;
  void* owner;  // A Python object that holds this struct and the memory.
  void (*deleter)(struct ManagedTensor* self);
} ManagedTensor;

const char pf_capsule_name[] = "dltensor";

void pf_managed_tensor_delete(ManagedTensor* managed) {
  if (!Py_IsInitialized()) return;
  const int state = PyGILState_Ensure();
  Py_DecRef(managed->owner);
  PyGILState_Release(state);
}

// A consumer renames the capsule, and then calls the deleter itself.
void pf_capsule_delete(void* capsule) {
  if (!PyCapsule_IsValid(capsule, pf_capsule_name)) return;
  pf_managed_tensor_delete(PyCapsule_GetPointer(capsule, pf_capsule_name));
}
