// `braid inspect`: what a model keeps for each request, from its config and its headers.
#pragma once

#include <string>

#include "braid/options.h"

namespace braid::cli {

struct InspectCommand {
  std::string model;
  LoadOptions load;
  bool json = false;
};

int inspect(const InspectCommand& command);

}  // namespace braid::cli
