// Gives a call's arguments their types. Some forms write 7 and "7" alike, and only the schema tells them
// apart.
#pragma once

#include <jansson.h>
#include <stdbool.h>

// As in transformers, a text becomes the first of its parameter's types that it spells, or else stays.
// False if it spells an integer beyond 64 bits.
bool arguments_apply_schema(json_t *arguments, const char *tool_name, const json_t *tools);
