// The command line of `braid serve`, which is also that of `transformers serve`.
#pragma once

#include "cli/flags/section.h"
#include "cli/serve.h"

namespace braid::cli {

CLI::App* add_serve(CLI::App& parent, ServeCommand& command);

}  // namespace braid::cli
