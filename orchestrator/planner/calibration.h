// Times a few of a device's operations.
#pragma once

#include "reshard/cluster.h"

// It takes under a second. A CPU device must have one thread. False if there is no room for it.
bool calibration_measure(Rates *rates, Device *device);
