#include "checkpoint/gguf/rotation_keys.h"

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <set>

#include "base/error.h"
#include "base/numbers.h"
#include "checkpoint/config.h"
#include "checkpoint/rotation.h"

namespace braid::gguf {
namespace {

constexpr std::string_view kRotationPrefix = "prism.hadamard.";
constexpr std::array kRotationKeys{"version",      "tied_output", "block_size",  "transform",    "axis",
                                   "sign_mode",    "sign_widths", "sign_values", "weight_names", "inverse_weight_names",
                                   "gdn_v_grouped"};
// Those for which the keys have a meaning.
constexpr std::array kRotatedArchitectures{"llama", "qwen3", "qwen3moe", "qwen35", "qwen35moe", "qwen3next"};

std::string rotation_key(std::string_view name) { return fmt::format("{}{}", kRotationPrefix, name); }

class RotationReader {
 public:
  explicit RotationReader(Config keys) : keys_(std::move(keys)), architecture_(keys_.text("general.architecture")) {
    keys_.size(rotation_key("version"), 2);
    if (std::ranges::count(kRotatedArchitectures, architecture_) == 0)
      keys_.refuse(rotation_key("version"), fmt::format("has no meaning for \"{}\"", printable(architecture_)));
    block_ = keys_.size(rotation_key("block_size"), kMaxRotationBlock);
    if (!std::has_single_bit(static_cast<unsigned>(block_)))
      keys_.refuse(rotation_key("block_size"), fmt::format("must be a power of two, found {}", block_));
    expect("transform", "normalized-sylvester-walsh-hadamard");
    expect("axis", "input-last-dimension");
    has_signs_ = keys_.text(rotation_key("sign_mode")) != "identity";
    if (has_signs_) read_signs();
  }

  // An embedding's rows have been through the same as those of any matrix.
  void mark(std::vector<Tensor>& tensors) {
    for (const std::string& key : {rotation_key("weight_names"), rotation_key("inverse_weight_names")}) {
      if (key.ends_with("inverse_weight_names") && !keys_.has(key)) continue;
      const std::vector<std::string> listed = keys_.texts(key);
      std::set<std::string> names(listed.begin(), listed.end());
      for (Tensor& tensor : tensors) {
        if (names.erase(tensor.name) != 0) tensor.rotation = rotation_for(tensor);
      }
      if (!names.empty()) keys_.refuse(key, fmt::format("names '{}', which the file lacks", printable(*names.begin())));
    }
  }

 private:
  void expect(std::string_view name, std::string_view value) const {
    if (const std::string found = keys_.text(rotation_key(name)); found != value)
      keys_.refuse(rotation_key(name), fmt::format("must be \"{}\", found \"{}\"", value, printable(found)));
  }

  void read_signs() {
    expect("sign_mode", "explicit");
    const std::string key = rotation_key("sign_values");
    const Json* values = keys_.raw(key);
    const auto is_sign = [](const Json& value) { return value == 1 || value == -1; };
    if (values == nullptr || !values->is_array() || !std::all_of(values->begin(), values->end(), is_sign))
      keys_.refuse(key, "must be a list of 1 and -1");
    std::size_t first = 0;
    for (const int width : keys_.ids(rotation_key("sign_widths"))) {
      if (first + width > values->size() || signs_.contains(width)) break;
      std::vector<std::uint32_t>& bits = signs_[width];
      bits.resize(divide_up(width, 32));
      for (int index = 0; index < width; ++index) bits[index / 32] |= ((*values)[first++] == 1 ? 0U : 1U) << index % 32;
    }
    if (first != values->size()) keys_.refuse(key, "must have one row of signs for each of 'sign_widths'");
  }

  // Matrices that read the same input share one, and so that input is rotated once.
  std::shared_ptr<const Rotation> rotation_for(const Tensor& tensor) {
    const std::int64_t width = tensor.shape.back();
    if (tensor.shape.size() < 2 || width == 0 || width > kMaxExtent || width % block_ != 0) {
      tensor.refuse(fmt::format("is rotated in blocks of {}, but has the shape {}", block_, to_string(tensor.shape)));
    }
    if (has_signs_ && !signs_.contains(width))
      keys_.refuse(rotation_key("sign_widths"),
                   fmt::format("lacks {}, the width of '{}'", width, printable(tensor.name)));
    // A DeltaNet's value heads cycle through the key heads, but a rotated output matrix has them in runs.
    const bool gathers =
        tensor.name.ends_with(".ssm_out.weight") && keys_.flag_or(rotation_key("gdn_v_grouped"), false);
    std::shared_ptr<const Rotation>& shared = rotations_[{width, gathers}];
    if (shared) return shared;
    Rotation rotation{.block = block_, .negated = signs_[width]};
    if (gathers) {
      const int value_heads = keys_.size(architecture_ + ".ssm.time_step_rank");
      rotation.runs = keys_.size(architecture_ + ".ssm.group_count");
      rotation.head_size = static_cast<int>(width / value_heads);
      if (width % value_heads != 0 || value_heads % rotation.runs != 0)
        tensor.refuse(fmt::format("cannot hold {} value heads for {} key heads", value_heads, rotation.runs));
    }
    return shared = std::make_shared<const Rotation>(std::move(rotation));
  }

  Config keys_;
  std::string architecture_;
  int block_ = 0;
  bool has_signs_ = false;
  std::map<std::int64_t, std::vector<std::uint32_t>> signs_;  // by width
  std::map<std::pair<std::int64_t, bool>, std::shared_ptr<const Rotation>> rotations_;
};

}  // namespace

void take_rotation_keys(File& file, const std::string& source) {
  if (find_member(file.metadata, rotation_key("version")) == nullptr) return;
  Json keys = Json::object();
  for (const auto& [key, value] : file.metadata.get_ref<const Json::object_t&>()) {
    if (!key.starts_with("tokenizer.")) keys.get_ref<Json::object_t&>().emplace_back(key, value);
  }
  RotationReader(Config(std::move(keys), source)).mark(file.tensors);
  for (const char* name : kRotationKeys) file.metadata.erase(rotation_key(name));
}

}  // namespace braid::gguf
