#include "request/prepare.h"

#include <fmt/ranges.h>
#include <openssl/sha.h>

#include <array>

#include "base/error.h"
#include "base/interrupt.h"
#include "base/json_fields.h"
#include "request/gap.h"
#include "text/reply/call_writer.h"

namespace braid::request {
namespace {

// A chat that has more than this for each token of its prompt is mostly what no template reads.
constexpr std::size_t kChatBytesPerToken = 256;
// Each prompt repeats the suffix, so the body's size does not bound them.
constexpr std::size_t kMaxGapTokens = 1 << 24;

// Fills in the tools of `demands`, and returns how to find their calls.
CallRules read_tools(const Conversation& conversation, const ChatFormat& format, AnswerDemands& demands) {
  demands.calls = format.dialect().call_format;
  if (read_list(conversation.chat, "tools").empty()) {
    if (demands.choice == ToolChoice::kRequired) fail_field("tool_choice", "demands a call, but there are no 'tools'");
    return {};
  }
  demands.tools = find_member(conversation.chat, "tools");
  const auto tools = std::make_shared<const Toolset>(read_toolset(*demands.tools));
  for (const std::string& name : demands.tool_names) {
    if (!tools->contains(name))
      fail_field("tool_choice", "names \"{}\", which is not among the tools", printable(name));
  }
  if (demands.choice == ToolChoice::kNone) return {};
  for (const auto& [name, tool] : *tools) {
    if (!can_call(name, demands.calls))
      fail_field("tools", "has the name \"{}\", which this model's way of writing a call cannot hold", printable(name));
  }
  return {tools, demands.calls, conversation.allows_several_calls, demands.field.empty()};
}

void add_conversation(const Conversation& conversation, const Engine& engine, AnswerDemands& demands, Job& job) {
  const std::string& adapter = job.options.adapter;
  const ChatFormat& format = engine.chat_format(adapter);
  const Prompt& prompt =
      job.prompts.emplace_back(engine.encode_chat(conversation.chat, conversation.pictures, adapter));
  if (prompt.reply_start != ReplyPhase::kAnswer) {
    if (conversation.thinking_budget != -1) job.steering.thinking_budget = conversation.thinking_budget;
    if (format.turns_thinking_off(conversation.chat)) job.steering.thinking_budget = 0;
  }
  job.steering.reply = engine.reply_rules(prompt, adapter);
  job.steering.reply.calls = read_tools(conversation, format, demands);
  // A message that is continued has its header already.
  if (demands.calls.is_channel && prompt.reply_start == ReplyPhase::kAnswer) demands.calls = {};
  // Of several answers, nobody knows which will be kept.
  if (!conversation.expects_next_turn || conversation.continues || job.options.n > 1) return;
  std::string chat = dump_json(conversation.chat);
  if (chat.size() <= kChatBytesPerToken * prompt.tokens.size())
    job.next_turn = std::make_shared<const NextTurn>(NextTurn{std::move(chat), conversation.pictures});
}

// Makes each text the prompt of its gap.
void open_gaps(Request& request, const Engine& engine, Job& job) {
  const GapWriter writer(engine, job.options.adapter, "suffix", request.adds_special_tokens);
  if (!job.options.ignore_eos) std::ranges::copy(writer.end_tokens(), std::back_inserter(job.steering.stop_tokens));
  std::size_t all_tokens = 0;
  for (RawPrompt& prompt : request.prompts) {
    check_interrupt();
    const std::string* text = std::get_if<std::string>(&prompt);
    if (text == nullptr) fail_field("suffix", "needs a 'prompt' of text, found token ids");
    all_tokens += prompt.emplace<Prompt>(writer.write(*text, request.suffix).prompt).tokens.size();
    if (all_tokens > kMaxGapTokens)
      fail_field("suffix", "and its prompts may have {} tokens in all, and have more", kMaxGapTokens);
  }
}

void add_grammar(const Request& request, const Engine& engine, Job& job) {
  std::optional<GrammarSource> source = answer_grammar(request.demands);
  if (!source) return;
  if (request.conversation && request.conversation->continues && !source->starts_freely)
    fail_field(source->field, "cannot be enforced on an answer that the last message has begun");
  job.steering.grammar = engine.grammars(job.options.adapter).compile(*source, job.options.cache_salt);
  job.steering.reply.calls.allows_draft = std::bind_front(&Grammar::allows, *job.steering.grammar);
}

}  // namespace

Job prepare(Request request, const Engine& engine) {
  Job job{.options = std::move(request.options),
          .is_verbatim = request.is_verbatim,
          .is_strict = request.demands.is_strict};
  SamplingOptions& options = job.options;
  if (request.default_max_tokens && !options.max_new_tokens &&
      !engine.defaults(options.adapter).sampling.max_new_tokens)
    options.max_new_tokens = std::max(*request.default_max_tokens, options.min_tokens.value_or(0));
  engine.check_can_generate();
  engine.check(options);
  job.has_own_salt = !options.cache_salt.empty();
  options.cache_salt = scoped_salt(request.cache_scope, options.cache_salt);
  job.steering.tenancy = {std::hash<std::string>()(request.cache_scope), request.may_share_scope && !job.has_own_salt};
  job.steering.stop_tokens = std::move(request.stop_tokens);
  job.steering.penalty_window = request.penalty_window;
  job.steering.reported_tokens = std::move(request.reported_tokens);
  job.steering.samples_as_transformers = request.samples_as_transformers;

  if (request.conversation) add_conversation(*request.conversation, engine, request.demands, job);
  if (!request.suffix.empty()) open_gaps(request, engine, job);
  for (RawPrompt& prompt : request.prompts) {
    check_interrupt();
    const std::string* text = std::get_if<std::string>(&prompt);
    if (text != nullptr && text->empty()) fail_field("prompt", "must not be empty");
    job.prompts.push_back(text != nullptr
                              ? Prompt{engine.encode_prompt(*text, request.adds_special_tokens, options.adapter)}
                              : std::move(std::get<Prompt>(prompt)));
  }
  for (const Prompt& prompt : job.prompts) engine.check(prompt.tokens, {.max_new_tokens = options.max_new_tokens});
  add_grammar(request, engine, job);
  return job;
}

std::string scoped_salt(const std::string& scope, const std::string& salt) {
  if (scope.empty()) return salt;
  const std::string both = fmt::format("{}:{}{}", scope.size(), scope, salt);
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(both.data()), both.size(), digest.data());
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

}  // namespace braid::request
