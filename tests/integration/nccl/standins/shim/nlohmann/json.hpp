// torch's recorder includes this for its JSON dumps, which the stand-in does not offer.
#pragma once
#include <list>
#include <string>

namespace nlohmann {
struct json {
  template <class T> json& operator[](const T&) { return *this; }
  template <class T> json& operator=(const T&) { return *this; }
  std::string dump() const { return "{}"; }
};
}  // namespace nlohmann
