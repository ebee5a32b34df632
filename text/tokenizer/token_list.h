#pragma once

#include "base/memory.h"

typedef VECTOR(int32_t) TokenList;
