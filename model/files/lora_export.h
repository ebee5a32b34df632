// Turns stored adapters into what other programs load: PEFT's files, or weights with the adapters merged in.
#pragma once

#include "model/files/export.h"

// Writes this member's share of either into `folder`, from the fp32 tensor files in `stored`, whose stem is
// WEIGHTS_STEM. A member that has a share reads all adapters into host memory.
bool lora_export_share(const ModelExport *export, const char *stored, const char *folder, const Group *group,
                       Error *error);
