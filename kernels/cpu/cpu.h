// The CPU back end.
#pragma once

#include "kernels/device.h"

Device *cpu_open(DeviceRequest request, Error *error);
