// OpenAI's requests, checked and translated. Both throw kInvalidArgument or kPromptTooLong.
#pragma once

#include "api/generation.h"
#include "engine/engine.h"

namespace braid::api {

// The most choices of one request, over all of its prompts.
inline constexpr int kMaxRequestChoices = 16384;

Generation read_chat_completion(const Json& body, const Engine& engine, const std::string& model);
Generation read_text_completion(const Json& body, const Engine& engine, const std::string& model);

}  // namespace braid::api
