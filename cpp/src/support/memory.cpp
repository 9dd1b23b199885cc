#include "support/memory.hpp"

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

}  // namespace

std::shared_ptr<void> allocate(std::size_t bytes) {
  constexpr std::size_t kCacheLine = 64;
  std::size_t room = bytes + kCacheLine;
  const std::shared_ptr<char[]> storage(new (std::nothrow) char[room]);
  if (!storage) throw OutOfMemory(bytes);
  void* first = storage.get();
#ifdef MADV_HUGEPAGE
  // Each pass has fresh arrays, and touching them first in small pages can take longer than the
  // arithmetic. NumPy gives the same advice from the same size.
  constexpr std::uintptr_t kPage = 4096;
  const std::uintptr_t skipped = -reinterpret_cast<std::uintptr_t>(first) % kPage;
  if (bytes >= std::size_t{4} << 20)
    madvise(storage.get() + skipped, bytes - skipped, MADV_HUGEPAGE);
#endif
  return {storage, std::align(kCacheLine, bytes, first, room)};
}

}  // namespace bayesmf::detail
