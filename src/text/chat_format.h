// A conversation to the tokens that the model is given, through the model's own Jinja template.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "text/tokenizer.h"

namespace braid {

struct RenderedChat {
  std::string text;
  std::vector<TextRange> plain;     // what came from the request: no special token is matched there
  std::vector<TextRange> messages;  // from the first to the last byte that each gave; empty if it gave none
  std::vector<std::size_t> parts;   // where each later part of a content starts
};

// Any number of threads may use one at once.
class ChatFormat {
 public:
  // Reads chat_template.jinja, else the template in tokenizer_config.json or chat_template.json. A model whose template
  // is absent or cannot be parsed still loads, and serves plain prompts: `render` then says why it cannot chat.
  static ChatFormat load(const std::filesystem::path& folder);
  // The same from what tokenizer_config.json would hold. `source` is for messages.
  static ChatFormat parse(const Json& config, const std::string& source);

  bool has_template() const;

  // `chat` is an object in OpenAI's form, of which it reads `messages`, `tools`, `chat_template_kwargs` and
  // `add_generation_prompt` (true if absent). It checks them all. Throws kInvalidArgument, with the field.
  RenderedChat render(const Json& chat) const;
  // As the next request would be, if the assistant says `reply` and the user then says something.
  RenderedChat render_next_turn(const Json& chat, const std::string& reply) const;

 private:
  struct Templates;

  RenderedChat render(const Json& chat, std::span<const Json> more) const;

  std::shared_ptr<const Templates> templates_;
};

}  // namespace braid
