// Models, in a folder or on a hub.
//
// A folder's parts: config.json, generation_config.json, the index, a safetensors header without its length,
// the tensors that follow it, and the whole of a second file.
// An input that begins with "HTTP" is a hub's replies instead, one in each part. They also answer for a data
// file's URL.
#include "base/files.h"
#include "model/files/folder.h"
#include "model/files/source.h"
#include "model/rope.h"
#include "orchestrator/data/cache.h"
#include "tests/fuzz/fuzz.h"

#include <curl/curl.h>
#include <stdarg.h>
#include <string.h>
#include <time.h>

#undef curl_easy_setopt
#undef curl_easy_getinfo

// These definitions take the place of libcurl's transfers, so that no redirect can reach a network.
static struct {
    FuzzBytes replies;
    curl_write_callback take_header, take_body;
    void *context;
    long wants_no_body, status;
    char *location;
} hub;

CURLcode curl_easy_setopt(CURL *curl, CURLoption option, ...) {
    (void)curl;
    va_list value;
    va_start(value, option);
    if (option == CURLOPT_HEADERFUNCTION)
        hub.take_header = va_arg(value, curl_write_callback);
    else if (option == CURLOPT_WRITEFUNCTION)
        hub.take_body = va_arg(value, curl_write_callback);
    else if (option == CURLOPT_WRITEDATA)
        hub.context = va_arg(value, void *);
    else if (option == CURLOPT_NOBODY)
        hub.wants_no_body = va_arg(value, long);
    va_end(value);
    return CURLE_OK;
}

CURLcode curl_easy_getinfo(CURL *curl, CURLINFO info, ...) {
    (void)curl;
    va_list value;
    va_start(value, info);
    if (info == CURLINFO_RESPONSE_CODE)
        *va_arg(value, long *) = hub.status;
    else if (info == CURLINFO_REDIRECT_URL)
        *va_arg(value, char **) = hub.location;
    va_end(value);
    return CURLE_OK;
}

// Takes the lines up to an empty one.
static void send_headers(FuzzBytes *reply) {
    for (size_t size = 0; reply->size > 0 && size != 1;) {
        const char *end = memchr(reply->data, '\n', reply->size);
        size = end ? (size_t)(end - reply->data) + 1 : reply->size;
        char *line = fuzz_text((FuzzBytes){reply->data, size});
        if (strncmp(line, "HTTP ", 5) == 0)
            hub.status = strtol(line + 5, NULL, 10);
        if (!hub.location && strncmp(line, "location: ", 10) == 0)
            hub.location = string_clone(line + 10);
        hub.take_header(line, 1, size, hub.context);
        free(line);
        *reply = (FuzzBytes){reply->data + size, reply->size - size};
    }
}

CURLcode curl_easy_perform(CURL *curl) {
    (void)curl;
    free(hub.location);
    hub.location = NULL;
    hub.status = 0;
    FuzzBytes reply = fuzz_part(&hub.replies);
    if (reply.size == 0)
        return CURLE_COULDNT_CONNECT;
    send_headers(&reply);
    bool taken =
        hub.wants_no_body || hub.take_body((char *)reply.data, 1, reply.size, hub.context) == reply.size;
    return taken ? CURLE_OK : CURLE_WRITE_ERROR;
}

// A download that is tried again need not wait.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int nanosleep(const struct timespec *wanted, struct timespec *left) {
    (void)wanted, (void)left;
    return 0;
}

static void open_model(const char *name) {
    ModelSource source;
    Error error;
    if (!model_source_open(&source, name, false, &error))
        return;
    for (size_t i = 0; i < source.eos_ids.count; i++)
        REQUIRE(source.eos_ids.items[i] >= 0 && source.eos_ids.items[i] < source.config.vocab);
    float *angles = NEW(float, 2 * source.config.head_dim);
    rope_angles(angles, &source.config, 2);
    free(angles);
    model_source_close(&source);
}

static void fetch_data(void) {
    char *path;
    cache_download("http://files.invalid/rows", "rows", &path, &(Error){0});
    free(path);
}

static void open_from_hub(FuzzBytes replies) {
    char *cache = path_join(fuzz_folder(), "cache");
    REQUIRE(setenv("HF_HUB_CACHE", cache, 1) == 0 && setenv("HF_ENDPOINT", "http://hub.invalid", 1) == 0 &&
            setenv("HF_TOKEN", "token", 1) == 0 && unsetenv("HF_HUB_OFFLINE") == 0);
    hub.replies = replies;
    open_model("owner/model");
    open_model("owner/model"); // from the cache that the first attempt left
    REQUIRE(setenv("BATON_CACHE", cache, 1) == 0);
    hub.replies = replies;
    fetch_data();
    fetch_data();
    Error error;
    REQUIRE(path_remove(cache, &error));
    free(cache);
}

static void open_from_folder(FuzzBytes rest) {
    fuzz_write(CONFIG_FILE, fuzz_part(&rest));
    fuzz_write_optional(GENERATION_FILE, fuzz_part(&rest));
    FuzzBytes index = fuzz_part(&rest), header = fuzz_part(&rest), tensors = fuzz_part(&rest);
    uint64_t length = header.size;
    Buffer file = {0};
    buffer_append(&file, &length, sizeof length);
    buffer_append(&file, header.data, header.size);
    buffer_append(&file, tensors.data, tensors.size);
    fuzz_write_optional(WEIGHTS_INDEX, index);
    fuzz_write_optional(WEIGHTS_FILE, (FuzzBytes){file.data, index.size ? 0 : file.size});
    fuzz_write("a.safetensors", (FuzzBytes){file.data, file.size});
    fuzz_write("b.safetensors", rest);
    buffer_free(&file);
    open_model(fuzz_folder());
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    bool is_hub = size >= 4 && memcmp(data, "HTTP", 4) == 0;
    (is_hub ? open_from_hub : open_from_folder)(fuzz_bytes(data, size));
    return 0;
}
