#include "text/tokenizer/tiktoken_file.h"

#include <algorithm>
#include <charconv>

#include "base/ascii.h"
#include "base/error.h"
#include "base/files.h"
#include "base/json.h"
#include "base/word_patterns.h"
#include "text/escapes.h"
#include "text/tokenizer/byte_level.h"
#include "text/tokenizer/setting.h"

namespace braid::tokenizer {
namespace {

std::optional<TokenId> parse_token_id(std::string_view digits) {
  TokenId id = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), id);
  const bool fits = error == std::errc() && end == digits.data() + digits.size() && id >= 0 && id <= kMaxTokenId;
  return fits ? std::optional(id) : std::nullopt;
}

// The model's own Python has the pattern, so it is known only by the family, unless the config repeats it.
std::string tiktoken_stages(const std::filesystem::path& path, const Setting& config) {
  const Json model = read_optional_json_object(path.parent_path() / "config.json");
  const Json* given = find_member(model, "model_type");
  const std::string type = given != nullptr && given->is_string() ? given->get<std::string>() : "";
  std::string_view pattern;
  if (type.starts_with("qwen")) pattern = word_patterns::kQwen2;
  if (type.starts_with("qwen3_5") || type.starts_with("qwen4")) pattern = word_patterns::kQwen35;
  if (type.starts_with("kimi")) pattern = word_patterns::kKimi;
  if (const Setting stated = config["pretokenize_regex"]) pattern = stated.text();
  if (pattern.empty()) {
    fail(ErrorKind::kBadCheckpoint,
         "{} does not say how text is split, and braid knows that only for Kimi and Qwen. Add a tokenizer.json, or "
         "'pretokenize_regex' to tokenizer_config.json",
         path.string());
  }
  return fmt::format(R"({{"model": {{"ignore_merges": true}}, "normalizer": {}, "decoder": {{"type": "ByteLevel"}},
      "pre_tokenizer": {{"type": "Sequence", "pretokenizers": [{{"type": "Split", "pattern": {{"Regex": {}}}}},
        {{"type": "ByteLevel", "add_prefix_space": false, "use_regex": false}}]}}}})",
                     type.starts_with("qwen") ? R"({"type": "NFC"})" : "null", dump_json(std::string(pattern)));
}

}  // namespace

std::optional<std::filesystem::path> find_tiktoken_file(const std::filesystem::path& folder) {
  for (const char* name : {"tiktoken.model", "qwen.tiktoken"}) {
    if (is_present(folder / name)) return folder / name;
  }
  return std::nullopt;
}

TokenizerFile parse_tiktoken_file(const std::string& text, const std::filesystem::path& path, const Json& config) {
  const std::string config_path = path.parent_path() / "tokenizer_config.json";
  const Setting settings(config, config_path);
  const auto added = settings["added_tokens_decoder"].members();
  const auto lines = static_cast<std::size_t>(std::ranges::count(text, '\n')) + 1;
  if (lines > kMaxTokenId) fail(ErrorKind::kBadCheckpoint, "{} has more than {} lines", path.string(), kMaxTokenId);
  Vocabulary vocabulary(lines + added.size());
  std::vector<ScoredToken> scored;
  for (std::size_t at = 0, number = 1; at < text.size(); ++number) {
    const std::size_t end = std::min(text.find('\n', at), text.size());
    const std::string_view line = trimmed(std::string_view(text).substr(at, end - at));
    at = end + 1;
    if (line.empty()) continue;
    const std::size_t space = std::min(line.find(' '), line.size());
    const std::optional<TokenId> id = parse_token_id(trimmed(line.substr(space)));
    try {
      if (!id) fail(ErrorKind::kBadCheckpoint, "must be a token in base64 and its id, found \"{}\"", printable(line));
      vocabulary.add(spell_bytes(decode_base64(line.substr(0, space))), *id);
      scored.push_back({*id, -static_cast<double>(*id)});
    } catch (const Error& error) {
      fail(ErrorKind::kBadCheckpoint, "{}: line {} {}", path.string(), number, error.what());
    }
  }
  std::vector<Merge> merges = merges_by_score(vocabulary, std::move(scored));
  // Their ids have gaps, so they cannot be numbered by their order.
  for (const auto& [key, entry] : added) {
    if (const std::optional<TokenId> id = parse_token_id(key)) vocabulary.add(entry["content"].text(), *id);
  }
  return {std::move(vocabulary), std::move(merges), tiktoken_stages(path, settings)};
}

}  // namespace braid::tokenizer
