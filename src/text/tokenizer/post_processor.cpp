#include "text/tokenizer/post_processor.h"

namespace braid::tokenizer {
namespace {

// Version 1.0 writes {"Sequence": {"id": "A"}} and {"SpecialToken": {"id": NAME}}; 2.0 {"seq": "A"} and {"ids": []}.
Frame read_template(const Setting& processor) {
  Frame frame;
  int texts = 0;
  for (const Setting& piece : processor["single"].items()) {
    if (piece["Sequence"] || piece["seq"]) {
      (piece["seq"] ? piece["seq"] : piece["Sequence"]["id"]).one_of({"A"});
      ++texts;
      continue;
    }
    const Setting ids =
        piece["ids"] ? piece["ids"] : processor["special_tokens"][piece["SpecialToken"]["id"].text()]["ids"];
    if (!ids) ids.refuse("an array");
    for (const Setting& id : ids.items()) (texts == 0 ? frame.before : frame.after).push_back(id.token_id());
  }
  if (texts != 1) processor["single"].refuse("a template that holds the text once");
  return frame;
}

TokenId id_in_pair(const Setting& pair) {
  const std::vector<Setting> items = pair.items();
  if (items.size() != 2) pair.refuse("a token and its id");
  return items[1].token_id();
}

Frame read_sequence(const Setting& processors) {
  const auto adds_tokens = [](const Frame& frame) { return !frame.before.empty() || !frame.after.empty(); };
  Frame frame;
  for (const Setting& processor : processors.items()) {
    Frame next = read_post_processor(processor);
    if (!adds_tokens(next)) continue;
    if (adds_tokens(frame)) processors.refuse("a list in which at most one adds tokens");
    frame = std::move(next);
  }
  return frame;
}

}  // namespace

Frame read_post_processor(const Setting& processor) {
  if (!processor) return {};
  processor["type"].one_of({"ByteLevel", "TemplateProcessing", "RobertaProcessing", "Sequence"});
  const std::string& type = processor["type"].text();
  if (type == "TemplateProcessing") return read_template(processor);
  if (type == "RobertaProcessing") return {{id_in_pair(processor["cls"])}, {id_in_pair(processor["sep"])}};
  if (type == "Sequence") return read_sequence(processor["processors"]);
  return {};  // ByteLevel only moves offsets
}

}  // namespace braid::tokenizer
