#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "net/cidr.h"
#include "net/dns.h"

#define BYTES(literal) literal, sizeof(literal) - 1
#define QUERY_HEADER "\x12\x34\1\0\0\1\0\0\0\0\0\0"
#define ANSWER_HEADER(count) "\x56\x78\x81\x80\0\1\0" count "\0\0\0\1"
#define TYPE_A "\0\1\0\1"
#define TYPE_TXT "\0\x10\0\1"
#define NAME "\3www\4test\0"
#define ALIAS "\xc0\x0c\0\5\0\1\0\0\0\x1e\0\4\1x\xc0\x10"
#define ADDRESS(last) "\xc0\x26" TYPE_A "\0\0\1\0\0\4\x0b\0\0" last

static void queries_get_the_code_that_they_deserve(void **state)
{
    static const struct {
        const char *bytes;
        size_t length;
        int code;
    } cases[] = {
        {BYTES(QUERY_HEADER NAME TYPE_A), ns_r_noerror},
        {BYTES(QUERY_HEADER NAME TYPE_A "options"), ns_r_noerror},
        {BYTES(QUERY_HEADER "\x08www.test\0" TYPE_A), ns_r_nxdomain},
        {BYTES(QUERY_HEADER "\3www\6test\0x\0" TYPE_A), ns_r_nxdomain},
        {BYTES(QUERY_HEADER "\3w w\0" TYPE_A), ns_r_nxdomain},
        {BYTES(QUERY_HEADER "\0" TYPE_A), ns_r_nxdomain},
        {BYTES(QUERY_HEADER "\xc0\x0c" TYPE_A), ns_r_formerr},
        {BYTES(QUERY_HEADER NAME "\0\1\0"), ns_r_formerr},
        {BYTES("\0\0\1\0\0\2\0\0\0\0\0\0" NAME TYPE_A NAME TYPE_A), ns_r_formerr},
        {BYTES(QUERY_HEADER NAME "\0\x10\0\3"), ns_r_notimpl},
        {BYTES("\0\0\x28\0\0\1\0\0\0\0\0\0" NAME TYPE_A), ns_r_notimpl},
        {BYTES(ANSWER_HEADER("\0") NAME TYPE_A), -EBADMSG},
        {BYTES("\x12\x34\1"), -EBADMSG},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct dns_query query;
        assert_int_equal(dns_read_query(cases[i].bytes, cases[i].length, &query), cases[i].code);
    }
}

static void a_name_has_at_most_253_characters(void **state)
{
    for (uint8_t last = 61; last <= 62; last++) {
        AUTO_BUF struct buf b = {0};
        struct dns_query query;
        buf_add(&b, BYTES(QUERY_HEADER));
        for (int i = 0; i < 4; i++) {
            uint8_t length = i < 3 ? 63 : last;
            buf_add_u8(&b, length);
            memset(buf_extend(&b, length), 'a', length);
        }
        buf_add(&b, BYTES("\0" TYPE_A));
        assert_int_equal(dns_read_query(b.bytes, b.length, &query),
                         last == 61 ? ns_r_noerror : ns_r_formerr);
    }
}

static void addresses_are_read_through_aliases_and_written_without_them(void **state)
{
    static const char upstream[] =
        ANSWER_HEADER("\3") NAME TYPE_A ALIAS ADDRESS("\1") ADDRESS("\2");
    static const char expected[] = "\x12\x34\x81\x80\0\1\0\1\0\0\0\0\3WwW\4test\0" TYPE_A
                                   "\xc0\x0c" TYPE_A "\0\0\0\x1e\0\4\x0b\0\0\1";
    AUTO_BUF struct buf reply = {0};
    struct dns_query query;
    struct dns_answer answer;
    assert_int_equal(dns_read_query(BYTES(QUERY_HEADER "\3WwW\4test\0" TYPE_A), &query), 0);
    assert_string_equal(query.name, "www.test");
    for (size_t length = 0; length < sizeof upstream - 1; length++)
        assert_int_equal(dns_read_answer(upstream, length, &query, &answer), -EBADMSG);
    assert_int_equal(dns_read_answer(BYTES(upstream), &query, &answer), 0);
    assert_int_equal(answer.address_count, 2);
    assert_int_equal(answer.addresses[1], IPV4(11, 0, 0, 2));
    dns_write_reply(&reply, &query, &answer, sizeof expected);
    assert_int_equal(reply.length, sizeof expected - 1);
    assert_memory_equal(reply.bytes, expected, reply.length);
}

static void an_answer_to_another_question_is_refused(void **state)
{
    struct dns_query query;
    struct dns_answer answer;
    assert_int_equal(dns_read_query(BYTES(QUERY_HEADER NAME TYPE_A), &query), 0);
    assert_int_equal(
        dns_read_answer(BYTES(ANSWER_HEADER("\1") "\3xyz\4test\0" TYPE_A ADDRESS("\1")), &query,
                        &answer),
        -EBADMSG);
    assert_int_equal(
        dns_read_answer(BYTES(ANSWER_HEADER("\1") NAME TYPE_TXT ADDRESS("\1")), &query, &answer),
        -EBADMSG);
}

static void other_records_pass_without_their_glue_or_are_marked_as_cut(void **state)
{
    AUTO_BUF struct buf whole = {0}, cut = {0};
    struct dns_query query;
    struct dns_answer answer;
    assert_int_equal(dns_read_query(BYTES(QUERY_HEADER NAME TYPE_TXT), &query), 0);
    assert_int_equal(dns_read_answer(BYTES(ANSWER_HEADER("\1") NAME TYPE_TXT ALIAS ADDRESS("\1")),
                                     &query, &answer),
                     0);
    dns_write_reply(&whole, &query, &answer, NS_PACKETSZ);
    assert_int_equal(whole.length, sizeof(QUERY_HEADER NAME TYPE_TXT ALIAS) - 1);
    assert_memory_equal(whole.bytes, "\x12\x34\x81\x80\0\1\0\1\0\0\0\0" NAME TYPE_TXT ALIAS,
                        whole.length);
    dns_write_reply(&cut, &query, &answer, whole.length - 1);
    assert_int_equal(cut.length, sizeof(QUERY_HEADER NAME TYPE_TXT) - 1);
    assert_memory_equal(cut.bytes, "\x12\x34\x83\x80\0\1\0\0\0\0\0\0" NAME TYPE_TXT, cut.length);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(queries_get_the_code_that_they_deserve),
        cmocka_unit_test(a_name_has_at_most_253_characters),
        cmocka_unit_test(addresses_are_read_through_aliases_and_written_without_them),
        cmocka_unit_test(an_answer_to_another_question_is_refused),
        cmocka_unit_test(other_records_pass_without_their_glue_or_are_marked_as_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
