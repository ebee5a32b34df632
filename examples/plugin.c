// A reward in C: 1 for a completion of at most `max_words` words, and less for a longer one.
//
//     cc -shared -fPIC -o plugin.so plugin.c -ljansson
//     env: {rewards: [{type: plugin, path: plugin.so, options: {max_words: 50}}]}
#include <baton/plugin.h>

#include <ctype.h>
#include <jansson.h>
#include <stdio.h>

static BatonStatus read_options(const char *options, void **state, BatonError *error) {
    static double max_words;
    json_t *parsed = json_loads(options, 0, NULL);
    max_words = json_number_value(json_object_get(parsed, "max_words"));
    json_decref(parsed);
    *state = &max_words;
    if (max_words >= 1)
        return BATON_OK;
    snprintf(error->message, sizeof error->message, "it needs the option max_words, from 1");
    return BATON_FAILED;
}

static BatonStatus score(void *state, const BatonSample *sample, double *reward, BatonError *error) {
    (void)error;
    const unsigned char *text = (const unsigned char *)sample->completion.data;
    double words = 0, max_words = *(const double *)state;
    for (size_t i = 0; i < sample->completion.size; i++)
        words += !isspace(text[i]) && (i == 0 || isspace(text[i - 1]));
    *reward = words <= max_words ? 1 : max_words / words;
    return BATON_OK;
}

const BatonPlugin baton_plugin = {BATON_PLUGIN_VERSION, read_options, score};
