#include "support/memory.hpp"

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <new>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace bayesmf::detail {
namespace {

// Its message needs no allocation of its own.
class OutOfMemory : public std::bad_alloc {
 public:
  explicit OutOfMemory(std::size_t bytes) {
    std::snprintf(message_, sizeof message_, "Unable to allocate %.1f MB for an array",
                  static_cast<double>(bytes) / 1e6);
  }
  const char* what() const noexcept override { return message_; }

 private:
  char message_[80];
};

constexpr std::size_t kLeastRecycled = 1 << 15;  // bytes
constexpr std::size_t kMostKept = 64;            // blocks

thread_local Recycling* recycling = nullptr;  // the outermost

Recycling::Block new_block(std::size_t size) {
  Recycling::Block block{std::unique_ptr<char[]>(new (std::nothrow) char[size]), size};
  if (!block.storage) throw OutOfMemory(size);
#ifdef MADV_HUGEPAGE
  // Large pages are quicker to touch first. NumPy gives the same advice from the same size.
  constexpr std::uintptr_t kPage = 4096;
  const std::uintptr_t skipped = -reinterpret_cast<std::uintptr_t>(block.storage.get()) % kPage;
  if (size >= std::size_t{4} << 20)
    madvise(block.storage.get() + skipped, size - skipped, MADV_HUGEPAGE);
#endif
  return block;
}

}  // namespace

Recycling::Recycling() {
  kept_.reserve(kMostKept);
  if (!recycling) recycling = this;
}

Recycling::~Recycling() {
  if (recycling == this) recycling = nullptr;
}

Recycling::Block Recycling::take(std::size_t size) {
  auto best = kept_.end();
  for (auto block = kept_.begin(); block != kept_.end(); ++block) {
    if (block->size >= size && block->size <= (best == kept_.end() ? 2 * size : best->size))
      best = block;
  }
  if (best != kept_.end()) {
    Block taken = std::move(*best);
    kept_.erase(best);
    return taken;
  }
  // As much memory is given back, so that its peak hardly rises. But a small array does not cost a
  // far larger block its place.
  std::size_t freed = 0;
  const auto goes = [&](const Block& block) {
    const bool yields = freed < size && block.size < 16 * size;
    freed += yields * block.size;
    return yields;
  };
  kept_.erase(std::remove_if(kept_.begin(), kept_.end(), goes), kept_.end());
  return {};
}

void Recycling::keep(Block block) noexcept {
  if (kept_.size() == kMostKept) kept_.erase(kept_.begin());
  kept_.push_back(std::move(block));
}

std::shared_ptr<void> allocate(std::size_t bytes) {
  struct Owner {
    ~Owner() {
      if (recycling && block.size >= kLeastRecycled) recycling->keep(std::move(block));
    }
    Recycling::Block block;
  };
  constexpr std::size_t kCacheLine = 64;
  std::size_t room = bytes + kCacheLine;
  const auto owner = std::make_shared<Owner>();
  if (recycling && room >= kLeastRecycled) owner->block = recycling->take(room);
  if (!owner->block.storage) owner->block = new_block(room);
  void* first = owner->block.storage.get();
  return {owner, std::align(kCacheLine, bytes, first, room)};
}

}  // namespace bayesmf::detail
