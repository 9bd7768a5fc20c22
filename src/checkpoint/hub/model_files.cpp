#include "checkpoint/hub/model_files.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/json.h"
#include "checkpoint/hub/names.h"

namespace braid::hub {
namespace {

constexpr const char* kTokenizerFile = "tokenizer.json";

std::set<std::string> shard_names(const std::filesystem::path& index_path) {
  const Json index = read_json_object(index_path);
  const Json* weight_map = find_member(index, "weight_map");
  if (weight_map == nullptr || !weight_map->is_object()) {
    fail(ErrorKind::kBadCheckpoint, "{}: 'weight_map' must be an object", index_path.string());
  }
  std::set<std::string> names;
  for (const auto& [tensor, shard] : weight_map->get_ref<const Json::object_t&>()) {
    if (!shard.is_string() || !is_safe_path(shard.get_ref<const std::string&>())) {
      fail(ErrorKind::kBadCheckpoint, "{}: the shard of '{}' must be a file inside the model's folder, found {}",
           index_path.string(), printable(tensor), describe(shard));
    }
    names.insert(shard.get<std::string>());
  }
  return names;
}

}  // namespace

std::optional<std::string> obtain_config(const Obtain& obtain) {
  if (!obtain(kConfigFile)) return kConfigFile;
  // Each says something of the weights, for which the model may be refused.
  for (const char* name : {"adapter_config.json", "hf_quant_config.json", "hadamard_packing.json"}) obtain(name);
  return std::nullopt;
}

std::optional<std::string> obtain_text_files(const Obtain& obtain) {
  if (!obtain(kTokenizerFile) && !obtain("tiktoken.model") && !obtain("qwen.tiktoken")) return kTokenizerFile;
  obtain("tokenizer_config.json");
  obtain("generation_config.json");
  obtain("decision.json");
  obtain("preprocessor_config.json");
  obtain("processor_config.json");
  if (!obtain("chat_template.jinja")) obtain("chat_template.json");
  return std::nullopt;
}

std::vector<std::string> weight_files(const std::filesystem::path& folder, const Obtain& obtain) {
  if (!obtain(kIndexFile)) return {kWeightsFile};
  const std::set<std::string> shards = shard_names(folder / kIndexFile);
  return {shards.begin(), shards.end()};
}

bool lists_safetensors(const std::vector<std::string>& names) {
  const auto is_shard = [](const std::string& name) { return name.ends_with(".safetensors"); };
  return std::ranges::count(names, kWeightsFile) > 0 ||
         (std::ranges::count(names, kIndexFile) > 0 && std::ranges::any_of(names, is_shard));
}

}  // namespace braid::hub
