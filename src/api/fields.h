// Typed members of a request's JSON object. Null means absent. A wrong type throws kInvalidArgument, with the field.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"
#include "braid/options.h"

namespace braid::api {

// Throws unless `text` is JSON, and an object.
Json parse_object(std::string_view text);

std::optional<bool> read_flag(const Json& object, std::string_view key);
std::optional<int> read_integer(const Json& object, std::string_view key);  // beyond int, the nearest int
std::optional<float> read_number(const Json& object, std::string_view key);
std::optional<std::string> read_text(const Json& object, std::string_view key);
const Json* read_object(const Json& object, std::string_view key);

// A list of ids that are all inside the vocabulary.
std::vector<TokenId> to_tokens(const Json& list, std::string_view field, int vocab_size);

// Every setting that `object` has, over `options`, but for logprobs. The engine checks the ranges.
SamplingOptions read_sampling_options(const Json& object, SamplingOptions options = {});

}  // namespace braid::api
