// A model as its config describes it. It has no weights until the executor loads them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "braid/options.h"
#include "plan/state.h"

namespace braid {

class Model {
 public:
  // Reads `folder`/config.json and nothing else. Throws kBadCheckpoint.
  static Model from_config(const std::filesystem::path& folder, DType dtype);

  const std::string& model_type() const;
  int vocab_size() const;
  int max_positions() const;
  const std::vector<TokenId>& eos_tokens() const;  // the config's own, at both of its levels
  std::vector<std::string> layer_types() const;    // "linear_attention", "full_attention"
  LayerStates states() const;
  std::uint64_t weight_bytes() const;  // once loaded; an upper bound for DType::kFloat32
};

}  // namespace braid
