#include "cli/flags/variables.h"

#include <cstdlib>
#include <filesystem>

#include "base/ascii.h"

namespace braid::cli {
namespace {

constexpr std::size_t kShownValueBytes = 4096;

// As opposed to a prompt. In doubt it is one, since that mistake ends in an error and the other in a wrong answer.
bool looks_like_model(const std::string& word) {
  std::error_code ignored;
  if (std::filesystem::exists(word, ignored)) return true;
  if (word.starts_with("./") || word.starts_with("../") || word.ends_with(".gguf")) return true;
  const bool has_tag = contains(word, ":") && !word.ends_with(':');  // as Ollama's names do
  return (has_tag || contains(word, "/")) && word.find_first_of(kSpace) == std::string::npos;
}

bool needs_model(const CommandLine& line) {
  const CLI::App& command = *line.command;
  const bool deletes = command.get_name() == "rm" || command.get_name() == "cache";
  if (deletes || command.get_option_no_throw("MODEL") == nullptr) return false;
  if (line.flags.contains("--config") || line.flags.contains("--force-model")) return false;
  return line.arguments.empty() || (takes_texts(command) && !looks_like_model(line.arguments.front()));
}

}  // namespace

std::optional<std::string> read_variable(const char* variable) {
  const char* const value = std::getenv(variable);
  if (value == nullptr || is_blank(value)) return std::nullopt;
  return std::string(trimmed(value));
}

bool is_set_but_blank(const char* variable) { return std::getenv(variable) != nullptr && !read_variable(variable); }

void apply_variable(const char* variable, CLI::Option& option) try {
  if (const std::optional<std::string> value = read_variable(variable)) run_apart(option, *value);
} catch (const Error& error) {
  refuse("{}, the default of {}", variable, error.what());
}

bool add_model_from_variable(CommandLine& line) {
  const std::optional<std::string> model = read_variable("BRAID_MODEL");
  if (!model || !needs_model(line)) return false;
  if (model->starts_with('-')) refuse("BRAID_MODEL: expected a model, found '{}'", printable(*model));
  line.words.insert(line.words.begin() + 1, *model);
  return true;
}

std::string quote_variable(const char* variable) {
  const std::optional<std::string> value = read_variable(variable);
  return value ? fmt::format(" ({} is '{}')", variable, printable(*value, kShownValueBytes)) : "";
}

}  // namespace braid::cli
