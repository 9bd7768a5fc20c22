// The C++ API in one page: a batch, a stream and a cancellation. Run it with a folder or a hub id.
#include <iostream>

#include "braid/llm.h"

int main(int count, char** arguments) try {
  braid::LLM llm = braid::LLM::load(count > 1 ? arguments[1] : "HuggingFaceTB/SmolLM2-135M-Instruct",
                                    {.cache_memory_bytes = 512 << 20});
  llm.cache().early_initialization();  // optional: no request will wait for the system to provide memory
  const auto ask = [&](const char* question) { return llm.tokenize_chat({{"user", question}}); };

  const std::vector<braid::Tokens> prompts{ask("Why is the sky blue?"), ask("Name three rivers.")};
  for (const braid::Output& output : llm.generate_batch(prompts, {.max_new_tokens = 48, .temperature = 0})) {
    std::cout << output.text << " [" << to_string(*output.finish_reason) << "]\n";
  }

  braid::Stream story =
      llm.add_request(ask("Tell a long story."), {.temperature = 0.7F, .seed = 1, .ignore_eos = true});
  int parts = 0;
  while (const std::optional<braid::Output> part = story.next()) {
    std::cout << part->text << std::flush;
    if (++parts == 32) story.cancel();
    if (part->finish_reason) std::cout << " [" << to_string(*part->finish_reason) << "]\n";
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
