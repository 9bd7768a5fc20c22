// Finds a model's files: in a folder, in huggingface_hub's cache, or on the hub.
#pragma once

#include <filesystem>
#include <string>

namespace braid::hub {

enum class Need {
  kConfig,  // config.json alone
  kModel,   // also the tokenizer, the chat template, the generation config and the weights
};

// `model` is a folder, or `owner/name[@revision]`. Downloads what is missing, and returns the folder with the files.
// Throws kDownloadRefused if the hub will not give the model or cannot be reached, and the cache lacks it.
std::filesystem::path locate(const std::string& model, Need need);

}  // namespace braid::hub
