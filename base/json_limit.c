#include "base/json_limit.h"

// Each value but the outermost follows a comma, or is the first within its brackets.
size_t json_count_values(const char *text, size_t size) {
    size_t count = 1;
    bool is_first = false;
    for (size_t i = 0; i < size; i++) {
        char byte = text[i];
        if (byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t')
            continue;
        count += byte == ',' || (is_first && byte != ']' && byte != '}');
        is_first = byte == '[' || byte == '{';
        if (byte == '"')
            for (i++; i < size && text[i] != '"'; i++)
                i += text[i] == '\\';
    }
    return count;
}

bool json_check_count(size_t values, const char *what, Error *error) {
    return values <= JSON_MAX_VALUES ||
           error_set(error, "%s holds more than %d JSON values, which is the limit", what, JSON_MAX_VALUES);
}

bool json_check_size(const char *text, size_t size, const char *what, Error *error) {
    return size < JSON_MAX_VALUES || json_check_count(json_count_values(text, size), what, error);
}
