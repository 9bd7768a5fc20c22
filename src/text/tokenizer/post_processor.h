// The tokens that a tokenizer puts around a text, such as Llama 3's BOS.
#pragma once

#include <vector>

#include "braid/options.h"
#include "text/tokenizer/setting.h"

namespace braid::tokenizer {

struct Frame {
  std::vector<TokenId> before;
  std::vector<TokenId> after;
};

// Reads `post_processor`, of either file version. Throws kBadCheckpoint.
Frame read_post_processor(const Setting& processor);

}  // namespace braid::tokenizer
