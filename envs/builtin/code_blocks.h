// Finds the Python in a text that a model wrote, or read.
#pragma once

#include "base/buffer.h"
#include "base/memory.h"
#include "envs/builtin/span.h"

typedef struct {
    TextSpan text;
    size_t indent; // of its fence, as within a list
} CodeBlock;

typedef VECTOR(CodeBlock) CodeBlocks;

// The fenced blocks of Python, in order, after the text before the first fence: that is code where there is
// no fence, or where the prompt opened one. The caller frees the items.
CodeBlocks code_blocks_find(TextSpan text);
// Appends the block without its fence's indentation. It appends no NUL.
void code_block_append(CodeBlock block, Buffer *out);

// The last of the blocks.
TextSpan code_find(TextSpan text);
