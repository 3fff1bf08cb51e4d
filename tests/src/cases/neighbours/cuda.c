/* NVIDIA's driver, NVRTC, cuBLAS and cuFFT in one library, for a Pascal GPU whose kernels do nothing.
   It aborts on a call that is made without the device's context. With MOCK_REFUSES in the environment,
   no graph is made, and cuBLAS and cuFFT launch nothing; those two can then stand beside a real driver too. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char primary, foreign;
static __thread void* stack[16];
static __thread int depth;
static int is_driver, plans_made, plans_live, launches, replayed, refusals;

static int bound(const char* call) {
    if (!is_driver || (depth && stack[depth - 1] == &primary)) return 0;
    fprintf(stderr, "%s was called without the device's context\n", call);
    abort();
}
#define BOUND bound(__func__)
#define DOES_NOTHING(name) int name() { return BOUND; }
#define MAKES(name) int name(void** handle) { *handle = &primary; return BOUND; }
#define COPIES(name) int name(void* to, void* from, size_t bytes) { memcpy(to, from, bytes); return BOUND; }
#define ALLOCATES(name) int name(void** memory, size_t bytes) { *memory = calloc(bytes, 1); return BOUND; }
#define FREES(name) int name(void* memory) { free(memory); return BOUND; }

int mock_plans_made() { return plans_made; }
int mock_plans_live() { return plans_live; }
int mock_launches() { return launches; }
int mock_replayed() { return replayed; }
int mock_refusals() { return refusals; }

int cuInit() { is_driver = 1; return 0; }
int cuDriverGetVersion(int* version) { *version = 12080; return 0; }
int cuGetErrorString(int status, const char** text) { *text = "mocked failure"; return 0; }
int cuDeviceGetCount(int* count) { *count = 1; return 0; }
int cuDeviceGet(int* device) { *device = 0; return 0; }
int cuDeviceTotalMem_v2(size_t* bytes) { *bytes = 1 << 30; return 0; }
int cuDeviceGetName(char* name) { strcpy(name, "Mock GPU"); return 0; }
int cuDeviceGetAttribute(int* value, int name) { *value = name == 75 ? 6 : name == 76 || name == 17 ? 0 : 64; return 0; }
int cuDevicePrimaryCtxRetain(void** context) { *context = &primary; return 0; }
int cuCtxGetCurrent(void** context) { *context = depth ? stack[depth - 1] : 0; return 0; }
int cuCtxPushCurrent_v2(void* context) { stack[depth++] = context; return 0; }
int cuCtxPopCurrent_v2(void** context) { if (!depth) abort(); *context = stack[--depth]; return 0; }
int cuCtxSetCurrent(void* context) { depth -= depth > 0; if (context) stack[depth++] = context; return 0; }
int cuCtxCreate_v2(void** context) { *context = stack[depth++] = &foreign; return 0; }
int cuEventElapsedTime(float* milliseconds) { *milliseconds = 1; return BOUND; }
int cuLaunchKernel() { launches++; return BOUND; }
MAKES(cuModuleLoadData) MAKES(cuModuleGetFunction)
DOES_NOTHING(cuStreamQuery) DOES_NOTHING(cuEventQuery) DOES_NOTHING(cuEventSynchronize)
DOES_NOTHING(cuModuleUnload) DOES_NOTHING(cuMemsetD2D32Async)
ALLOCATES(cuMemAlloc_v2) ALLOCATES(cuMemHostAlloc) FREES(cuMemFree_v2) FREES(cuMemFreeHost)
COPIES(cuMemcpyAsync) COPIES(cuMemcpyHtoDAsync_v2) COPIES(cuMemcpyDtoHAsync_v2) COPIES(cuMemcpyDtoDAsync_v2)

/* An event is the stream that it was recorded on. Of waits between streams, the last is kept. */
static void *awaited, *waiting;
static int streams, stream_syncs, context_syncs;
int cuStreamCreate(size_t* stream) { *stream = 1000 + ++streams; return BOUND; }
int cuEventCreate(void*** event) { *event = calloc(1, sizeof(void*)); return BOUND; }
int cuEventRecord(void** event, void* stream) { *event = stream; return BOUND; }
int cuStreamWaitEvent(void* stream, void** event) { waiting = stream; awaited = *event; return BOUND; }
int cuStreamSynchronize() { stream_syncs++; return BOUND; }
int cuCtxSynchronize() { context_syncs++; return BOUND; }
FREES(cuEventDestroy_v2)
int mock_awaited(void** stream) { *stream = awaited; awaited = 0; return 0; }
int mock_waiting(void** stream) { *stream = waiting; waiting = 0; return 0; }
int mock_stream_syncs() { return stream_syncs; }
int mock_context_syncs() { return context_syncs; }

/* A graph is its count of nodes. */
int cuGraphCreate(int** graph) { *graph = calloc(1, sizeof(int)); return BOUND; }
int cuGraphAddKernelNode_v2(void** node, int* graph) { ++*graph; *node = graph; return BOUND; }
int cuGraphInstantiateWithFlags(int** exec, int* graph) { *exec = graph; return BOUND + (getenv("MOCK_REFUSES") ? 2 : 0); }
int cuGraphLaunch(int* exec) { replayed += *exec; return BOUND; }
DOES_NOTHING(cuGraphExecKernelNodeSetParams_v2) DOES_NOTHING(cuGraphExecDestroy) FREES(cuGraphDestroy)

int nvrtcVersion(int* major, int* minor) { *major = 12; *minor = 8; return 0; }
int nvrtcGetNumSupportedArchs(int* count) { *count = 1; return 0; }
int nvrtcGetSupportedArchs(int* list) { *list = 60; return 0; }
/* As on Windows, it does not look for its builtins in its own folder. */
int nvrtcCompileProgram() { return dlopen("libnvrtc-builtins.so.12.8", RTLD_LAZY | RTLD_NOLOAD) ? 0 : 7; }
int nvrtcCreateProgram() { return 0; }
int nvrtcDestroyProgram() { return 0; }
#define GIVES(product) \
    int nvrtcGet##product##Size(void* program, size_t* size) { *size = sizeof #product; return 0; } \
    int nvrtcGet##product(void* program, char* text) { strcpy(text, #product); return 0; }
GIVES(ProgramLog) GIVES(CUBIN) GIVES(PTX)

static int launch(int refusal) { return getenv("MOCK_REFUSES") ? (refusals++, refusal) : 0; }

MAKES(cublasCreate_v2) DOES_NOTHING(cublasSetStream_v2) DOES_NOTHING(cublasSetMathMode)
int cublasGemmBatchedEx() { return BOUND + launch(15); }
int cublasGemmStridedBatchedEx() { return BOUND + launch(15); }

int cufftCreate(int* plan) { *plan = ++plans_made; plans_live++; return BOUND; }
int cufftDestroy() { plans_live--; return BOUND; }
DOES_NOTHING(cufftSetAutoAllocation) DOES_NOTHING(cufftSetStream) DOES_NOTHING(cufftSetWorkArea)
/* Long enough for threads that compile side by side to meet here. */
int cufftMakePlanMany64() { usleep(20000); return BOUND; }
int cufftXtExec() { return BOUND + launch(6); }
