#include "checkpoint/gguf/header.h"

#include <algorithm>

#include "base/error.h"

namespace braid::gguf {

Header::Header(const Config& file_metadata, const std::vector<Tensor>& tensors)
    : metadata(file_metadata), architecture(metadata.text("general.architecture")) {
  for (const Tensor& tensor : tensors) tensors_.emplace(tensor.name, &tensor);
}

std::string Header::key(std::string_view name) {
  applied_.emplace(name);
  return fmt::format("{}.{}", architecture, name);
}

std::string_view Header::either(std::initializer_list<std::string_view> names) const {
  const auto* found = std::ranges::find_if(
      names, [&](std::string_view name) { return metadata.has(fmt::format("{}.{}", architecture, name)); });
  return found == names.end() ? *names.begin() : *found;
}

void Header::copy(std::initializer_list<std::pair<std::string_view, const char*>> keys, Json& config) {
  for (const auto& [theirs, ours] : keys) {
    if (const Json* value = metadata.raw(key(theirs))) config[ours] = *value;
  }
}

const Json& Header::for_layer(std::string_view name, int layer) {
  const Json* value = metadata.raw(key(name));
  if (value == nullptr) metadata.refuse(key(name), "is missing");
  if (!value->is_array()) return *value;
  if (std::ssize(*value) < layer_count()) metadata.refuse(key(name), fmt::format("must list {} layers", layer_count()));
  return (*value)[layer];
}

bool Header::is_set_for(std::string_view name, int layer) {
  return has(name) && for_layer(name, layer) != false && for_layer(name, layer) != 0;
}

int Header::size_for(std::string_view name, int layer) {
  const Json& value = for_layer(name, layer);
  if (!value.is_number_integer() || value.get<double>() < 1 || value.get<double>() > kMaxExtent)
    metadata.refuse(key(name), fmt::format("must give layer {} a size, found {}", layer, describe(value)));
  return value.get<int>();
}

int Header::largest(std::string_view name) {
  const std::vector<int> values = metadata.ids(key(name));
  return values.empty() ? 0 : std::ranges::max(values);
}

const Tensor* Header::find(std::string_view name) const {
  const auto found = tensors_.find(name);
  return found == tensors_.end() ? nullptr : found->second;
}

const Tensor* Header::find(int layer, std::string_view part) const {
  return find(fmt::format("blk.{}.{}", layer, part));
}

const Tensor* Header::find_in_any_layer(std::string_view part) const {
  for (int layer = 0, count = layer_count(); layer < count; ++layer) {
    if (const Tensor* tensor = find(layer, part)) return tensor;
  }
  return nullptr;
}

std::int64_t Header::inputs_of(std::string_view part) const {
  const Tensor* tensor = find_in_any_layer(part);
  return tensor == nullptr ? 0 : tensor->shape.back();
}

std::vector<float> Header::read_pairs(const Tensor& tensor, int dimensions) {
  if (tensor.type == nullptr || tensor.type->is_quantized() || tensor.shape != Shape{dimensions / 2})
    tensor.refuse("must hold a float for each pair that RoPE turns");
  std::vector<std::byte> stored;
  std::vector<float> values;
  tensor.read_floats(0, tensor.shape[0], stored, values);
  return values;
}

int Header::layer_count() const {
  const int blocks = metadata.size(architecture + ".block_count", kMaxLayers);
  return blocks - metadata.count(architecture + ".nextn_predict_layers", blocks - 1);
}

}  // namespace braid::gguf
