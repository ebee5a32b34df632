#include "base/redact.h"
#include "orchestrator/spec/job_file.h"
#include "orchestrator/spec/secrets.h"
#include "orchestrator/spec/settings_write.h"
#include "tests/support/suite.h"

#include <stdio.h>
#include <string.h>

#define X REDACTED

static const char *const urls[][2] = {
    {"https://me:pw@host/a.csv?sig=1&b=2: HTTP 403", "https://" X "@host/a.csv?" X ": HTTP 403"},
    {"\"http://token@host:80\" and postgres://a:b@c@[::1]:5/db",
     "\"http://" X "@host:80\" and postgres://" X "@[::1]:5/db"},
    {"http://me:with/slash@host/a", "http://" X "@host/a"},
    {"not \"http://me:cut-of\"", "not \"http://" X "\""},
    {"http://host:8000: is it https://host/a@b/c?", NULL},
    {"no URL: a@b?c", NULL},
};

START_TEST(a_url_loses_its_login_and_query) {
    char text[256];
    snprintf(text, sizeof text, "%s", urls[_i][0]);
    for (int twice = 0; twice < 2; twice++) {
        redact_urls(text, sizeof text);
        ck_assert_str_eq(text, urls[_i][1] ? urls[_i][1] : urls[_i][0]);
    }
}

START_TEST(what_does_not_fit_is_cut_off) {
    char text[] = "a://b@c a://d?e";
    redact_urls(text, sizeof text);
    ck_assert_str_eq(text, "a://HIDDEN-SECR");
}

// A reward's key and its value, and what is kept of that if not all.
static const char *const values[][3] = {
    {"options", "{\"api_key\":\"a\",\"openaiApiKey\":\"b\",\"password\":1234,\"HF_TOKEN\":\"c\"}",
     "{\"api_key\":\"" X "\",\"openaiApiKey\":\"" X "\",\"password\":\"" X "\",\"HF_TOKEN\":\"" X "\"}"},
    {"options", "{\"headers\":{\"Authorization\":\"Basic a\",\"Accept\":\"b\"},\"auth\":[\"me\",\"pw\"]}",
     "{\"headers\":{\"Authorization\":\"" X "\",\"Accept\":\"b\"},\"auth\":[\"" X "\",\"" X "\"]}"},
    {"options", "{\"judge\":\"sk-proj-abcdefgh123\",\"base_url\":\"https://a:b@c/v1\"}",
     "{\"judge\":\"" X "\",\"base_url\":\"https://" X "@c/v1\"}"},
    {"options", "{\"answer_key\":\"a\",\"eos_token\":\"b\",\"max_tokens\":9,\"tokenizer\":\"Qwen/"
                "Qwen3-8B\",\"use_auth\":true,"
                "\"api_key\":\"\",\"revision\":\"0123456789abcdef0123456789abcdef01234567\"}"},
    {"args", "[\"a.py\",\"--api-key\",\"b\",\"--token=c\",\"d\",\"-H\",\"X-Api-Key: e\",\"--model\",\"f\"]",
     "[\"a.py\",\"--api-key\",\"" X "\",\"--token=" X "\",\"d\",\"-H\",\"X-Api-Key: " X
     "\",\"--model\",\"f\"]"},
};

START_TEST(a_reward_loses_its_keys_and_gets_them_back) {
    static const char system[] = "Search https://example.org/?q=words";
    char *folder = suite_folder();
    char *text = string_format("{model: a/b, data: {train: a.csv, system: '%s'}, env: {rewards: [{type: "
                               "program, path: p, %s: %s}]}}",
                               system, values[_i][0], values[_i][1]);
    char *path = suite_write(folder, "job.yaml", text);
    Job job, stored, again;
    Error error;
    ck_assert_msg(job_load(&job, path, NULL, 0, &error), "%s", error.message);
    json_t *settings = job_public_settings(&job);
    char *kept =
        json_dumps(json_object_get(json_array_get(settings_find(settings, "env.rewards"), 0), values[_i][0]),
                   JSON_COMPACT);
    ck_assert_str_eq(kept, values[_i][2] ? values[_i][2] : values[_i][1]);
    ck_assert_str_eq(json_string_value(settings_find(settings, "data.system")), system);

    Buffer written = {0};
    job_write(&job, &written);
    free(suite_write(folder, "job.yaml", written.data));
    Words secrets = job_secret_overrides(&job);
    ck_assert(job_load_stored(&stored, path, &error) &&
              job_load(&again, path, secrets.items, (int)secrets.count, &error));
    ck_assert(job_check_secrets(&stored, &error) == !values[_i][2]);
    json_t *first = settings_to_json(&job_settings, &job), *second = settings_to_json(&job_settings, &again);
    ck_assert(json_equal(first, second));

    json_decref(first);
    json_decref(second);
    json_decref(settings);
    words_free(&secrets);
    buffer_free(&written);
    job_free(&job);
    job_free(&stored);
    job_free(&again);
    free(kept);
    free(path);
    free(text);
    free(folder);
}

int main(void) {
    TCase *tests = tcase_create("secrets");
    tcase_add_loop_test(tests, a_url_loses_its_login_and_query, 0, LENGTH(urls));
    tcase_add_test(tests, what_does_not_fit_is_cut_off);
    tcase_add_loop_test(tests, a_reward_loses_its_keys_and_gets_them_back, 0, LENGTH(values));
    return suite_run("secrets", tests);
}
