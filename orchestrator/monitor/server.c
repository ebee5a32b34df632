#include "orchestrator/monitor/server.h"

#include "orchestrator/monitor/site.h"

#include <errno.h>
#include <microhttpd.h>
#include <netdb.h>
#include <string.h>
#include <unistd.h>

enum { USUAL_PORT = 8640, USUAL_PORTS = 64, MOST_CONNECTIONS = 64, IDLE_SECONDS = 30 };

struct Server {
    Site site;
    char *url;
    struct MHD_Daemon *daemon;
};

static enum MHD_Result respond(void *context, struct MHD_Connection *connection, const char *path,
                               const char *method, const char *version, const char *upload,
                               size_t *upload_size, void **state) {
    (void)version, (void)upload, (void)upload_size, (void)state;
    const Server *server = context;
    SiteRequest request = {method, path, MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Host"),
                           MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "from"),
                           MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "to")};
    SiteAnswer answer = site_answer(&server->site, &request);
    struct MHD_Response *response =
        MHD_create_response_from_buffer(answer.body.size, answer.body.data, MHD_RESPMEM_MUST_COPY);
    buffer_free(&answer.body);
    if (!response)
        return MHD_NO;
    const char *const headers[][2] = {{"Content-Type", answer.media_type},
                                      {"X-Content-Type-Options", "nosniff"},
                                      {"Cache-Control", "no-store"},
                                      {"Referrer-Policy", "no-referrer"},
                                      {"Allow", "GET, HEAD"}};
    for (size_t i = 0; i < LENGTH(headers); i++)
        MHD_add_response_header(response, headers[i][0], headers[i][1]);
    enum MHD_Result result = MHD_queue_response(connection, answer.status, response);
    MHD_destroy_response(response);
    return result;
}

static int listen_at(const char *address, int32_t port, Error *error) {
    char service[16];
    snprintf(service, sizeof service, "%d", port);
    struct addrinfo *found;
    int failure = getaddrinfo(address, service, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (failure) {
        error_format(error, "log.address: %s: %s", address, gai_strerror(failure));
        return -1;
    }
    int listener = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    // A relaunch must get the port back at once.
    if (listener < 0 || setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(listener, found->ai_addr, found->ai_addrlen) != 0 || listen(listener, MOST_CONNECTIONS) != 0) {
        error_format(error, "cannot listen on port %d of %s: %s", port, address, strerror(errno));
        if (listener >= 0)
            close(listener);
        listener = -1;
    }
    freeaddrinfo(found);
    return listener;
}

static int listen_anywhere(const char *address, Error *error) {
    int listener = listen_at(address, 0, error); // shows that the address is good, and is the last resort
    for (int32_t port = USUAL_PORT; listener >= 0 && port < USUAL_PORT + USUAL_PORTS; port++) {
        int usual = listen_at(address, port, error);
        if (usual >= 0) {
            close(listener);
            return usual;
        }
    }
    return listener;
}

static void choose_token(Site *site) {
    const char *given = getenv(PAGE_TOKEN_VARIABLE);
    bool is_given = given && strspn(given, "0123456789abcdef") == SITE_TOKEN_SIZE;
    snprintf(site->token, sizeof site->token, "%s", is_given ? given : run_id_draw().text);
}

static void learn_address(Server *server, int listener) {
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof address;
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
    if (getsockname(listener, (struct sockaddr *)&address, &size) == 0)
        getnameinfo((struct sockaddr *)&address, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV);
    server->site.is_private = strncmp(host, "127.", strlen("127.")) == 0 || strcmp(host, "::1") == 0;
    if (strcmp(host, "0.0.0.0") == 0 || strcmp(host, "::") == 0)
        gethostname(host, sizeof host - 1);
    server->url = string_format(strchr(host, ':') ? "http://[%s]:%s/%s/" : "http://%s:%s/%s/", host, port,
                                server->site.token);
}

Server *server_start(const RunView *run, const char *address, int32_t port, Error *error) {
    int listener = port == JOB_AUTO ? listen_anywhere(address, error) : listen_at(address, port, error);
    if (listener < 0)
        return NULL;
    Server *server = CLONE(Server, &(Server){{run}}, 1);
    choose_token(&server->site);
    learn_address(server, listener);
    // With a thread each, a long answer for the page does not hold up a scrape.
    server->daemon = MHD_start_daemon(
        MHD_USE_AUTO_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC, 0, NULL, NULL, respond,
        server, MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_CONNECTION_LIMIT, (unsigned)MOST_CONNECTIONS,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS, MHD_OPTION_END);
    if (server->daemon)
        return server;
    error_format(error, "cannot start a server at %s", server->url);
    server_stop(server);
    return NULL;
}

const char *server_url(const Server *server) {
    return server->url;
}

void server_stop(Server *server) {
    if (!server)
        return;
    if (server->daemon)
        MHD_stop_daemon(server->daemon);
    free(server->url);
    free(server);
}
