#include <cub/block/block_radix_sort.cuh>

// Sorts THREADS * ITEMS keys in place. Every thread of the block must call it.
template <int THREADS, int ITEMS, class Key>
__device__ void block_sort(Key* keys) {
  using Sort = cub::BlockRadixSort<Key, THREADS, ITEMS>;
  __shared__ typename Sort::TempStorage scratch;
  Key own[ITEMS];
  for (int n = 0; n < ITEMS; n++) own[n] = keys[threadIdx.x * ITEMS + n];
  Sort(scratch).Sort(own);
  for (int n = 0; n < ITEMS; n++) keys[threadIdx.x * ITEMS + n] = own[n];
}
