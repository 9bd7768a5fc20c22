#include "checkpoint/gguf/draft_file.h"

#include "base/error.h"
#include "checkpoint/gguf/header.h"
#include "checkpoint/gguf/translate.h"

namespace braid::gguf {

Checkpoint open_draft_file(const std::filesystem::path& path, const Config& config, const FileOpener& open) {
  File file = read_parts(path, open);
  const Config metadata(std::move(file.metadata), path.string());
  Header header(metadata, file.tensors);
  const auto expect = [&](const char* what, const Json& found, const char* key) {
    if (found == *config.raw(key)) return;
    fail(ErrorKind::kBadCheckpoint, "{} is the head of another model: its {} is {}, and this model's is {}",
         path.string(), what, describe(found), describe(*config.raw(key)));
  };
  expect("architecture", header.architecture, kArchitectureKey);
  expect("hidden size", header.size("embedding_length"), "hidden_size");
  expect("number of layers", header.layer_count(), "num_hidden_layers");
  if (const Tensor* embedding = header.find("token_embd.weight"))
    expect("number of tokens", embedding->shape[0], "vocab_size");

  Checkpoint all = translate_tensors(config, file.tensors, path.string());
  if (!all.draft_head_fault.empty()) fail(ErrorKind::kBadCheckpoint, "{}", all.draft_head_fault);
  return all.take_draft_head();
}

}  // namespace braid::gguf
