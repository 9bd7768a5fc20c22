// The images that a row of the input names.
#pragma once

#include <string>
#include <vector>

#include "batch/row.h"
#include "request/images/sources.h"

namespace braid::batch {

// Those of its `image` and its `images`. Throws kInvalidArgument.
std::vector<std::string> images_beside_prompt(const Json& fields);

// For each image that is a path, there or in its messages, the digest of its file. That is empty if the file is gone,
// or is not one that the row may read.
std::vector<std::string> digests_of_image_files(const Row& row, const request::ImageSettings& settings);

}  // namespace braid::batch
