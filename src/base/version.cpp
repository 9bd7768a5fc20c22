#include "braid/version.h"

namespace braid {

std::string_view version() { return BRAID_VERSION; }

}  // namespace braid
