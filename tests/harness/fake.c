#include "harness/fake.h"

#include "harness/resp.h"
#include "harness/socket.h"

#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

struct test_fake {
    test_port_t port;
    int real_port;
    int listener;
    pthread_t acceptor;
    GPtrArray *sessions; /* the acceptor's, until it is joined */

    pthread_mutex_t mutex;
    GHashTable *script; /* command to test_answer_t */
    GStringChunk *texts;
};

typedef struct session {
    test_fake_t *fake;
    int client;
    int real; /* or -1 */
    pthread_t thread;
} session_t;

/* A request begins "*COUNT\r\n$LENGTH\r\nNAME\r\n". */
static test_answer_t scripted_answer(test_fake_t *fake, const char *request)
{
    g_auto(GStrv) lines = g_strsplit(request, "\r\n", 4);
    g_autofree char *name = g_ascii_strup(g_strv_length(lines) > 2 ? lines[2] : "", -1);
    pthread_mutex_lock(&fake->mutex);
    const test_answer_t *found = g_hash_table_lookup(fake->script, name);
    if (!found)
        found = g_hash_table_lookup(fake->script, "*");
    test_answer_t answer = found ? *found : (test_answer_t){0};
    pthread_mutex_unlock(&fake->mutex);
    return answer;
}

static bool send_answer(const session_t *session, test_answer_t answer)
{
    char filler[65536];
    memset(filler, 'x', sizeof filler);
    bool sent = test_socket_send(session->client, answer.bytes, strlen(answer.bytes));
    for (size_t done = 0; sent && done < answer.filler; done += sizeof filler)
        sent = test_socket_send(session->client, filler, MIN(sizeof filler, answer.filler - done));
    return sent && !answer.hang_up;
}

/* Waits for at least one whole value, so that scripted answers keep their place in the order. */
static bool relay_reply(const session_t *session)
{
    g_autoptr(GString) reply = g_string_new(NULL);
    while (test_resp_length(reply->str, reply->len) == 0)
        if (!test_socket_receive(session->real, reply))
            return false;
    return test_socket_send(session->client, reply->str, reply->len);
}

static bool answer_requests(const session_t *session, GString *input)
{
    bool alive = test_socket_receive(session->client, input);
    for (size_t length; alive && (length = test_resp_length(input->str, input->len)) > 0;) {
        test_answer_t answer = scripted_answer(session->fake, input->str);
        if (answer.bytes)
            alive = send_answer(session, answer);
        else if (session->fake->real_port == 0)
            alive = send_answer(session, (test_answer_t){.bytes = "+OK\r\n"});
        else
            alive = test_socket_send(session->real, input->str, length) && relay_reply(session);
        g_string_erase(input, 0, (gssize)length);
    }
    return alive;
}

static void *serve(void *data)
{
    const session_t *session = data;
    g_autoptr(GString) input = g_string_new(NULL);
    for (bool alive = true; alive;) {
        struct pollfd polled[] = {{.fd = session->client, .events = POLLIN},
                                  {.fd = session->real, .events = POLLIN}};
        if (poll(polled, G_N_ELEMENTS(polled), -1) > 0)
            alive = polled[1].revents ? relay_reply(session) : answer_requests(session, input);
    }
    shutdown(session->client, SHUT_RDWR);
    shutdown(session->real, SHUT_RDWR);
    return NULL;
}

static void end_session(gpointer data)
{
    session_t *session = data;
    shutdown(session->client, SHUT_RDWR);
    shutdown(session->real, SHUT_RDWR);
    pthread_join(session->thread, NULL);
    close(session->client);
    close(session->real);
    g_free(session);
}

static void *accept_sessions(void *data)
{
    test_fake_t *fake = data;
    for (int client; (client = test_socket_accept(fake->listener)) >= 0;) {
        session_t *session = g_new(session_t, 1);
        session->fake = fake;
        session->client = client;
        session->real = fake->real_port ? test_socket_connect(fake->real_port) : -1;
        if (pthread_create(&session->thread, NULL, serve, session) != 0)
            test_die("cannot start a fake server's session");
        g_ptr_array_add(fake->sessions, session);
    }
    return NULL;
}

test_fake_t *test_fake_start(int real_port)
{
    test_fake_t *fake = g_new0(test_fake_t, 1);
    fake->port = test_port_reserve();
    fake->real_port = real_port;
    fake->listener = test_socket_listen(fake->port);
    fake->sessions = g_ptr_array_new_with_free_func(end_session);
    fake->script = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    fake->texts = g_string_chunk_new(1024);
    pthread_mutex_init(&fake->mutex, NULL);
    if (pthread_create(&fake->acceptor, NULL, accept_sessions, fake) != 0)
        test_die("cannot start a fake server");
    return fake;
}

void test_fake_free(test_fake_t *fake)
{
    shutdown(fake->listener, SHUT_RD);
    pthread_join(fake->acceptor, NULL);
    g_ptr_array_unref(fake->sessions);
    g_hash_table_unref(fake->script);
    g_string_chunk_free(fake->texts);
    pthread_mutex_destroy(&fake->mutex);
    close(fake->listener);
    test_port_release(fake->port);
    g_free(fake);
}

int test_fake_port(const test_fake_t *fake)
{
    return fake->port.number;
}

void test_fake_script(test_fake_t *fake, const char *command, test_answer_t answer)
{
    pthread_mutex_lock(&fake->mutex);
    if (answer.bytes) {
        answer.bytes = g_string_chunk_insert(fake->texts, answer.bytes);
        g_hash_table_insert(fake->script, g_string_chunk_insert(fake->texts, command),
                            g_memdup2(&answer, sizeof answer));
    } else {
        g_hash_table_remove(fake->script, command);
    }
    pthread_mutex_unlock(&fake->mutex);
}
