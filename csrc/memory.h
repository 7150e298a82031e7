// Views and large arrays.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <memory>
#include <new>
#include <stdexcept>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace tdcl {

// Rows are stored in 32 bits, with one value left over to mean "none".
inline constexpr size_t kMaxRows = std::numeric_limits<uint32_t>::max();

inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

inline int bit_width(uint64_t x) { return x == 0 ? 0 : 64 - __builtin_clzll(x); }

// Without the empty asm, GCC takes a function that only prefetches to have no effect, and drops its calls.
inline void prefetch(const void* address) {
  __builtin_prefetch(address);
  __asm__ __volatile__("");
}

template <class T>
struct Span {
  T* data = nullptr;
  size_t size = 0;

  T& operator[](size_t i) const { return data[i]; }
  T* begin() const { return data; }
  T* end() const { return data + size; }
  Span slice(size_t start, size_t count) const { return {data + start, count}; }
};

// An uninitialised array. Large ones ask for huge pages, which keep random reads out of the TLB's way.
template <class T>
class Buffer {
 public:
  Buffer() = default;

  explicit Buffer(size_t size) {
    constexpr size_t kHugePage = size_t{2} << 20;
    const size_t bytes = size * sizeof(T);
    const size_t alignment = bytes >= kHugePage ? kHugePage : 64;
    const size_t rounded = (bytes / alignment + 1) * alignment;
    data_.reset(static_cast<T*>(std::aligned_alloc(alignment, rounded)));
    if (!data_) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
    if (alignment == kHugePage) madvise(data_.get(), rounded, MADV_HUGEPAGE);
#endif
  }

  T& operator[](size_t i) const { return data_.get()[i]; }
  T* data() const { return data_.get(); }

 private:
  struct Free {
    void operator()(T* data) const { std::free(data); }
  };
  std::unique_ptr<T, Free> data_;
};

}  // namespace tdcl
