// The `braid chat` command.
#pragma once

#include <string>

#include "api/generation.h"
#include "library/load.h"

namespace braid::cli {

struct ChatCommand {
  std::string model;
  LoadOptions load;
  ServingOptions serving;
  api::ApiSettings settings;
  SamplingOptions sampling;
  std::string system_prompt;
};

// Talks until the input ends, and returns the exit status.
int chat(const ChatCommand& command);

}  // namespace braid::cli
