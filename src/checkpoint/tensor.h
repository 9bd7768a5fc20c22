// Tensors as they lie in a checkpoint's files, whatever the files' format.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/files.h"
#include "checkpoint/tensor_types.h"

namespace braid {

using Shape = std::vector<std::int64_t>;

// "[2048, 1024]".
std::string to_string(const Shape& shape);
std::int64_t element_count(const Shape& shape);

struct Rotation;

// Makes the bytes of a tensor from those of others. Any thread may call it, for whole rows.
class ByteSource {
 public:
  virtual ~ByteSource() = default;
  virtual void read(std::uint64_t offset, std::span<std::byte> into) const = 0;
  // That it reads beside the tensor's own, or null.
  virtual const InputFile* second_file() const { return nullptr; }
};

// If its type is known, it has passed check_extent().
struct Tensor {
  // One factor for each block of a matrix, as FP8 has. A block may be a row, or all of it.
  struct Factors {
    std::shared_ptr<const Tensor> values;  // of the tensor's rank; a whole stack may share one matrix of them
    std::int64_t block_rows = 0;
    std::int64_t block_columns = 0;
    bool are_divisors = false;
    std::int64_t first_row = 0;  // of this tensor, in the one that the factors were made for
  };

  std::string name;  // in the file
  std::string type_name;
  const TensorType* type = nullptr;
  Shape shape;
  std::shared_ptr<const InputFile> file;
  std::uint64_t offset = 0;
  Factors factors;
  float gain = 1, addend = 0;  // for read_floats(), after the factors: the file holds a vector in another form
  std::shared_ptr<const ByteSource> source;  // if set, `offset` counts in it, and `file` is for messages and stamps
  std::shared_ptr<const Rotation> rotation;  // that its rows have been through, or null
  // If set: where each of its rows is stored, counted from `offset`.
  std::shared_ptr<const std::vector<std::int64_t>> row_places;

  // Throws kBadCheckpoint: the file, the tensor's name, and then `complaint`.
  [[noreturn]] void refuse(std::string_view complaint) const;
  // Throws unless its name and its size are sane, and its bytes lie inside its file.
  void check_extent() const;
  // What it takes of its file, if it is no view. Empty if that is not known for its type.
  std::optional<std::uint64_t> stored_bytes() const;
  // Whether the bytes from `offset` on are its rows in order, and all that its numbers depend on.
  bool lies_whole() const { return !row_places && !factors.values && !source && gain == 1 && addend == 0; }
  // A text that changes whenever its numbers may have.
  std::string describe_storage() const;

  // Views of a part of its first axis: some rows, any rows in any order, and one index without that axis.
  Tensor rows(std::int64_t first, std::int64_t count) const;
  Tensor picked(std::vector<std::int64_t> indices) const;
  Tensor at(std::int64_t index) const;

  // Of its first axis, in the model's order. The first gives whole blocks of its type, without the factors.
  void read_rows(std::int64_t first, std::int64_t count, std::vector<std::byte>& stored) const;
  void read_floats(std::int64_t first, std::int64_t count, std::vector<std::byte>& stored,
                   std::vector<float>& values) const;
  // All of a tensor of I64 or I32, whose `type` is null. Throws for any other.
  std::vector<std::int64_t> read_integers() const;
};

// Throws if two of one file share bytes, which would let a small file ask for any amount of memory.
void check_no_overlap(const std::vector<Tensor>& tensors);

// What a family calls a part of a name, such as "feed_forward" for "mlp". It stands for whole words between dots.
struct Renaming {
  std::string stored;
  std::string ours;
  bool is_usual = true;  // else messages keep to our word
};

// The text model's tensors, by transformers' names after the prefix: "layers.0.mlp.up_proj.weight", "lm_head.weight".
// Those of a draft head start with kDraftPrefix.
struct Checkpoint {
  std::string source;  // a file, for messages and to tell checkpoints apart
  std::string prefix;  // for messages
  std::map<std::string, Tensor, std::less<>> tensors;
  // Its norms already hold their 1, and its decay rates their exponential.
  bool has_final_vectors = false;
  std::vector<Renaming> renamings;  // that have been applied; for messages
  std::string draft_head_fault;     // found while opening it, and of no matter unless the head is used

  const Tensor* find(std::string_view name) const;
  // As a GGUF file is, whose maker chose each tensor's type. Its draft head does not count.
  bool is_quantized() const;
  // Moves the tensors of the draft head out.
  Checkpoint take_draft_head();
  // Throws if the name is taken.
  void add(const std::string& name, Tensor tensor);
  // `stack` is [expert, rows, columns], and its rows are shared equally by `parts`, such as "gate_proj" and "up_proj".
  // `name` is what comes before the experts' numbers.
  void add_experts(const std::string& name, const Tensor& stack, std::span<const std::string_view> parts);
};

inline constexpr const char* kEmbeddingName = "embed_tokens.weight";
inline constexpr const char* kHeadName = "lm_head.weight";
inline constexpr std::string_view kDraftPrefix = "mtp.";
inline constexpr std::size_t kMaxNameBytes = 512;  // each view of a tensor copies its name
inline constexpr int kMaxExperts = 4096;
inline constexpr std::size_t kMaxTensors = 1 << 19;

}  // namespace braid
