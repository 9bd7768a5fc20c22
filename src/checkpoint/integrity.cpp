#include "checkpoint/integrity.h"

#include <xxhash.h>

#include <algorithm>
#include <set>
#include <vector>

#include "base/file_stamps.h"
#include "base/interrupt.h"

namespace braid {
namespace {

std::set<const InputFile*> files_of(const Checkpoint& checkpoint) {
  std::set<const InputFile*> files;
  for (const auto& [name, tensor] : checkpoint.tensors) {
    files.insert(tensor.file.get());
    if (tensor.source && tensor.source->second_file() != nullptr) files.insert(tensor.source->second_file());
    if (tensor.factors.values) files.insert(tensor.factors.values->file.get());
  }
  return files;
}

}  // namespace

std::uint64_t checksum(const Checkpoint& checkpoint) {
  std::uint64_t sum = 0;
  std::vector<std::byte> stored;
  for (const auto& [name, tensor] : checkpoint.tensors) {
    for (const Tensor* part : {&tensor, tensor.factors.values.get()}) {
      if (part == nullptr || part->type == nullptr || part->shape.empty()) continue;
      check_interrupt();
      part->read_rows(0, part->shape[0], stored);
      sum = XXH3_64bits_withSeed(stored.data(), stored.size(), sum);
    }
  }
  return sum;
}

std::string current_stamps(const Checkpoint& checkpoint) {
  std::string stamps;
  for (const InputFile* file : files_of(checkpoint)) stamps += current_stamp(*file) + '\n';
  return stamps;
}

void check_unchanged(const Checkpoint& checkpoint) {
  for (const InputFile* file : files_of(checkpoint)) check_unchanged(*file);
}

}  // namespace braid
