// Storage for arrays.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

namespace bayesmf::detail {

// Uninitialised, and aligned to a cache line. Eigen splits its sums by address, so without a fixed
// alignment their bits would vary. Throws a std::bad_alloc whose message gives the size.
std::shared_ptr<void> allocate(std::size_t bytes);

// Each pass has fresh arrays, and touching fresh pages can take longer than the arithmetic. So
// while one of these lives, the large arrays that its thread frees are kept for the next ones.
class Recycling {
 public:
  Recycling();
  ~Recycling();
  Recycling(const Recycling&) = delete;

  struct Block {
    std::unique_ptr<char[]> storage;
    std::size_t size = 0;
  };
  // A block of at least this size and at most twice that, or else an empty one.
  Block take(std::size_t size);
  void keep(Block block) noexcept;

 private:
  std::vector<Block> kept_;  // the oldest first
};

}  // namespace bayesmf::detail
