// The `braid serve` command.
#pragma once

#include <string>

#include "braid/options.h"

namespace braid::cli {

struct ServeCommand {
  std::string model;
  LoadOptions load;
  std::string host = "localhost";
  int port = 8000;  // 0 picks a free one
};

// Serves until SIGTERM or SIGINT, and returns the exit status. Throws if the port or the model cannot be had.
int serve(const ServeCommand& command);

}  // namespace braid::cli
