// Keeping what is costly to derive. A cache is a std::any, and a null one keeps nothing.
#pragma once

#include <any>
#include <map>
#include <memory>
#include <string>

namespace bayesmf::detail {

// What the cache holds if that is a T, or else what `make()` returns, which it then holds.
template <class T, class Make>
std::shared_ptr<const T> cached(std::any* cache, const Make& make) {
  if (const auto* held = std::any_cast<std::shared_ptr<const T>>(cache)) return *held;
  const std::shared_ptr<const T> made = make();
  if (cache) *cache = made;
  return made;
}

// One of several caches that are kept in one.
inline std::any* part_of(std::any* cache, const std::string& name) {
  using Parts = std::map<std::string, std::any>;
  if (!cache) return nullptr;
  if (!cache->has_value()) *cache = Parts();
  return &std::any_cast<Parts&>(*cache)[name];
}

}  // namespace bayesmf::detail
