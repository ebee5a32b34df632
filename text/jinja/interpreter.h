// Walks the tree of a template.
#pragma once

#include "text/jinja/syntax.h"

Str interpret_template(Pass *pass, const Statement *body, Dict variables);
