// Chat templates for Ollama's files. Ollama renders chats itself, so many of them have none.
#pragma once

#include <string>

#include "checkpoint/config.h"

namespace braid::gguf {

// By the tags in the vocabulary. Empty for a file of another converter, in which no template means a base model.
std::string find_stock_template(const Config& metadata);

}  // namespace braid::gguf
