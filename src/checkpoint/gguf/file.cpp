#include "checkpoint/gguf/file.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <set>

#include "base/error.h"
#include "base/numbers.h"
#include "base/split_files.h"
#include "base/utf8.h"
#include "checkpoint/gguf/rotation_keys.h"
#include "checkpoint/gguf/unsupported.h"

namespace braid::gguf {
namespace {

constexpr std::uint64_t kMaxGgufHeaderBytes = 256 * kMiB, kMaxValues = 1 << 22, kMaxKeys = 1 << 16;
constexpr int kMaxNesting = 4, kMaxGgufRank = 4;

// By their numbers. braid reads those that find_tensor_type() knows, and names the others.
constexpr std::array<std::string_view, 44> kTypeNames{
    "F32",   "F16",    "Q4_0",  "Q4_1", "",     "",        "Q5_0",   "Q5_1",    "Q8_0",  "Q8_1",   "Q2_K",
    "Q3_K",  "Q4_K",   "Q5_K",  "Q6_K", "Q8_K", "IQ2_XXS", "IQ2_XS", "IQ3_XXS", "IQ1_S", "IQ4_NL", "IQ3_S",
    "IQ2_S", "IQ4_XS", "I8",    "I16",  "I32",  "I64",     "F64",    "IQ1_M",   "BF16",  "",       "",
    "",      "TQ1_0",  "TQ2_0", "",     "",     "",        "MXFP4",  "NVFP4",   "Q1_0",  "Q2_0",   "F8_E4M3 in GGUF"};

class Reader {
 public:
  explicit Reader(std::shared_ptr<const InputFile> file) : file_(std::move(file)) {}

  File read() {
    if (take(4) != "GGUF") refuse("not a GGUF file: it does not start with \"GGUF\"");
    const auto version = number<std::uint32_t>();
    if (version != 2 && version != 3)
      refuse(fmt::format("GGUF versions 2 and 3, little-endian, can be read; found {}", version));
    const std::uint64_t tensor_count = count("tensors", kMaxTensors), key_count = count("keys", kMaxKeys);

    File result{Json::object()};
    std::set<std::string> keys;
    for (std::uint64_t i = 0; i < key_count; ++i) {
      std::string key = text();
      if (!keys.insert(key).second) refuse(fmt::format("the key '{}' is there twice", printable(key)));
      Json read_value = value(number<std::uint32_t>(), 0);
      result.metadata.get_ref<Json::object_t&>().emplace_back(std::move(key), std::move(read_value));
    }
    for (std::uint64_t i = 0; i < tensor_count; ++i) result.tensors.push_back(tensor());

    const Json* given = find_member(result.metadata, "general.alignment");
    const std::uint64_t alignment = given == nullptr             ? 32
                                    : given->is_number_integer() ? given->get<std::uint64_t>()
                                                                 : 0;
    if (!std::has_single_bit(alignment) || alignment > kGiB) refuse("'general.alignment' must be a power of two");
    for (Tensor& tensor : result.tensors) {
      tensor.offset = std::min(tensor.offset, std::uint64_t{1} << 62) + round_up(position_, alignment);
      tensor.check_extent();
    }
    check_no_overlap(result.tensors);
    return result;
  }

 private:
  [[noreturn]] void refuse(std::string_view complaint) const {
    fail(ErrorKind::kBadCheckpoint, "{}: {}", file_->path().string(), complaint);
  }

  // Valid until the next call.
  std::string_view take(std::uint64_t bytes) {
    if (bytes > file_->size_bytes() - position_) {
      refuse(fmt::format("the file is cut short or damaged: it has {} bytes, and its header goes on past them",
                         file_->size_bytes()));
    }
    if (position_ + bytes > kMaxGgufHeaderBytes)
      refuse(fmt::format("its header is larger than {}", format_bytes(kMaxGgufHeaderBytes)));
    if (position_ + bytes > buffer_start_ + buffer_.size()) {
      buffer_start_ = position_;
      // For a file on the hub, each read is a request, and what follows the header is waste.
      const std::uint64_t ahead_bytes = std::clamp(position_, 16 * kKiB, 2 * kMiB);
      buffer_.resize(std::min(std::max(bytes, ahead_bytes), file_->size_bytes() - position_));
      file_->read(position_, std::as_writable_bytes(std::span(buffer_)));
    }
    position_ += bytes;
    return std::string_view(buffer_).substr(position_ - bytes - buffer_start_, bytes);
  }

  template <class Number>
  Number number() {
    Number result{};
    take(sizeof result).copy(reinterpret_cast<char*>(&result), sizeof result);
    return result;
  }

  std::uint64_t count(std::string_view what, std::uint64_t most) {
    const auto result = number<std::uint64_t>();
    if (result > most)
      refuse(fmt::format("its header is damaged: it claims {} {}, and the limit is {}", result, what, most));
    return result;
  }

  std::string text() {
    const std::string_view bytes = take(number<std::uint64_t>());
    return find_invalid_utf8(bytes) == std::string_view::npos ? std::string(bytes) : repair_utf8(bytes);
  }

  Json value(std::uint32_t type, int depth) {
    // clang-format off
    switch (type) {
      case 0: return number<std::uint8_t>();
      case 1: return number<std::int8_t>();
      case 2: return number<std::uint16_t>();
      case 3: return number<std::int16_t>();
      case 4: return number<std::uint32_t>();
      case 5: return number<std::int32_t>();
      case 6: return number<float>();
      case 7: return number<std::uint8_t>() != 0;
      case 8: return text();
      case 9: return array(depth);
      case 10: return number<std::uint64_t>();
      case 11: return number<std::int64_t>();
      case 12: return number<double>();
      default: refuse(fmt::format("its header is damaged: a value before byte {} has the type {}", position_, type));
    }
    // clang-format on
  }

  Json array(int depth) {
    if (depth == kMaxNesting) refuse(fmt::format("its metadata nests deeper than {} levels", kMaxNesting));
    const auto type = number<std::uint32_t>();
    const std::uint64_t length = count("more values", values_left_);
    values_left_ -= length;
    Json items = Json::array();
    for (std::uint64_t i = 0; i < length; ++i) items.push_back(value(type, depth + 1));
    return items;
  }

  Tensor tensor() {
    Tensor result{.name = text(), .file = file_};
    const auto rank = number<std::uint32_t>();
    if (rank == 0 || rank > kMaxGgufRank) result.refuse(fmt::format("has {} dimensions", rank));
    for (std::uint32_t i = 0; i < rank; ++i) result.shape.insert(result.shape.begin(), number<std::int64_t>());
    const auto type = number<std::uint32_t>();
    result.type_name = type < kTypeNames.size() && !kTypeNames[type].empty() ? std::string(kTypeNames[type])
                                                                             : fmt::format("number {}", type);
    result.type = find_tensor_type(result.type_name);
    result.offset = number<std::uint64_t>();
    return result;
  }

  std::shared_ptr<const InputFile> file_;
  std::uint64_t position_ = 0;
  std::string buffer_;
  std::uint64_t buffer_start_ = 0;
  std::uint64_t values_left_ = kMaxValues;
};

File read_any(const std::filesystem::path& path, const FileOpener& open) {
  std::shared_ptr<const InputFile> file = open(path);
  if (!file) fail(ErrorKind::kBadCheckpoint, "{}: {}", path.string(), errno_text(ENOENT));
  return Reader(std::move(file)).read();
}

}  // namespace

File read_file(const std::filesystem::path& path, const FileOpener& open) {
  File file = read_any(path, open);
  refuse_transformed_weights(file.metadata, path);
  return file;
}

File read_parts(const std::filesystem::path& path, const FileOpener& open) {
  const std::vector<std::string> parts = split_parts(path);
  for (const std::string& part : parts) {
    if (!open(part)) fail(ErrorKind::kBadCheckpoint, "{} is missing; it is one of {} parts", part, parts.size());
  }
  File whole = read_any(parts.front(), open);
  const Json* count = find_member(whole.metadata, "split.count");
  if (count != nullptr && *count != 0 && *count != parts.size()) {
    fail(ErrorKind::kBadCheckpoint, "{}: 'split.count' is {}, so the parts must be named like NAME-00001-of-0000N.gguf",
         parts.front(), describe(*count));
  }
  for (const std::string& part : std::span(parts).subspan(1)) {
    std::vector<Tensor> tensors = read_file(part, open).tensors;
    std::ranges::move(tensors, std::back_inserter(whole.tensors));
  }
  take_rotation_keys(whole, parts.front());
  refuse_transformed_weights(whole.metadata, parts.front());
  return whole;
}

}  // namespace braid::gguf
