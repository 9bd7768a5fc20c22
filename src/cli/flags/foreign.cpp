#include "cli/flags/foreign.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "base/split.h"

namespace braid::cli {
namespace {

struct Habit {
  std::string_view theirs;  // with spaces between
  std::string_view answer;
};

// These mean something else after one command, or before any.
constexpr auto kFlagsOfCommands = std::to_array<std::pair<std::string_view, Habit>>({
    {"", {"-v -V", "--version"}},
    {"serve", {"-p", "--port"}},
    {"bench", {"-p --n-prompt --input-len", "--prompt-tokens"}},
    {"bench", {"-n --n-gen --output-len", "--new-tokens"}},
    {"rm", {"-f --force", "--yes"}},
});
// After these, one letter is no habit from another server.
constexpr std::string_view kCommandsThatRunNoModel = "pull list rm cache devices completion";

constexpr auto kRenamedFlags = std::to_array<Habit>({
    {"-m --model --model-path", "MODEL, with no flag before it: braid serve MODEL"},
    {"-hf -hfr --hf-repo -hff --hf-file", "MODEL, with no flag before it: braid serve owner/name:Q4_K_M"},
    {"-mu --model-url", "MODEL, which may be a file's address on the hub"},
    {"--revision", "MODEL with a revision: braid serve owner/name@REVISION"},
    {"-p --prompt", "a prompt after MODEL: braid chat MODEL \"Hello\""},
    {"-f --file", "--input, of braid generate"},
    {"-sys", "--system-prompt, of braid chat and braid generate"},
    {"-a --alias", "--served-model-name"},
    {"-c --ctx-size --context-length", "--max-model-len, or nothing for the model's whole context"},
    {"-n --predict --n-predict", "--max-tokens"},
    {"-t -tb --threads-batch", "--threads"},
    {"-b --batch-size -ub --ubatch-size --max-num-batched-tokens", "--max-batch-tokens"},
    {"-ngl --n-gpu-layers", "--gpu-layers, with --device cuda"},
    {"-cmoe --cpu-moe", "--cpu-experts all, with --device cuda"},
    {"-ncmoe --n-cpu-moe -ot --override-tensor", "--cpu-experts, with --device cuda"},
    {"--cpu-offload-gb", "--gpu-layers and --cpu-experts, which by default fit the card"},
    {"-dev -mg --main-gpu", "--device, such as --device cuda:1"},
    {"--list-devices", "the command braid devices"},
    {"-cl --cache-list", "the command braid list"},
    {"--completion-bash", "the command braid completion bash"},
    {"--gpu-memory-utilization", "--gpu-memory, with a size such as 20GiB; on the CPU, --memory"},
    {"-cram --cache-ram --kv-cache-memory-bytes --num-gpu-blocks-override", "--cache-memory, with a size such as 4GiB"},
    {"-ctk --cache-type-k -ctv --cache-type-v", "--kv-cache-dtype, for both keys and values; int8 is like q8_0"},
    {"-q", "--quantization"},
    {"--no-enable-prefix-caching --no-cache-prompt", "--no-prefix-cache"},
    {"--slot-save-path --swap-space --kv-offloading-size", "--disk-cache, a folder for what leaves the cache"},
    {"--mlock", "--preallocate, which allocates the cache at start-up, and locks nothing"},
    {"-s", "--seed"},
    {"--temp", "--temperature"},
    {"--repeat-penalty", "--repetition-penalty"},
    {"-l", "--logit-bias"},
    {"-r --reverse-prompt", "--stop"},
    {"-sp --special", "--no-skip-special-tokens"},
    {"--generation-config --override-generation-config", "a flag for each setting, such as --temperature"},
    {"-j -jf --json-schema-file", "--json-schema, of braid generate, or a request's response_format"},
    {"--grammar --grammar-file", "a request's field grammar"},
    {"--repeat-last-n", "a request's field repeat_last_n"},
    {"--chat-template-file", "--chat-template"},
    {"--default-chat-template-kwargs", "--chat-template-kwargs"},
    {"-rea", "--reasoning"},
    {"--reasoning-budget", "--thinking-budget"},
    {"--reasoning-format", "--reasoning-field; the reasoning always comes apart"},
    {"-mm -mmu --mmproj-url", "--mmproj"},
    {"--no-mmproj --no-mmproj-auto --language-model-only --limit-mm-per-prompt", "--no-vision, to read no images"},
    {"--image-max-tokens --mm-processor-kwargs", "--max-image-pixels"},
    {"--lora-modules --lora-scaled", "--lora NAME=FOLDER"},
    {"-sc --speculative-config --spec-type -md --model-draft --spec-draft-model -hfd --draft --draft-max --draft-min "
     "--spec-draft-n-max --num-speculative-tokens",
     "--speculation, which is on by default and needs no second model"},
    {"--pooler-config --override-pooler-config", "--pooling"},
    {"--models-dir --models-preset --models-max", "several MODELs, or --config"},
    {"--sleep-idle-seconds", "--model-timeout"},
    {"-to --timeout", "--client-timeout"},
    {"--allowed-origins", "--enable-cors, which allows any origin"},
    {"-v --verbose --log-verbose -lv --verbosity --log-disable --uvicorn-log-level", "--log-level"},
    {"--disable-log-requests", "--no-enable-log-requests, which is the default"},
    {"-hft --hf-token", "the variable HF_TOKEN"},
    {"--download-dir", "the variable HF_HUB_CACHE"},
    {"--offline", "the variable HF_HUB_OFFLINE=1"},
});

constexpr auto kNeedlessFlags = std::to_array<Habit>({
    {"--jinja", "it always uses the model's own template"},
    {"-fa --flash-attn --attention-backend", "it has its own attention kernels, which are always on"},
    {"-np --parallel --max-num-seqs -kvu --kv-unified",
     "up to 256 requests run at once, as --cache-memory allows, and --max-queue limits all that are unfinished"},
    {"-cb --cont-batching --enable-chunked-prefill --async-scheduling", "it always batches so"},
    {"--enable-prefix-caching --cache-prompt --cache-reuse -ctxcp --ctx-checkpoints --swa-full --mamba-cache-mode",
     "the prefix cache is on, unless you give --no-prefix-cache"},
    {"--tool-call-parser --enable-auto-tool-choice", "it knows the form of tool calls from the model's template"},
    {"--reasoning-parser --enable-reasoning", "it knows the form of reasoning from the model's template"},
    {"--guided-decoding-backend --structured-outputs-config", "it has its own engine for formats"},
    {"--embedding --embeddings --rerank --reranking --task --runner --convert",
     "the model's files say what it does, and --pooling overrules them"},
    {"--enable-lora --max-loras --max-lora-rank", "--lora NAME=FOLDER is enough"},
    {"--metrics --disable-log-stats", "/metrics is always there, and the log has no figures but those of requests"},
    {"--enable-prompt-tokens-details", "usage always has them"},
    {"--mmap --no-mmap --load-format --tokenizer-mode --config-format", "it reads each kind of file in one way"},
    {"--enforce-eager --compilation-config --warmup --no-warmup", "it compiles nothing at start-up"},
    {"-fit --fit", "it always fits the model to the memory"},
    {"--block-size -dt --defrag-thold", "its cache has equal blocks, whose size the model sets"},
    {"--no-context-shift", "it never drops a prompt's start"},
    {"--numa --threads-http", "it places its threads itself"},
    {"-cnv --conversation --interactive", "braid chat is a conversation"},
    {"--log-timestamps --log-prefix", "each line of its log has a date and a level"},
});

constexpr auto kMissingFlags = std::to_array<Habit>({
    {"-tp --tensor-parallel-size -pp --pipeline-parallel-size -ep --enable-expert-parallel -ts --tensor-split -sm "
     "--split-mode --distributed-executor-backend --rpc",
     "a model runs on one card, which --device picks, and what does not fit there runs on the CPU"},
    {"-dp --data-parallel-size", "start a server for each card, with --device cuda:N, behind a router"},
    {"--rope-scaling --rope-scale --rope-theta --rope-freq-base --rope-freq-scale --yarn-orig-ctx --hf-overrides "
     "--override-kv",
     "it takes such settings from the model's config"},
    {"--tokenizer", "it uses the model's own tokenizer"},
    {"--no-jinja", "it always uses a template, which --chat-template replaces"},
    {"--context-shift --keep", "a prompt that is longer than --max-model-len is refused"},
    {"--samplers --mirostat --mirostat-lr --mirostat-ent --typical --typical-p --xtc-probability --xtc-threshold "
     "--top-nsigma --top-n-sigma --dynatemp-range --dynatemp-exp",
     "its samplers are --temperature, --top-k, --top-p, --min-p, the penalties and DRY"},
    {"--ssl-key-file --ssl-cert-file --ssl-keyfile --ssl-certfile --api-prefix --root-path",
     "put a reverse proxy before it"},
    {"--log-file", "the log goes to standard error"},
    {"--no-webui --no-ui --path --slots --props", "its page at / and the figures at /stats are always there"},
});

constexpr auto kRenamedCommands = std::to_array<Habit>({
    {"run talk", "chat"},
    {"start", "serve"},
    {"complete run-batch batch", "generate"},
    {"benchmark", "bench"},
    {"show info", "inspect"},
    {"download get", "pull"},
    {"ls models", "list"},
    {"remove delete", "rm"},
});

bool is_among(std::string_view word, std::string_view words) {
  return std::ranges::count(split_at(words, ' '), word) > 0;
}

std::string_view answer_to(std::string_view word, std::span<const Habit> habits) {
  const auto found = std::ranges::find_if(habits, [&](const Habit& habit) { return is_among(word, habit.theirs); });
  return found == habits.end() ? "" : found->answer;
}

}  // namespace

std::string advise_on_foreign_flag(std::string_view command, std::string_view flag) {
  std::string dashed(flag);  // vLLM takes underscores too
  std::ranges::replace(dashed, '_', '-');
  for (const auto& [owner, habit] : kFlagsOfCommands) {
    if (owner == command && is_among(dashed, habit.theirs))
      return fmt::format("in place of {}, use {}", flag, habit.answer);
  }
  if (flag.size() == 2 && is_among(command, kCommandsThatRunNoModel)) return {};
  if (const std::string_view ours = answer_to(dashed, kRenamedFlags); !ours.empty())
    return fmt::format("in place of {}, use {}", flag, ours);
  if (const std::string_view reason = answer_to(dashed, kNeedlessFlags); !reason.empty())
    return fmt::format("braid has no need of {}: {}", flag, reason);
  if (const std::string_view advice = answer_to(dashed, kMissingFlags); !advice.empty())
    return fmt::format("braid has nothing like {}: {}", flag, advice);
  return {};
}

std::string_view our_command_for(std::string_view word) { return answer_to(word, kRenamedCommands); }

}  // namespace braid::cli
