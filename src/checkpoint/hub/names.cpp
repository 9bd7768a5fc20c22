#include "checkpoint/hub/names.h"

#include <algorithm>

#include "base/error.h"

namespace braid::hub {
namespace {

constexpr std::size_t kMaxRepositoryPartBytes = 96;  // the hub's own limit
constexpr std::size_t kMaxNameBytes = 200;           // leaves room for a suffix in a file system's 255

bool is_word_character(char c) {
  return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

// The hub forbids "--", which parts owner from name in the cache.
bool is_repository_part(std::string_view part) {
  return !part.empty() && part.size() <= kMaxRepositoryPartBytes && is_word_character(part.front()) &&
         is_word_character(part.back()) && part.find("--") == std::string_view::npos &&
         part.find("..") == std::string_view::npos &&
         std::ranges::all_of(part, [](char c) { return is_word_character(c) || c == '-' || c == '.'; });
}

}  // namespace

std::optional<ModelId> parse_model_id(std::string_view text) {
  const std::size_t colon = text.find(':');
  const std::string_view gguf = colon == std::string_view::npos ? "" : text.substr(colon + 1);
  if (colon != std::string_view::npos && !is_safe_path(gguf)) return std::nullopt;
  text = text.substr(0, colon);
  const std::size_t at = text.find('@');
  const std::string_view repository = text.substr(0, at);
  const std::string_view revision = at == std::string_view::npos ? "main" : text.substr(at + 1);
  const std::size_t slash = repository.find('/');
  if (slash == std::string_view::npos || !is_repository_part(repository.substr(0, slash)) ||
      !is_repository_part(repository.substr(slash + 1)) || !is_safe_path(revision)) {
    return std::nullopt;
  }
  return ModelId{std::string(repository), std::string(revision), std::string(gguf)};
}

ModelId require_model_id(std::string_view text) {
  std::optional<ModelId> id = parse_model_id(text);
  if (!id)
    fail_field("model", "must be a hub id of the form owner/name[@revision][:file], found \"{}\"", printable(text));
  return std::move(*id);
}

bool is_safe_name(std::string_view name) {
  const auto forbidden = [](unsigned char c) { return c < ' ' || c == 0x7f || c == '/' || c == '\\'; };
  return !name.empty() && name.size() <= kMaxNameBytes && name != "." && name != ".." &&
         std::ranges::none_of(name, forbidden);
}

std::string folder_name(std::string repository) {
  return "models--" + repository.replace(repository.find('/'), 1, "--");
}

std::optional<std::string> repository_of_folder(std::string folder) {
  constexpr std::string_view kPrefix = "models--";
  const std::size_t seam = folder.find("--", kPrefix.size());
  if (!folder.starts_with(kPrefix) || seam == std::string::npos) return std::nullopt;
  const std::optional<ModelId> id = parse_model_id(folder.replace(seam, 2, "/").substr(kPrefix.size()));
  return id ? std::optional(id->repository) : std::nullopt;
}

bool is_safe_path(std::string_view path) {
  for (std::size_t slash = path.find('/'); slash != std::string_view::npos; slash = path.find('/')) {
    if (!is_safe_name(path.substr(0, slash))) return false;
    path.remove_prefix(slash + 1);
  }
  return is_safe_name(path);
}

bool is_hex(std::string_view text, std::size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace braid::hub
