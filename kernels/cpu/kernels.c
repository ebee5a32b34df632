#include "kernels/cpu/kernels.h"

#define INSTALL_KERNEL(name) ops->name = KERNEL(name);

void KERNEL(install)(DeviceOps *ops) {
    EACH_KERNEL(INSTALL_KERNEL)
}
