#include "text/tokenizer/pipeline.h"

#include <algorithm>
#include <charconv>
#include <map>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "text/tokenizer/dialect.h"
#include "text/tokenizer/setting.h"
#include "text/tokenizer/tokenizer_file.h"

namespace braid::tokenizer {
namespace {

constexpr std::size_t kMaxPreTokenizerSteps = 64;
constexpr std::string_view kByteLevelRegex =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
// Digits goes by Rust's own tables, which also have the numerals of Unicode 17.
constexpr std::string_view kDigit = R"([\p{N}\x{11de0}-\x{11de9}\x{16ff4}-\x{16ff6}])";

// The stages that a "Sequence" holds under `key`, at any depth, or else the stage itself.
std::vector<Setting> stages_of(const Setting& stage, std::string_view key) {
  if (!stage) return {};
  if (stage["type"].text() != "Sequence") return {stage};
  std::vector<Setting> stages;
  for (const Setting& item : stage[key].items()) std::ranges::move(stages_of(item, key), std::back_inserter(stages));
  return stages;
}

// Normal forms in a row amount to one: the last says whether to compose, and a compatible one cannot be undone.
std::optional<NormalForm> read_normalizer(const Setting& normalizer) {
  std::optional<NormalForm> form;
  for (const Setting& stage : stages_of(normalizer, "normalizers")) {
    stage["type"].one_of({"NFC", "NFD", "NFKC", "NFKD"});
    const std::string& name = stage["type"].text();
    form = {.composed = name.ends_with('C'), .compatible = name.starts_with("NFK") || (form && form->compatible)};
  }
  return form;
}

class PreTokenizerReader {
 public:
  explicit PreTokenizerReader(const Setting& root) : byte_level_(root["model"]["byte_level"].flag(false)) {
    if (const Setting piece_normalizer = root["piece_normalizer"]) {
      piece_normalizer["type"].one_of({"PrefixSpace"});
      steps.emplace_back(PrefixSpace{});
    }
    const Setting pre_tokenizer = root["pre_tokenizer"];
    const std::vector<Setting> stages = stages_of(pre_tokenizer, "pretokenizers");
    if (stages.size() > kMaxPreTokenizerSteps) {
      pre_tokenizer.refuse(fmt::format("a sequence of at most {} steps", kMaxPreTokenizerSteps));
    }
    for (const Setting& stage : stages) {
      const std::size_t type = stage["type"].one_of({"Split", "Digits", "ByteLevel"});
      if (type == 0) read_split(stage);
      if (type == 1) add_regex(std::string(kDigit) + (stage["individual_digits"].flag(false) ? "" : "+"));
      if (type == 2) read_byte_level(stage, &stage == &stages.back());
    }
    if (!byte_level_) pre_tokenizer.refuse("one that ends with ByteLevel, as braid reads only byte-level BPE");
  }

  std::vector<PreTokenizerStep> steps;
  std::vector<std::string> regexes;  // of the Split steps, as the file has them

 private:
  void add_regex(std::string_view expression) { steps.emplace_back(Split{Pattern(to_pcre2(expression))}); }

  void read_byte_level(const Setting& stage, bool is_last) {
    if (!is_last || byte_level_) stage["type"].refuse("ByteLevel only in the last step, and only once");
    byte_level_ = true;
    if (stage["add_prefix_space"].flag(true)) steps.emplace_back(PrefixSpace{});
    if (stage["use_regex"].flag(true)) add_regex(kByteLevelRegex);
  }

  void read_split(const Setting& stage) {
    Split split{read_pattern(stage["pattern"])};
    if (const Setting behavior = stage["behavior"]) {
      split.delimiters = static_cast<Split::Delimiters>(
          behavior.one_of({"Isolated", "Removed", "MergedWithPrevious", "MergedWithNext", "Contiguous"}));
    }
    split.inverted = stage["invert"].flag(false);
    steps.emplace_back(std::move(split));
  }

  // Version 1.0 writes a regex as a string, and 2.0 as an object that also names its syntax.
  Pattern read_pattern(const Setting& pattern) {
    const Setting literal = pattern["String"];
    const Setting regex = pattern["Regex"];
    const bool is_object = !literal && !regex.is_text();
    const Setting source = literal ? literal : is_object ? regex["pattern"] : regex;
    const std::string& text = source.text();
    const auto dialect =
        is_object ? static_cast<Dialect>(regex["syntax"].one_of({"oniguruma", "fancy_regex"})) : Dialect::kOniguruma;
    if (!literal) regexes.push_back(text);
    try {
      return Pattern(literal ? literal_to_pcre2(text) : to_pcre2(text, dialect));
    } catch (const Error& error) {
      source.refuse(fmt::format("a pattern that braid can run ({})", error.what()));
    }
  }

  bool byte_level_;
};

BpeSettings read_bpe_settings(const Setting& model, const Vocabulary& vocabulary) {
  if (model["dropout"] && !model["dropout"].is_zero()) model["dropout"].refuse("null or 0");
  for (const Setting& affix : {model["continuing_subword_prefix"], model["end_of_word_suffix"]}) {
    if (affix) affix.one_of({""});
  }
  BpeSettings settings{.ignore_merges = model["ignore_merges"].flag(false),
                       .fuse_unknown = model["fuse_unk"].flag(false)};

  bool lacks_a_byte = false;
  for (int byte = 0; byte < 256; ++byte)
    lacks_a_byte |= !vocabulary.find_bytes(std::string(1, static_cast<char>(byte)));
  if (!lacks_a_byte) return settings;
  if (model["byte_fallback"].flag(false)) model["byte_fallback"].refuse("false");
  if (const Setting unknown = model["unk_token"]) {
    settings.unknown = vocabulary.find_spelling(unknown.text());
    if (!settings.unknown) unknown.refuse("a token of the vocabulary");
  }
  return settings;
}

// Numbers added tokens as the tokenizers library does: by their order, whatever ids the files state.
class AddedTokenReader {
 public:
  AddedTokenReader(const Setting& root, const Setting& config, const Vocabulary& vocabulary)
      : vocabulary_(vocabulary), next_id_(vocabulary.spellings()) {
    for (const Setting& entry : root["added_tokens"].items()) add(entry, entry["id"].token_id());

    std::multimap<TokenId, Setting> by_id;
    for (const auto& [key, entry] : config["added_tokens_decoder"].members()) {
      TokenId id = 0;
      const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), id);
      if (error != std::errc() || end != key.data() + key.size()) entry.refuse("listed under an id");
      by_id.emplace(id, entry);
    }
    for (const auto& [id, entry] : by_id) {
      if (!position_of_.contains(entry["content"].text())) add(entry, id);
    }
  }

  const std::vector<AddedToken>& tokens() const { return tokens_; }

  std::optional<TokenId> id_of(const std::string& text) const {
    const auto found = position_of_.find(text);
    return found == position_of_.end() ? vocabulary_.find_spelling(text) : tokens_[found->second].id;
  }

 private:
  void add(const Setting& entry, TokenId stated_id) {
    const std::string& text = entry["content"].text();
    if (text.empty()) return;
    const TokenId id = id_of(text).value_or(next_id_);
    next_id_ = std::max(next_id_, id + 1);
    if (id != stated_id && !std::exchange(warned_, true)) {
      log(LogLevel::kWarning, "the added token '{}' is listed with id {}, but gets {}, as in the tokenizers library",
          printable(text), stated_id, id);
    }
    const bool special = entry["special"].flag(false);
    const auto [position, is_new] = position_of_.emplace(text, tokens_.size());
    if (is_new) tokens_.emplace_back();
    tokens_[position->second] = {.text = text,
                                 .id = id,
                                 .special = special,
                                 .normalized = entry["normalized"].flag(!special),
                                 .single_word = entry["single_word"].flag(false),
                                 .strip_left = entry["lstrip"].flag(false),
                                 .strip_right = entry["rstrip"].flag(false)};
  }

  const Vocabulary& vocabulary_;
  TokenId next_id_;
  bool warned_ = false;
  std::vector<AddedToken> tokens_;
  std::map<std::string, std::size_t> position_of_;
};

AddedTokenMatcher make_matcher(std::vector<AddedToken> tokens, bool normalized, std::optional<NormalForm> form) {
  std::erase_if(tokens, [&](const AddedToken& token) { return token.normalized != normalized; });
  if (normalized && form) {
    for (AddedToken& token : tokens) token.text = normalize(token.text, *form);
  }
  return AddedTokenMatcher(std::move(tokens));
}

std::optional<TokenId> read_eos_token(const Setting& config, const AddedTokenReader& added) {
  const Setting eos = config["eos_token"];
  if (!eos) return std::nullopt;
  return added.id_of(eos.is_text() ? eos.text() : eos["content"].text());
}

void check_decoder(const Setting& decoder) {
  const std::vector<Setting> stages = stages_of(decoder, "decoders");
  if (stages.size() != 1) decoder.refuse("a ByteLevel decoder");
  stages[0]["type"].one_of({"ByteLevel"});
}

void warn_of_doubtful_settings(const Setting& root, const Setting& config, const std::vector<std::string>& regexes) {
  for (const std::string_view key : {"truncation", "padding"}) {
    if (root[key]) log(LogLevel::kWarning, "tokenizer.json asks for {}, which braid never applies to a prompt", key);
  }
  const Setting expected = config["pretokenize_regex"];
  if (expected.is_text() && std::ranges::find(regexes, expected.text()) == regexes.end()) {
    log(LogLevel::kWarning,
        "the pattern that splits text in tokenizer.json differs from 'pretokenize_regex' in tokenizer_config.json. "
        "braid follows tokenizer.json, which an older library may have saved wrongly");
  }
}

Json parse_settings(const std::string& text, const std::string& path) {
  try {
    return parse_json(text);
  } catch (const Error& error) {
    fail(ErrorKind::kBadCheckpoint, "{}: {}", path, error.what());
  }
}

}  // namespace

Pipeline parse_pipeline(const std::string& json, const std::string& path, const Json& config_json,
                        const std::string& config_path) {
  TokenizerFile file = parse_tokenizer_file(json, path);
  const Json root_json = parse_settings(file.settings, path);
  const Setting root(root_json, path);
  const Setting config(config_json, config_path);

  if (root["version"]) root["version"].one_of({"1.0", "2.0"});
  const std::optional<NormalForm> form = read_normalizer(root["normalizer"]);
  PreTokenizerReader pre_tokenizer(root);
  check_decoder(root["decoder"]);
  warn_of_doubtful_settings(root, config, pre_tokenizer.regexes);
  const AddedTokenReader added(root, config, file.vocabulary);
  const std::optional<TokenId> eos_token = read_eos_token(config, added);

  Pipeline pipeline{.raw_tokens = make_matcher(added.tokens(), false, form),
                    .normal_form = form,
                    .normalized_tokens = make_matcher(added.tokens(), true, form),
                    .pre_tokenizer = std::move(pre_tokenizer.steps),
                    .bpe = {file.vocabulary, std::move(file.merges), read_bpe_settings(root["model"], file.vocabulary)},
                    .frame = read_post_processor(root["post_processor"]),
                    .vocabulary = std::move(file.vocabulary),
                    .eos_token = eos_token};

  std::size_t longest_bytes = 0;
  for (const AddedToken& token : added.tokens()) {
    const std::string text = token.normalized && form ? normalize(token.text, *form) : token.text;
    pipeline.vocabulary.add_for_decoding(text, token.id);
    longest_bytes = std::max({longest_bytes, text.size(), token.text.size()});
    pipeline.is_special.resize(pipeline.vocabulary.size());
    pipeline.is_special[token.id] = token.special;
    if (token.special) pipeline.special_tokens.push_back(token.text);
  }
  longest_bytes = std::max(longest_bytes, pipeline.vocabulary.longest_bytes());
  pipeline.max_token_bytes = longest_bytes * (form ? kMaxNormalShrinking : 1);
  return pipeline;
}

}  // namespace braid::tokenizer
