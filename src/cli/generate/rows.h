// A row of the input as a request, and its result as a line of the output.
#pragma once

#include <string>

#include "cli/generate/result_window.h"
#include "cli/generate/row_source.h"
#include "engine/engine.h"

namespace braid::cli {

struct RowRequest {
  Prompt prompt;
  SamplingOptions options;
};

// A JSON row's own settings win over `options`. Throws Error if the engine would refuse it.
RowRequest read_row(const Row& row, const Engine& engine, const SamplingOptions& options, bool raw);

// The error of the first choice that has one, or null.
const std::string* error_of(const RowResult& result);

// A line for each choice, or one with the error.
std::string format_result(const RowResult& result);

}  // namespace braid::cli
