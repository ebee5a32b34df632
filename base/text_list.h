// A list of texts.
#pragma once

#include <stdint.h>

typedef struct {
    char **items;
    int32_t count;
} TextList;
