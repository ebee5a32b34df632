// Named ranges for NVIDIA's profilers. A profiler announces itself in NVTX_INJECTION64_PATH. Without that
// variable no library is loaded, and these do nothing.
#pragma once

// Ranges nest within a thread.
void nvtx_push(const char *name);
void nvtx_pop(void);
