#include "text/chat.h"

#include "base/memory.h"
#include "tests/support/suite.h"

#include <pthread.h>

// From a folder that holds one file.
static bool try_load(ChatTemplate **chat, const char *name, const char *text, Error *error) {
    char *folder = suite_folder();
    free(suite_write(folder, name, text));
    bool ok = chat_template_load(chat, folder, error);
    free(folder);
    return ok;
}

static ChatTemplate *load(const char *source) {
    ChatTemplate *chat = NULL;
    Error error;
    ck_assert_msg(try_load(&chat, "chat_template.jinja", source, &error), "%s", error.message);
    ck_assert_ptr_nonnull(chat);
    return chat;
}

static bool render(const ChatTemplate *chat, Buffer *out, Error *error) {
    json_t *messages = json_pack("[{s:s, s:s}]", "role", "user", "content", "hi");
    bool ok = chat_template_render(chat, messages, NULL, true, NULL, out, error);
    json_decref(messages);
    return ok;
}

static bool renders_as(const ChatTemplate *chat, const char *expected) {
    Buffer out = {0};
    Error error;
    bool same = render(chat, &out, &error) && strcmp(buffer_text(&out), expected) == 0;
    buffer_free(&out);
    return same;
}

START_TEST(a_folder_may_have_no_template) {
    ChatTemplate *chat = NULL;
    Error error;
    ck_assert(try_load(&chat, "config.json", "{}", &error) && !chat);
    ck_assert(try_load(&chat, "tokenizer_config.json", "{\"chat_template\": null}", &error) && !chat);
    chat_template_free(chat);
}
END_TEST

START_TEST(a_bad_config_is_named) {
    ChatTemplate *chat = NULL;
    Error error;
    ck_assert(!try_load(&chat, "tokenizer_config.json", "{\n,", &error) && !chat);
    assert_contains(error.message, "tokenizer_config.json:2: ");
    ck_assert(!try_load(&chat, "tokenizer_config.json", "{\"chat_template\": [1]}", &error) && !chat);
    assert_contains(error.message, "tokenizer_config.json: chat_template must be");
}
END_TEST

START_TEST(a_syntax_error_waits_for_rendering) {
    ChatTemplate *chat = load("a\n{% call x() %}");
    Buffer out = {0};
    Error error;
    ck_assert(!render(chat, &out, &error));
    assert_contains(error.message, "chat_template.jinja:2: unknown tag 'call'");
    chat_template_free(chat);
}
END_TEST

START_TEST(rendering_appends_all_or_nothing) {
    ChatTemplate *good = load("{{ messages[0].content }}");
    ChatTemplate *bad = load("lost{{ raise_exception('no') }}");
    Buffer out = {0};
    Error error;
    ck_assert(render(good, &out, &error) && !render(bad, &out, &error) && render(good, &out, &error));
    ck_assert(!chat_template_render(good, json_null(), NULL, true, NULL, &out, &error));
    assert_contains(error.message, "must be a list");
    ck_assert_str_eq(buffer_text(&out), "hihi");
    buffer_free(&out);
    chat_template_free(good);
    chat_template_free(bad);
}
END_TEST

START_TEST(the_date_can_be_pinned) {
    setenv("TZ", "JST-9", true);
    setenv("SOURCE_DATE_EPOCH", "86399", true);
    ChatTemplate *chat = load("{{ strftime_now('%d %b %Y %H:%M') }}");
    ck_assert(renders_as(chat, "01 Jan 1970 23:59"));
    chat_template_set_time(chat, 1000000000);
    ck_assert(renders_as(chat, "09 Sep 2001 01:46"));
    chat_template_free(chat);

    setenv("SOURCE_DATE_EPOCH", "today", true);
    Error error;
    ck_assert(!try_load(&chat, "chat_template.jinja", "", &error));
    assert_contains(error.message, "SOURCE_DATE_EPOCH is 'today'");
    unsetenv("SOURCE_DATE_EPOCH");
}
END_TEST

// Returns NULL after a wrong text.
static void *render_often(void *chat) {
    for (int i = 0; i < 500; i++)
        if (!renders_as(chat, "hi0hi1hi2"))
            return NULL;
    return chat;
}

START_TEST(threads_share_a_template) {
    ChatTemplate *chat = load("{% set ns = namespace(s='') %}{% for i in range(3) %}"
                              "{% set ns.s = ns.s ~ messages[0].content ~ i %}{% endfor %}{{ ns.s }}");
    pthread_t threads[4];
    for (size_t i = 0; i < LENGTH(threads); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, render_often, chat), 0);
    for (size_t i = 0; i < LENGTH(threads); i++) {
        void *result = NULL;
        pthread_join(threads[i], &result);
        ck_assert_ptr_nonnull(result);
    }
    chat_template_free(chat);
}
END_TEST

int main(void) {
    TCase *tests = tcase_create("chat");
    tcase_add_test(tests, a_folder_may_have_no_template);
    tcase_add_test(tests, a_bad_config_is_named);
    tcase_add_test(tests, a_syntax_error_waits_for_rendering);
    tcase_add_test(tests, rendering_appends_all_or_nothing);
    tcase_add_test(tests, the_date_can_be_pinned);
    tcase_add_test(tests, threads_share_a_template);
    return suite_run("chat", tests);
}
