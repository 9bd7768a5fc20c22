#include "cli/generate/row_source.h"

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "base/error.h"
#include "cli/generate/questions.h"

namespace braid::cli {
namespace {

std::string lower_case_extension(const std::string& path) {
  std::string extension = std::filesystem::path(path).extension();
  for (char& letter : extension) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return extension;
}

// The first three characters that are not white space.
std::string opening_of(std::string_view line) {
  std::string opening;
  for (const char byte : line) {
    if (byte != ' ' && byte != '\t') opening += byte;
    if (opening.size() == 3) break;
  }
  return opening;
}

}  // namespace

RowSource::RowSource(const GenerateCommand& command) : command_(command), format_(command.input_format) {
  if (!command.input) {
    const std::int64_t prompts = std::ssize(command.prompts);
    count_ = prompts == 0 ? command.samples.value_or(0) : std::min(prompts, command.samples.value_or(prompts));
    return;
  }
  input_.emplace(*command.input);
  if (!input_->can_rewind()) return;
  std::int64_t rows = 0;
  while (next()) ++rows;
  count_ = rows;
  taken_ = 0;
  input_->rewind();
}

std::optional<int> RowSource::descriptor() const { return input_ ? std::optional(input_->descriptor()) : std::nullopt; }

std::optional<Row> RowSource::next(const std::stop_token& stop) {
  if (taken_ == command_.samples || taken_ == count_) return std::nullopt;
  const std::int64_t index = taken_++;
  if (index < std::ssize(command_.prompts)) return Row{.text = command_.prompts[index]};
  return input_ ? next_line(stop) : Row{.text = built_in_question(index)};
}

std::optional<Row> RowSource::next_line(const std::stop_token& stop) {
  std::optional<Line> line = input_->next(stop);
  if (!line) return std::nullopt;
  if (format_ == InputFormat::kAuto) format_ = format_of(line->text);
  if (line->too_long) return Row{.kind = Row::Kind::kTooLong, .line = line->number};
  return Row{format_ == InputFormat::kText ? Row::Kind::kPlain : Row::Kind::kJson, std::move(line->text), line->number};
}

InputFormat RowSource::format_of(const std::string& first_line) const {
  const std::string extension = lower_case_extension(*command_.input);
  if (extension == ".jsonl" || extension == ".ndjson") return InputFormat::kJsonLines;

  const std::string opening = opening_of(first_line);
  const bool is_array = opening == "[" || opening == "[{" || opening == "[{\"";
  if (opening == "{" || is_array || (extension == ".json" && opening.starts_with('['))) {
    fail(ErrorKind::kInvalidArgument,
         "{}: expected a JSON object on each line, found {}. Convert it with jq -c '{}', or pass --input-format text",
         input_->name(), opening == "{" ? "one that spans lines" : "a JSON array", opening == "{" ? "." : ".[]");
  }
  if (extension == ".json") return InputFormat::kJsonLines;
  // In a file that says it is text, a prompt may well start by quoting some JSON.
  const auto has = [&](std::string_view key) { return first_line.find(key) != std::string::npos; };
  const bool is_row = opening.starts_with("{\"") && (extension != ".txt" || has("\"prompt\"") || has("\"messages\""));
  return is_row ? InputFormat::kJsonLines : InputFormat::kText;
}

}  // namespace braid::cli
