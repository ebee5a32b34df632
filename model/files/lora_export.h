// Turns stored adapters into what other programs load: PEFT's files, or weights with the adapters merged in.
#pragma once

#include "model/files/export_spec.h"

// Writes the files of either that fall to `owner`, from those of STORED_ADAPTERS_STEM in the same folder. It
// reads all adapters into host memory.
bool lora_export_share(const ModelExport *export, const char *folder, FileOwner owner, Error *error);
