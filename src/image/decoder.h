// Reads a PNG, JPEG or WebP file row by row, so that a large photo need never be held whole.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

namespace braid::image {

inline constexpr int kChannels = 3;

struct Size {
  int width = 0;
  int height = 0;

  std::int64_t pixels() const { return std::int64_t{width} * height; }
  bool operator==(const Size&) const = default;
};

// What makes the stored pixels upright: first the mirrorings, and then rows become columns.
struct Orientation {
  bool mirrors_across = false;
  bool mirrors_down = false;
  bool transposes = false;

  Size applied_to(Size size) const { return transposes ? Size{size.height, size.width} : size; }
};

// From an EXIF block. One that is damaged, or says nothing, changes nothing.
Orientation read_orientation(std::string_view exif);

// Gets the stored rows from the top, as opaque RGB. It does not throw.
using RowSink = std::function<void(std::span<const std::uint8_t>)>;

// Failures throw kInvalidArgument, with a message that can follow the image's name: "is a damaged PNG image: ...".
class Decoder {
 public:
  Decoder() = default;
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  virtual ~Decoder() = default;

  virtual Size stored_size() const = 0;
  virtual Orientation orientation() const = 0;
  // Called once. What is transparent is laid over white.
  virtual void read_rows(const RowSink& sink) = 0;
};

// Tells the format by the content, and reads only the headers. `file` outlives the result.
std::unique_ptr<Decoder> open_image(std::string_view file);

// "a GIF image", if the file is in a known format of still images that open_image() does not take.
std::optional<std::string_view> other_image_format(std::string_view file);

}  // namespace braid::image
