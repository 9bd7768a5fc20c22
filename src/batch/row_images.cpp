#include "batch/row_images.h"

#include "base/error.h"
#include "base/json_fields.h"
#include "batch/digest.h"
#include "request/images/parts.h"

namespace braid::batch {
namespace {

template <class Read>
std::string digest_if_readable(const Read& read) try {
  return digest_of(read());
} catch (const Error&) {
  return {};
}

}  // namespace

std::vector<std::string> images_beside_prompt(const Json& fields) {
  std::vector<std::string> sources;
  if (const std::optional<std::string> source = read_text(fields, "image")) sources.push_back(*source);
  for (const Json& source : read_list(fields, "images")) {
    if (!source.is_string()) fail_field("images", "must hold paths or URLs, found {}", describe(source));
    sources.push_back(source);
  }
  if (sources.size() > request::kMaxRequestImages)
    fail_field("images", "must hold at most {} images, found {}", request::kMaxRequestImages, sources.size());
  return sources;
}

std::vector<std::string> digests_of_image_files(const Row& row, const request::ImageSettings& settings) try {
  std::vector<std::string> digests;
  if (!row.is_batch) {
    for (const std::string& source : images_beside_prompt(row.fields)) {
      if (request::is_path(source)) digests.push_back(digest_if_readable([&] { return request::read_file(source); }));
    }
  }
  const Json* body = row.is_batch ? find_member(row.fields, "body") : &row.fields;
  if (body == nullptr || settings.local_folder.empty()) return digests;
  Json copy = *body;
  for (const request::ImagePart& image :
       request::take_images(copy, copy.contains("messages") ? "messages" : "input", {})) {
    if (!image.is_base64 && request::is_path(image.source))
      digests.push_back(digest_if_readable([&] { return request::read_source(image.source, settings, {}); }));
  }
  return digests;
} catch (const Error&) {
  return {};  // the row fails for the same reason, and gets no record
}

}  // namespace braid::batch
