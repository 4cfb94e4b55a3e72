#pragma once

#include <string>
#include <vector>

namespace slicewatch {

// The values that a join string contains so that a client can reach and authenticate the registries.
struct AdvertisedEndpoint {
  std::vector<std::string> urls;
  std::string pin;  // empty without TLS
};

}  // namespace slicewatch
