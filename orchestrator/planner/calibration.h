// Times a few of a device's operations, and remembers the result for that kind of device.
#pragma once

#include "reshard/cluster.h"

// It takes under a second. A CPU device must have one thread. False if there is no room for it.
bool calibration_measure(Rates *rates, Device *device);

// A damaged entry of the cache counts as none, and one that cannot be written is no error.
bool calibration_recall(Rates *rates, const Device *device);
void calibration_store(const Rates *rates, const Device *device);
