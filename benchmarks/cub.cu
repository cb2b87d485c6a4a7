// CUB's device-wide operators, for library.py. With no scratch space, each only says what it needs.

#include <cub/cub.cuh>

extern "C" int cub_sum(void *scratch, size_t *bytes, const float *x, float *out, int n) {
  return cub::DeviceReduce::Sum(scratch, *bytes, x, out, n);
}

extern "C" int cub_scan(void *scratch, size_t *bytes, const float *x, float *out, int n) {
  return cub::DeviceScan::InclusiveSum(scratch, *bytes, x, out, n);
}

extern "C" int cub_sort_int32(void *scratch, size_t *bytes, const int *x, int *out, int n) {
  return cub::DeviceRadixSort::SortKeys(scratch, *bytes, x, out, n);
}

extern "C" int cub_sort_float32(void *scratch, size_t *bytes, const float *x, float *out, int n) {
  return cub::DeviceRadixSort::SortKeys(scratch, *bytes, x, out, n);
}
