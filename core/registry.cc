#include "core/registry.h"

#include <algorithm>
#include <mutex>
#include <set>

#include "proto/net.pb.h"

namespace portafilter {
namespace {

// In lower case, and without the suffix that every gradient shares.
std::string StemOf(std::string_view type) {
  constexpr std::string_view kSuffix = "gradient";
  std::string stem = ToLower(type);
  if (stem.ends_with(kSuffix)) stem.resize(stem.size() - kSuffix.size());
  return stem;
}

// Whether `word` may be a slip of the fingers for `type`: the same letters, or
// one fewer in a long name. Any other near name is more likely an operator that
// we lack, as Sub is beside Sum and Elu beside Relu, and following the hint
// would compute something else.
bool MayBeMistyped(std::string_view word, std::string_view type) {
  constexpr size_t kLongName = 6;
  const std::string given = StemOf(word);
  const std::string known = StemOf(type);
  const std::set<char> given_letters(given.begin(), given.end());
  const std::set<char> known_letters(known.begin(), known.end());
  return given_letters == known_letters ||
         (known.size() >= kLongName && given.size() + 1 == known.size() &&
          std::ranges::includes(known_letters, given_letters));
}

}  // namespace

Registry::Registry() { SetPreferredEngines(DeviceType::kCuda, {"CUDNN"}); }

Status Registry::AddSchema(Schema schema) {
  if (schema.type.empty() || !schema.infer) {
    return InvalidArgument("schema '", schema.type,
                           "' needs a type and shape inference");
  }
  std::vector<std::string> names = schema.aliases;
  names.push_back(schema.type);
  const auto shared = std::make_shared<const Schema>(std::move(schema));
  const std::unique_lock lock(mutex_);
  for (const std::string& name : names) {
    if (schemas_.contains(name)) {
      return InvalidArgument("operator type '", name,
                             "' is already registered");
    }
  }
  for (const std::string& name : names) schemas_[name] = shared;
  return OkStatus();
}

Status Registry::AddOperator(std::string_view type, DeviceType device,
                             OperatorFactory factory, std::string_view engine) {
  PF_ASSIGN_OR_RETURN(const Schema* schema, FindSchema(type));
  if (!factory) return InvalidArgument("the factory of ", type, " is empty");
  const std::unique_lock lock(mutex_);
  if (!factories_[{schema->type, device}]
           .emplace(engine, std::move(factory))
           .second) {
    return InvalidArgument(type, " is already registered on ", device,
                           " with engine '", engine, "'");
  }
  return OkStatus();
}

void Registry::SetPreferredEngines(DeviceType device,
                                   std::vector<std::string> engines,
                                   std::string_view type) {
  const std::unique_lock lock(mutex_);
  preferences_[{Canonical(type), device}] = std::move(engines);
}

StatusOr<const Schema*> Registry::FindSchema(std::string_view type) const {
  const std::shared_lock lock(mutex_);
  if (const auto found = schemas_.find(type); found != schemas_.end()) {
    return found->second.get();
  }
  std::vector<std::string> names;
  for (const auto& [name, schema] : schemas_) {
    if (MayBeMistyped(type, name)) names.push_back(name);
  }
  const auto nearest = NearestName(type, names);
  return NotFound("unknown operator type '", type, "'",
                  nearest ? StrCat(" (did you mean '", *nearest, "'?)") : "");
}

std::vector<const Schema*> Registry::Schemas() const {
  const std::shared_lock lock(mutex_);
  std::vector<const Schema*> schemas;
  for (const auto& [name, schema] : schemas_) {
    if (name == schema->type) schemas.push_back(schema.get());
  }
  return schemas;
}

std::vector<std::string> Registry::Engines(std::string_view type,
                                           DeviceType device) const {
  const std::shared_lock lock(mutex_);
  std::vector<std::string> engines;
  if (const auto found = factories_.find({Canonical(type), device});
      found != factories_.end()) {
    for (const auto& [engine, factory] : found->second) {
      engines.push_back(engine);
    }
  }
  return engines;
}

std::string Registry::Canonical(std::string_view type) const {
  const auto found = schemas_.find(type);
  return found == schemas_.end() ? std::string(type) : found->second->type;
}

std::vector<std::pair<std::string, OperatorFactory>> Registry::FactoriesToTry(
    const OperatorDef& def, DeviceType device) const {
  const std::shared_lock lock(mutex_);
  const std::string type = Canonical(def.type());
  const auto registered = factories_.find({type, device});
  if (registered == factories_.end()) return {};

  std::vector<std::string> engines = StrSplit(def.engine(), ',');
  for (const std::string& scope : {type, std::string()}) {
    if (const auto found = preferences_.find({scope, device});
        found != preferences_.end()) {
      engines.insert(engines.end(), found->second.begin(), found->second.end());
    }
  }
  engines.emplace_back();

  std::vector<std::pair<std::string, OperatorFactory>> factories;
  std::set<std::string> listed;
  for (const std::string& engine : engines) {
    const auto found = registered->second.find(engine);
    if (found != registered->second.end() && listed.insert(engine).second) {
      factories.emplace_back(*found);
    }
  }
  return factories;
}

StatusOr<Registry::Created> Registry::Create(const Arguments& args,
                                             DeviceType device) const {
  std::string refusals;
  // Factories run unlocked, as they may use the registry themselves.
  for (const auto& [engine, factory] : FactoriesToTry(args.def(), device)) {
    StatusOr<std::unique_ptr<Operator>> made = factory(args);
    if (made.ok() && *made == nullptr) {
      return InternalError("the factory of ", args.type(), " returned null");
    }
    if (made.ok()) return Created{*std::move(made), engine};
    if (made.status().code() != StatusCode::kUnsupported) return made.status();
    refusals += StrCat("; ", engine.empty() ? "the default engine" : engine,
                       " says: ", made.status());
  }
  return Unsupported("no engine runs ", args.type(), " on ", device, refusals);
}

}  // namespace portafilter
