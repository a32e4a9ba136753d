/* HTTP heads on their way to and from an exposed port. */
#include "guest/preview_head.h"
#include "tests/unit/scratch.h"

static void test_a_request_is_rewritten_once_it_is_whole(void **state)
{
    static const char bytes[] = "PUT /a HTTP/1.1\nHOST:  Ab.Example:81 \r\nContent-Length: 4\r\n"
                                "Connection: keep-alive, Upgrade\r\nUpgrade: h2c\r\n\r\nbody";
    AUTO_BUF struct buf out = {0};
    struct preview_request request;
    size_t size = strlen(bytes) - strlen("body");
    for (size_t length = 0; length < size; length++)
        assert_int_equal(preview_rewrite_request(bytes, length, &request, &out), 0);
    assert_int_equal(preview_rewrite_request(bytes, strlen(bytes), &request, &out), size);
    assert_string_equal(out.bytes, "PUT /a HTTP/1.1\r\nHOST: Ab.Example:81\r\nContent-Length: 4\r\n"
                                   "Connection: close\r\n\r\n");
    assert_string_equal(request.host, "ab.example");
    assert_int_equal(request.body_length, 4);
    assert_false(request.wants_websocket);
}

static void test_requests_that_two_readers_could_read_differently_are_refused(void **state)
{
    static const char *const heads[] = {
        "GET / HTTP/1.1\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: a\r\nHost: b\r\n\r\n",
        "GET / HTTP/1.1\r\nHost : a\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: a\r\n folded: b\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: a\rX: b\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: a\r\nContent-Length: +1\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
        "PRI * HTTP/2.0\r\nHost: a\r\n\r\n",
        "\n\n",
    };
    AUTO_BUF struct buf out = {0}, endless = {0};
    struct preview_request request;
    for (size_t i = 0; i < COUNT_OF(heads); i++)
        assert_int_equal(preview_rewrite_request(heads[i], strlen(heads[i]), &request, &out),
                         -EBADMSG);
    buf_format(&endless, "GET /%0*d", HTTP_MAX_HEAD, 0);
    assert_int_equal(preview_rewrite_request(endless.bytes, endless.length, &request, &out),
                     -EBADMSG);
}

static void test_a_response_loses_what_would_reach_beyond_its_sandbox(void **state)
{
    static const char bytes[] =
        "HTTP/1.1 200 OK\r\nConnection: keep-alive\r\n"
        "set-cookie: domain=1;  dOmain =example; Path=/\r\n"
        "X-Accel-Redirect: /internal\r\nx-accel-expires: 9\r\n"
        "X_Accel_Buffering: yes\r\nX-LIGHTTPD-send-file: /etc\r\nX-Sendfile2: /etc\r\n"
        "Clear-Site-Data: \"*\"\r\nSet-Cookie2: a=b\r\nAlt-Svc: h2=\":1\"\r\n"
        "Surrogate-Control: content=ESI/1.0\r\nX-Mine: 1\r\n\r\n";
    AUTO_BUF struct buf out = {0};
    unsigned status;
    assert_int_equal(preview_rewrite_response(bytes, strlen(bytes), false, &status, &out),
                     strlen(bytes));
    assert_string_equal(out.bytes, "HTTP/1.1 200 OK\r\nset-cookie: domain=1; Path=/\r\n"
                                   "X-Mine: 1\r\nConnection: close\r\n\r\n");
}

static void test_only_a_websocket_request_may_be_upgraded(void **state)
{
    static const char bytes[] = "HTTP/1.1 101 Switching\r\nUpgrade: other\r\n\r\n";
    AUTO_BUF struct buf out = {0};
    unsigned status;
    assert_int_equal(preview_rewrite_response(bytes, strlen(bytes), false, &status, &out),
                     -EBADMSG);
    assert_true(preview_rewrite_response(bytes, strlen(bytes), true, &status, &out) > 0);
    assert_string_equal(
        out.bytes, "HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n");
}

static void test_a_head_is_worth_parsing_only_once_it_ends(void **state)
{
    static const char head[] = "HTTP/1.1 200 OK\r\nA: b\r\n\r\n";
    AUTO_BUF struct buf bytes = {0};
    for (size_t seen = 0; head[seen]; seen++) {
        buf_add(&bytes, head + seen, 1);
        assert_int_equal(http_head_may_end(&bytes, seen), !head[seen + 1]);
    }
    buf_add_text(&bytes, "x");
    assert_false(http_head_may_end(&bytes, bytes.length - 1));
    buf_format(&bytes, "%*s", HTTP_MAX_HEAD, "");
    assert_true(http_head_may_end(&bytes, bytes.length - 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_request_is_rewritten_once_it_is_whole),
        cmocka_unit_test(test_requests_that_two_readers_could_read_differently_are_refused),
        cmocka_unit_test(test_a_response_loses_what_would_reach_beyond_its_sandbox),
        cmocka_unit_test(test_a_head_is_worth_parsing_only_once_it_ends),
        cmocka_unit_test(test_only_a_websocket_request_may_be_upgraded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
