// Refusals, limits and damaged templates. What templates mean is compared with Jinja in Python.
#include "text/jinja/jinja.h"

#include "base/memory.h"
#include "base/random.h"
#include "tests/support/suite.h"

static bool render(const char *source, size_t size, Buffer *out, Error *error) {
    JinjaTemplate *compiled = NULL;
    json_t *variables =
        json_loads("{\"chat\": [{\"role\": \"user\", \"text\": \" a é\\nb \"}, {}]}", 0, NULL);
    bool ok = jinja_compile(&compiled, "t", source, size, error) &&
              jinja_render(compiled, variables, 0, out, error);
    jinja_free(compiled);
    json_decref(variables);
    return ok;
}

static void assert_fails(const char *source, const char *message) {
    Buffer out = {0};
    Error error;
    ck_assert_msg(!render(source, strlen(source), &out, &error), "no error with \"%s\"", message);
    assert_contains(error.message, message);
    ck_assert_uint_eq(out.size, 0);
}

static const char *const REFUSALS[][2] = {
    {"a\n{{ chat|wordwrap }}", "t:2: unknown filter 'wordwrap'"},
    {"{{ chat|map('shout')|list }}", "t:1: unknown filter 'shout'"},
    {"{# a\n#}\n{{ 1 +\n  2 is prime }}", "t:4: unknown test 'prime'"},
    {"\n\n{% include 'x' %}", "t:3: unknown tag 'include'"},
    {"{{ 'a\nb' }}{{ 'a'.zfill(2) }}", "t:2: unknown method 'zfill'"},
    {"{{ chat.append(1) }}", "t:1: unknown method 'append'"},
    {"{{ nothing() }}", "t:1: unknown function 'nothing'"},
    {"{{ joiner() }}", "t:1: 'joiner' is not supported"},
    {"{{ 1|round(method='ceil') }}", "t:1: unexpected argument 'method' for 'round'"},
    {"{{ '%5x' % 1 }}", "t:1: unknown format '%5x'"},
    {"{% for a in chat recursive %}{% endfor %}", "t:1: 'recursive' loops are not supported"},
    {"{{ chat[0].name.first }}", "t:1: 'name' is undefined"},
    {"{% macro m() %}\n{{ raise_exception('Roles must alternate') }}{% endmacro %}\n{{ m() }}",
     "t:2: Roles must alternate"},
    {"\n{% if 1 %}\n\n", "t:2: this block has no 'endif'"},
    {"\n\xff", "t:2: the template is not UTF-8"},
    {"{{ 2 ** 63 }}", "does not fit in 64 bits"},
    {"{{ 9223372036854775808 }}", "does not fit in 64 bits"},
};

START_TEST(an_error_names_the_line_and_the_cause) {
    assert_fails(REFUSALS[_i][0], REFUSALS[_i][1]);
}
END_TEST

static const char *const RUNAWAYS[][2] = {
    {"{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "levels deep"},
    {"{% set ns = namespace() %}{% set ns.me = ns %}{{ ns }}", "levels deep"},
    {"{{ range(10 ** 9) }}", "more than 100000 items"},
    {"{% set s = 'a' * 10 ** 6 %}{% for i in range(99) %}{{ s }}{% endfor %}", "grows past 64 MiB"},
    {"{{ [1] * 10 ** 12 }}", "MiB of memory"},
    {"{% set r = range(10 ** 5) %}{% for a in r %}{% for b in r %}{% break %}{% endfor %}{% endfor %}",
     "steps"},
};

START_TEST(a_runaway_template_meets_a_limit) {
    assert_fails(RUNAWAYS[_i][0], RUNAWAYS[_i][1]);
}
END_TEST

// A beginning, a piece to repeat, and an end.
static const char *const TOWERS[][3] = {
    {"{{ ", "(", "1 }}"},     {"{{ ", "-", "1 }}"},    {"{{ ", "not ", "1 }}"},
    {"{{ ", "1 + ", "1 }}"},  {"{{ 1", "|abs", " }}"}, {"{{ ", "1 if 0 else ", "1 }}"},
    {"{% set ", "(", "a %}"}, {"", "{% if 1 %}", ""},  {"{% if 0 %}", "{% elif 0 %}", "{% endif %}"},
};

START_TEST(deep_nesting_is_an_error) {
    Buffer source = {0};
    buffer_append_text(&source, TOWERS[_i][0]);
    for (int level = 0; level < 20000; level++)
        buffer_append_text(&source, TOWERS[_i][1]);
    buffer_append_text(&source, TOWERS[_i][2]);
    assert_fails(source.data, "levels deep");
    buffer_free(&source);
}
END_TEST

static const char SAMPLE[] =
    "{# note #}\n{%- macro show(m, end='\\u00e9\\n') -%}\n  {{ m.role|d('?')|title ~ end }}\n{%- endmacro "
    "%}\n"
    "{% set ns = namespace(n=0) %}{% raw %}{{{% endraw %}\n"
    "{% for m in chat[::-1] if m is mapping %}{{ show(m) }}{% set ns.n = ns.n + loop.index * 2 // 1 %}\n"
    "  {% if 'text' not in m %}{% continue %}{% elif loop.last %}{{ m['text'].rsplit(none, 1)[-1][:3] }}"
    "{% else %}{% break %}{% endif %}{% endfor %}\n"
    "{% set all | indent(2) %}{{ chat|tojson(indent=1, sort_keys=true) }}{% endset %}{{ "
    "all.strip('[')|length }}"
    "{% for k, v in {'b': 1.5e3, 'a': (1,)}|dictsort %}{{ '%s{}'|format(k) + '{}'.format(v) }}{% endfor %}"
    "{{ chat|selectattr('role', 'eq', 'user')|map(attribute='text.1')|join if 0 < ns.n <= 9 else -1 }}";

// Cuts out a few bytes, and may put a few from elsewhere in the sample, or a random one, in their place.
static void damage(Buffer *source, uint64_t key) {
    Buffer damaged = {0};
    size_t at = random_below(random_at(key, 0), source->size - 8);
    size_t resume = at + random_below(random_at(key, 1), 4);
    size_t borrowed = random_below(random_at(key, 2), 8);
    char noise = (char)random_at(key, 3);
    buffer_append(&damaged, source->data, at);
    buffer_append(&damaged, SAMPLE + random_below(random_at(key, 4), sizeof SAMPLE - 8), borrowed);
    buffer_append(&damaged, &noise, borrowed == 1);
    buffer_append(&damaged, source->data + resume, source->size - resume);
    buffer_free(source);
    *source = damaged;
}

static bool renders_or_explains(const char *source, size_t size) {
    Buffer out = {0};
    Error error;
    bool ok = render(source, size, &out, &error);
    ck_assert(ok || (strncmp(error.message, "t:", 2) == 0 && out.size == 0));
    buffer_free(&out);
    return ok;
}

START_TEST(a_damaged_template_renders_or_gives_an_error) {
    enum { TRIALS = 5000 };
    ck_assert(renders_or_explains(SAMPLE, strlen(SAMPLE)));
    for (size_t size = 0; size < strlen(SAMPLE); size++)
        renders_or_explains(SAMPLE, size);
    int rendered = 0;
    for (uint64_t trial = 0; trial < TRIALS; trial++) {
        Buffer source = {0};
        buffer_append_text(&source, SAMPLE);
        for (uint64_t wound = 0; wound <= trial % 2; wound++)
            damage(&source, random_at(trial, wound));
        rendered += renders_or_explains(source.data, source.size);
        buffer_free(&source);
    }
    ck_assert(rendered > TRIALS / 20 && rendered < TRIALS / 2);
}
END_TEST

int main(void) {
    TCase *tests = tcase_create("jinja");
    tcase_add_loop_test(tests, an_error_names_the_line_and_the_cause, 0, LENGTH(REFUSALS));
    tcase_add_loop_test(tests, a_runaway_template_meets_a_limit, 0, LENGTH(RUNAWAYS));
    tcase_add_loop_test(tests, deep_nesting_is_an_error, 0, LENGTH(TOWERS));
    tcase_add_test(tests, a_damaged_template_renders_or_gives_an_error);
    return suite_run("jinja", tests);
}
