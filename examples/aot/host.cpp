// Launches gather.py's kernel with the CUDA driver and nothing of Tenorite's. See docs/abi.md.
//
//   tenorite compile gather.py --arch sm_75 -o gather.ptx
//   g++ -std=c++17 host.cpp -I/usr/local/cuda/include -lcuda -o host
//   ./host gather.ptx

#include <cuda.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

#define CHECK(call) check(call, #call)

void check(CUresult status, const char* call) {
  if (status == CUDA_SUCCESS) return;
  const char* name = "an unknown error";
  cuGetErrorName(status, &name);
  std::fprintf(stderr, "%s failed with %s\n", call, name);
  std::exit(1);
}

// An array is a pointer, its sizes, then its strides in elements. Each is a parameter of its own.
template <int Rank>
struct Array {
  CUdeviceptr data;
  int64_t sizes[Rank], strides[Rank];

  void append_to(std::vector<void*>& parameters) {
    parameters.push_back(&data);
    for (int64_t& size : sizes) parameters.push_back(&size);
    for (int64_t& stride : strides) parameters.push_back(&stride);
  }
};

// The first thread that fails a check fills this in.
struct Record {
  CUdeviceptr claim;
  uint32_t check, padding;
  uint32_t block[3], thread[3];
  uint64_t values[8];
};

template <class T>
CUdeviceptr to_device(const std::vector<T>& items) {
  CUdeviceptr pointer;
  CHECK(cuMemAlloc(&pointer, items.size() * sizeof(T)));
  CHECK(cuMemcpyHtoD(pointer, items.data(), items.size() * sizeof(T)));
  return pointer;
}

template <class T>
std::vector<T> to_host(CUdeviceptr pointer, size_t count) {
  std::vector<T> items(count);
  CHECK(cuMemcpyDtoH(items.data(), pointer, count * sizeof(T)));
  return items;
}

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fprintf(stderr, "usage: %s gather.ptx\n", argv[0]);
    return 2;
  }
  CUdevice device;
  CUcontext context;
  CUmodule module;
  CUfunction gather;
  CHECK(cuInit(0));
  CHECK(cuDeviceGet(&device, 0));
  CHECK(cuDevicePrimaryCtxRetain(&context, device));
  CHECK(cuCtxSetCurrent(context));
  CHECK(cuModuleLoad(&module, argv[1]));
  CHECK(cuModuleGetFunction(&gather, module, "gather"));

  const int height = 100, width = 64, count = 4;
  std::vector<float> numbers(height * width);
  for (size_t n = 0; n < numbers.size(); n++) numbers[n] = n;
  std::vector<int32_t> picks = {7, 0, 99, 42};

  float scale = 0.5f;
  Array<2> table{to_device(numbers), {height, width}, {width, 1}};
  Array<1> rows{to_device(picks), {count}, {1}};
  Array<2> out{to_device(std::vector<float>(count * width)), {count, width}, {width, 1}};
  Record blank{};
  blank.claim = to_device(std::vector<uint64_t>{0});
  CUdeviceptr record = to_device(std::vector<Record>{blank});

  std::vector<void*> parameters = {&scale};
  table.append_to(parameters);
  rows.append_to(parameters);
  out.append_to(parameters);
  parameters.push_back(&record);  // the kernel has checks
  auto passes_checks = [&] {
    CHECK(cuLaunchKernel(gather, count, 1, 1, width, 1, 1, 0, nullptr, parameters.data(), nullptr));
    CHECK(cuCtxSynchronize());
    return to_host<uint64_t>(blank.claim, 1)[0] == 0;
  };

  bool is_right = passes_checks();
  std::vector<float> result = to_host<float>(out.data, count * width);
  for (int n = 0; n < count * width; n++)
    is_right &= result[n] == scale * numbers[picks[n / width] * width + n % width];
  std::printf("gather: %d values are %s\n", count * width, is_right ? "right" : "WRONG");

  picks[2] = 100;  // one past the last row
  rows.data = to_device(picks);
  if (passes_checks()) {
    std::printf("gather: a bad index was not reported\n");
    return 1;
  }
  // The manifest has each check's message and Python line.
  Record failure = to_host<Record>(record, 1)[0];
  std::printf("gather: check %u failed in block %u, for index %lld\n", failure.check,
              failure.block[0], static_cast<long long>(failure.values[0]));
  return is_right ? 0 : 1;
}
