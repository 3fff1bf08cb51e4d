/* An OpenCL loader that passes every call to the system's, except as the environment says:
   MOCK_THREADS is each kernel's own limit, and MOCK_EMULATORS is how many devices pose as Intel's FPGA
   emulator. What it does not define is found in the loader that it links. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#define REAL(name) ((__typeof__(name)*)dlsym(dlopen("libOpenCL.so.1", RTLD_LAZY), #name))

static size_t setting(const char* name, size_t usual) { return getenv(name) ? atoi(getenv(name)) : usual; }

static int answer(const void* found, size_t length, size_t size, void* value, size_t* written) {
    if (value) memcpy(value, found, length < size ? length : size);
    if (written) *written = length;
    return 0;
}

static int is_emulator(void* device) {
    static void* seen[64];
    size_t position = 0;
    while (seen[position] && seen[position] != device) position++;
    seen[position] = device;
    return position < setting("MOCK_EMULATORS", 0);
}

int clGetDeviceInfo(void* device, unsigned name, size_t size, void* value, size_t* written) {
    static const unsigned long accelerator = 8;
    static const char emulator[] = "Intel(R) FPGA Emulation Device";
    if (is_emulator(device) && name == 0x1000) return answer(&accelerator, 8, size, value, written);
    if (is_emulator(device) && name == 0x102B) return answer(emulator, sizeof emulator, size, value, written);
    return REAL(clGetDeviceInfo)(device, name, size, value, written);
}

int clGetKernelWorkGroupInfo(void* kernel, void* device, unsigned name, size_t size, void* value, size_t* written) {
    size_t limit = setting("MOCK_THREADS", 1024);
    if (name == 0x11B0) return answer(&limit, sizeof limit, size, value, written);
    return REAL(clGetKernelWorkGroupInfo)(kernel, device, name, size, value, written);
}

int clEnqueueNDRangeKernel(void* queue, void* kernel, unsigned axes, size_t* offset, size_t* global, size_t* local,
                           unsigned waits, void* events, void* event) {
    if (local[0] * local[1] * local[2] > setting("MOCK_THREADS", 1024)) return -54;
    return REAL(clEnqueueNDRangeKernel)(queue, kernel, axes, offset, global, local, waits, events, event);
}
