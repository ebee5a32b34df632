// Remembers what was measured of that kind of device.
#pragma once

#include "reshard/cluster.h"

// A damaged entry counts as none, and one that cannot be written is no error.
bool calibration_recall(Rates *rates, const Device *device);
void calibration_store(const Rates *rates, const Device *device);

// A wire of zeros is one that has not been measured, and storing it keeps the earlier figures.
Wires wires_recall(const Device *device);
bool wires_store(Wires wires, const Device *device, Error *error);
