// The BRAID_* variables. Each is only the default of its flag, and one that is blank counts as not set.
#pragma once

#include <optional>

#include "cli/flags/words.h"

namespace braid::cli {

// Without the white space around it.
std::optional<std::string> read_variable(const char* variable);
bool is_set_but_blank(const char* variable);

// As run_apart(), if the variable is set. An error names it.
void apply_variable(const char* variable, CLI::Option& option);

// Puts BRAID_MODEL among the words, if they need a model and name none. Returns whether it did.
bool add_model_from_variable(CommandLine& line);

// For the end of a message: " (BRAID_HOST is 'x')". Empty if it is not set.
std::string quote_variable(const char* variable);

}  // namespace braid::cli
