// Schemas in the form of the C interface.
#ifndef PORTAFILTER_HOSTS_C_SCHEMA_LIST_H_
#define PORTAFILTER_HOSTS_C_SCHEMA_LIST_H_

#include <deque>
#include <mutex>
#include <string>
#include <vector>

#include "core/registry.h"
#include "core/schema.h"
#include "hosts/c/portafilter.h"

namespace portafilter {

// All but the functions.
StatusOr<Schema> SchemaOf(const pf_schema& schema);

// Any thread may call it. What it returns keeps its address.
class SchemaList {
 public:
  // `schema` is the registry's own, and has its implementations.
  void Add(const Schema& schema, const Registry& registry);

  // Both return null if there is none.
  const pf_schema* At(size_t index) const;
  const pf_schema* Find(const Schema& schema) const;

 private:
  struct Entry {
    Entry(const Schema& schema, uint32_t flags);

    const Schema* source;
    std::vector<const char*> aliases;
    std::vector<pf_port> inputs;
    std::vector<pf_port> outputs;
    std::deque<std::string> defaults;
    std::vector<pf_arg> args;
    pf_schema view;
  };

  mutable std::mutex mutex_;
  std::deque<Entry> entries_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_HOSTS_C_SCHEMA_LIST_H_
