#include "text/jinja/letter_case.h"

#include <string.h>
#include <utf8proc.h>

enum { DOTTED_CAPITAL_I = 0x130, CAPITAL_SIGMA = 0x3a3, FINAL_SIGMA = 0x3c2, LONGEST_FOLDING = 3 };

static bool is_cased(int32_t code) {
    utf8proc_category_t category = utf8proc_category(code);
    return category == UTF8PROC_CATEGORY_LU || category == UTF8PROC_CATEGORY_LL ||
           category == UTF8PROC_CATEGORY_LT;
}

static void add_lower(StrBuilder *out, int32_t code, int32_t previous, Str rest) {
    if (code == DOTTED_CAPITAL_I)
        str_add_text(out, "i\u0307");
    else if (code == CAPITAL_SIGMA && is_cased(previous) &&
             !(rest.size && is_cased(str_next(rest, &(size_t){0}))))
        str_add_code(out, FINAL_SIGMA);
    else
        str_add_code(out, utf8proc_tolower(code));
}

// A letter with no capital of its own, such as a sharp s or a ligature, is spelled out first.
static void add_upper(StrBuilder *out, int32_t code, bool as_title) {
    int32_t folded[LONGEST_FOLDING];
    ptrdiff_t count = utf8proc_decompose_char(code, folded, LONGEST_FOLDING, UTF8PROC_CASEFOLD, NULL);
    if (count < 2 || count > LONGEST_FOLDING || utf8proc_category(code) == UTF8PROC_CATEGORY_LU) {
        str_add_code(out, as_title ? utf8proc_totitle(code) : utf8proc_toupper(code));
        return;
    }
    for (ptrdiff_t i = 0; i < count; i++)
        str_add_code(out, as_title && i ? folded[i] : utf8proc_toupper(folded[i]));
}

static bool wants_capital(LetterCase wanted, bool first, int32_t previous) {
    switch (wanted) {
    case CASE_UPPER:
        return true;
    case CASE_CAPITALIZED:
        return first;
    case CASE_PYTHON_TITLE:
        return !is_cased(previous);
    case CASE_JINJA_TITLE:
        return code_is_space(previous) || (previous > 0 && previous < 0x80 && strchr("-({[<", previous));
    default:
        return false;
    }
}

Str str_change_case(Pass *pass, Str str, LetterCase wanted) {
    StrBuilder out = {.pass = pass};
    int32_t previous = ' ';
    for (size_t at = 0; at < str.size;) {
        bool capital = wants_capital(wanted, at == 0, previous);
        int32_t code = str_next(str, &at);
        if (capital)
            add_upper(&out, code, wanted == CASE_CAPITALIZED || wanted == CASE_PYTHON_TITLE);
        else
            add_lower(&out, code, previous, str_from(str, at));
        previous = code;
    }
    return str_built(&out);
}
