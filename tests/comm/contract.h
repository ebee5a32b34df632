// What every transport of a Group must do. A broken rule ends the process with a message.
#pragma once

#include "comm/group.h"

// All members call these, each with its own device.
void contract_check(Group *group, Device *device);
// Sends `bytes` from the first member to the last.
void contract_check_long_transfer(Group *group, Device *device, size_t bytes);
