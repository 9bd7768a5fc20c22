// Reads a folder whose vocabulary is a tiktoken file: a line for each token, with its bytes in base64 and its id.
#pragma once

#include <filesystem>
#include <optional>

#include "base/json_fwd.h"
#include "text/tokenizer/tokenizer_file.h"

namespace braid::tokenizer {

std::optional<std::filesystem::path> find_tiktoken_file(const std::filesystem::path& folder);

// `config` is the folder's tokenizer_config.json, which lists the added tokens. Throws kBadCheckpoint.
TokenizerFile parse_tiktoken_file(const std::string& text, const std::filesystem::path& path, const Json& config);

}  // namespace braid::tokenizer
