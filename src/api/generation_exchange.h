// One generation in flight: the engine's output on one side, and the bytes of a reply on the other.
#pragma once

#include "api/exchange.h"
#include "api/generation.h"
#include "api/model_host.h"

namespace braid::api {

// So many choices of one request are in the engine at once, so that a long list of prompts shuts nobody out.
inline constexpr int kWindowChoices = 64;
// The most logprobs that one request may ask for over its prompts.
inline constexpr std::int64_t kMaxPromptLogprobs = 1 << 21;

// Throws what the engine would throw for any of its prompts.
void check_generation(const Generation& generation, const Engine& engine);
// Submits the first few prompts. The model is ready, and so is the grammar.
std::unique_ptr<Exchange> start_generation(std::shared_ptr<const Claim> claim, Generation generation, Notify notify);

}  // namespace braid::api
