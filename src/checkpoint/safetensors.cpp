#include "checkpoint/safetensors.h"

#include <simdjson.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/numbers.h"

namespace braid {
namespace {

namespace fs = std::filesystem;
using simdjson::dom::element;

constexpr std::uint64_t kMaxHeaderBytes = 100'000'000;  // the format's own limit
constexpr std::uint64_t kMaxElements = std::uint64_t{1} << 48;
constexpr std::size_t kMaxRank = 16;
constexpr const char* kSingleName = "model.safetensors";
constexpr const char* kIndexName = "model.safetensors.index.json";

template <class... Args>
[[noreturn]] void refuse(const fs::path& path, fmt::format_string<Args...> format, Args&&... args) {
  fail(ErrorKind::kBadCheckpoint, "{}: {}", path.string(), fmt::format(format, std::forward<Args>(args)...));
}

TensorType type_named(std::string_view name) {
  if (name == "F32") return TensorType::kFloat32;
  if (name == "F16") return TensorType::kFloat16;
  return name == "BF16" ? TensorType::kBfloat16 : TensorType::kUnsupported;
}

Shape read_counts(const Tensor& tensor, element entry, const char* key) {
  simdjson::dom::array list;
  if (entry[key].get(list) != simdjson::SUCCESS || list.size() > kMaxRank) {
    tensor.refuse(fmt::format("has no valid '{}' in the header", key));
  }
  Shape counts;
  for (const element item : list) {
    if (item.get(counts.emplace_back()) != simdjson::SUCCESS || counts.back() < 0) {
      tensor.refuse(fmt::format("has no valid '{}' in the header", key));
    }
  }
  return counts;
}

// `tensor` has its name and its file.
void read_entry(element entry, std::uint64_t data_start, Tensor& tensor) {
  std::string_view type_name;
  if (entry["dtype"].get(type_name) != simdjson::SUCCESS) tensor.refuse("has no valid 'dtype' in the header");
  tensor.type_name = printable(type_name);
  tensor.type = type_named(type_name);
  tensor.shape = read_counts(tensor, entry, "shape");
  const Shape range = read_counts(tensor, entry, "data_offsets");
  if (range.size() != 2 || range[0] > range[1]) tensor.refuse("has no valid 'data_offsets' in the header");
  tensor.offset = data_start + range[0];
  if (data_start + range[1] > tensor.file->size_bytes()) {
    refuse(tensor.file->path(), "the file is cut short: it has {} bytes, and tensor '{}' ends at byte {}",
           tensor.file->size_bytes(), printable(tensor.name, 200), data_start + range[1]);
  }
  std::uint64_t elements = 1;
  for (const std::int64_t extent : tensor.shape) {
    if (__builtin_mul_overflow(elements, extent, &elements) || elements > kMaxElements) tensor.refuse("is too large");
  }
  const std::uint64_t bytes = range[1] - range[0];
  if (tensor.type != TensorType::kUnsupported && bytes != stored_bytes(tensor.type, elements)) {
    tensor.refuse(fmt::format("has {} bytes, but {} of shape {} takes {}", bytes, tensor.type_name,
                              to_string(tensor.shape), stored_bytes(tensor.type, elements)));
  }
}

// The tensors that the index places in each shard.
std::map<std::string, std::set<std::string>> read_index(const fs::path& path) {
  simdjson::dom::parser parser;
  simdjson::dom::object weight_map;
  const simdjson::padded_string text(read_text_file(path, kMaxHeaderBytes));
  if (parser.parse(text)["weight_map"].get(weight_map) != simdjson::SUCCESS) {
    refuse(path, "expected JSON with an object 'weight_map'");
  }
  std::map<std::string, std::set<std::string>> shards;
  for (const auto [name, value] : weight_map) {
    std::string_view shard;
    const bool is_text = value.get(shard) == simdjson::SUCCESS && shard.find('\0') == std::string_view::npos;
    const fs::path relative = fs::path(shard).lexically_normal();
    if (!is_text || relative.empty() || relative.is_absolute() || *relative.begin() == "..") {
      refuse(path, "the shard of '{}' must be a file in the model's folder", printable(name, 200));
    }
    shards[relative.string()].emplace(name);
  }
  return shards;
}

std::vector<Tensor> read_shards(const fs::path& index) {
  std::vector<Tensor> tensors;
  for (auto& [shard, names] : read_index(index)) {
    const fs::path path = index.parent_path() / shard;
    if (!is_present(path)) refuse(index, "it names the shard '{}', which is missing", printable(shard, 200));
    for (Tensor& tensor : read_safetensors_header(path)) {
      if (names.erase(tensor.name) != 0) tensors.push_back(std::move(tensor));
    }
    // Saving a fine-tune drops the draft head, and may keep the old index.
    std::erase_if(names, [](const std::string& name) { return name.starts_with("mtp."); });
    if (!names.empty())
      refuse(path, "the index places '{}' here, but the file lacks it", printable(*names.begin(), 200));
  }
  return tensors;
}

// Fine-tunes put many things before the names, so the embedding shows what the prefix is.
std::string find_prefix(const std::vector<Tensor>& tensors, const std::string& source) {
  std::optional<std::string> shortest;
  for (const Tensor& tensor : tensors) {
    if (!tensor.name.ends_with(kEmbeddingName) || tensor.name.find("mtp.") != std::string::npos) continue;
    const std::string prefix = tensor.name.substr(0, tensor.name.size() - std::string_view(kEmbeddingName).size());
    if (!shortest || prefix.size() < shortest->size()) shortest = prefix;
  }
  if (!shortest) refuse(source, "tensor 'model.{}' is missing", kEmbeddingName);
  return *shortest;
}

}  // namespace

std::vector<Tensor> read_safetensors_header(const fs::path& path) {
  const auto file = std::make_shared<const InputFile>(path);
  std::uint64_t header_bytes = 0;
  if (file->size_bytes() < sizeof header_bytes)
    refuse(path, "the file is cut short: it has {} bytes", file->size_bytes());
  file->read(0, std::as_writable_bytes(std::span(&header_bytes, 1)));
  if (header_bytes > kMaxHeaderBytes) {
    refuse(path, "not a safetensors file: its header would take {}", format_bytes(header_bytes));
  }
  const std::uint64_t data_start = sizeof header_bytes + header_bytes;
  if (data_start > file->size_bytes()) {
    refuse(path, "the file is cut short: it has {} bytes, and its header ends at byte {}", file->size_bytes(),
           data_start);
  }

  simdjson::padded_string header(header_bytes);
  file->read(sizeof header_bytes, std::as_writable_bytes(std::span(header.data(), header_bytes)));
  simdjson::dom::parser parser;
  simdjson::dom::object entries;
  if (parser.parse(header).get(entries) != simdjson::SUCCESS) refuse(path, "its header is not a JSON object");
  std::vector<Tensor> tensors;
  for (const auto [name, entry] : entries) {
    if (name == "__metadata__") continue;
    Tensor tensor{.name = std::string(name), .file = file};
    read_entry(entry, data_start, tensor);
    tensors.push_back(std::move(tensor));
  }
  return tensors;
}

Checkpoint open_safetensors(const fs::path& folder) {
  const bool is_single = is_present(folder / kSingleName);
  if (!is_single && !is_present(folder / kIndexName)) {
    refuse(folder, "there are no weights: expected {} or {}", kSingleName, kIndexName);
  }
  const fs::path source = folder / (is_single ? kSingleName : kIndexName);
  std::vector<Tensor> tensors = is_single ? read_safetensors_header(source) : read_shards(source);

  Checkpoint checkpoint{.source = source.string(), .prefix = find_prefix(tensors, source)};
  for (Tensor& tensor : tensors) {
    const bool is_head = tensor.name.ends_with(kHeadName) && tensor.name.find("mtp.") == std::string::npos;
    if (!is_head && !tensor.name.starts_with(checkpoint.prefix)) continue;
    const std::string name = is_head ? kHeadName : tensor.name.substr(checkpoint.prefix.size());
    if (checkpoint.tensors.contains(name)) tensor.refuse("is there twice");
    checkpoint.tensors.emplace(name, std::move(tensor));
  }
  return checkpoint;
}

}  // namespace braid
