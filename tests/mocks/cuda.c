// NVIDIA's driver, as far as Baton asks it directly. MOCK_CUDA is "VERSION STATUS GPUS".
#include <stdlib.h>

int cuInit(unsigned flags);
int cuDriverGetVersion(int *version);
int cuDeviceGetCount(int *count);

static int field(int index) {
    char *text = getenv("MOCK_CUDA");
    long value = 0;
    for (int i = 0; text && i <= index; i++)
        value = strtol(text, &text, 10);
    return (int)value;
}

int cuInit(unsigned flags) {
    (void)flags;
    return field(1);
}

int cuDriverGetVersion(int *version) {
    *version = field(0);
    return 0;
}

int cuDeviceGetCount(int *count) {
    *count = field(2);
    return 0;
}
