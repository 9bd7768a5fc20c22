#include "checkpoint/hub/gguf_files.h"

#include <algorithm>
#include <set>

#include "base/ascii.h"
#include "base/error.h"
#include "base/split_files.h"

namespace braid::hub {
namespace {

// The first part of each model, shortest first.
std::vector<std::string> models_among(const std::vector<std::string>& names) {
  std::vector<std::string> models;
  std::set<std::string> seen;
  for (const std::string& name : names) {
    if (!name.ends_with(".gguf") || lower_case(name).find("mmproj") != std::string::npos) continue;
    if (seen.insert(without_split_suffix(name)).second) models.push_back(split_parts(name).front());
  }
  std::ranges::sort(models, {},
                    [](const std::string& name) { return std::pair(without_split_suffix(name).size(), name); });
  return models;
}

}  // namespace

// The type must stand between separators. "Q4_K" is not in "Q4_K_M", nor "F16" in "BF16".
bool is_named_as(const std::string& name, const std::string& type) {
  const std::string word = lower_case(type);
  const std::string text = "/" + lower_case(without_split_suffix(name)) + "/";
  for (std::size_t at = text.find(word, 1); at != std::string::npos; at = text.find(word, at + 1)) {
    if (std::string_view("/-._").find(text[at - 1]) != std::string::npos &&
        std::string_view("/-.").find(text[at + word.size()]) != std::string::npos) {
      return true;
    }
  }
  return false;
}

std::vector<std::string> choose_gguf(const std::vector<std::string>& names, const std::string& wanted) {
  if (std::ranges::count(names, wanted) > 0 && wanted.ends_with(".gguf")) return split_parts(wanted);
  for (const std::string& name : models_among(names)) {
    const bool matches = wanted.ends_with(".gguf")
                             ? ("/" + without_split_suffix(name)).ends_with("/" + without_split_suffix(wanted))
                             : is_named_as(name, wanted);
    if (matches) return split_parts(name);
  }
  return {};
}

std::string list_gguf(const std::vector<std::string>& names) {
  std::string list;
  for (const std::string& name : models_among(names)) list += (list.empty() ? "" : ", ") + name;
  return printable(list, 2000);
}

}  // namespace braid::hub
