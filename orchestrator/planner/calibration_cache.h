// Remembers a calibration for that kind of device.
#pragma once

#include "reshard/cluster.h"

// A damaged entry counts as none, and one that cannot be written is no error.
bool calibration_recall(Rates *rates, const Device *device);
void calibration_store(const Rates *rates, const Device *device);
