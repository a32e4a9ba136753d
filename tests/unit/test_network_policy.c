#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "api/vercel/policy.h"
#include "base/text.h"
#include "net/cidr.h"
#include "net/domain.h"

/* JSON with single quotes, which are easier to read in C. */
static json_t *json_of(const char *text)
{
    AUTO_FREE char *copy = strdup(text);
    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';
    json_t *value = json_loads(copy, JSON_DECODE_ANY, NULL);
    assert_non_null(value);
    return value;
}

static void assert_refused(const json_t *request, const char *words)
{
    struct err e = {0};
    AUTO(network_policy_clear) struct network_policy policy = {0};
    assert_int_equal(vercel_read_policy(request, &policy, &e), -EINVAL);
    assert_int_not_equal(e.reason, NOT_REFUSED);
    if (!strstr(e.text, words))
        fail_msg("\"%s\" lacks \"%s\"", e.text, words);
}

static void requests_become_responses_that_parse_to_themselves(void **state)
{
    static const char *const cases[][2] = {
        {"{'mode':'allow-all'}", "{'mode':'allow-all'}"},
        {"{'mode':'deny-all'}", "{'mode':'deny-all'}"},
        {"{}", "{'mode':'custom'}"},
        {"{'allow':{'a.example':[],'*':[]}}",
         "{'mode':'custom','allowedDomains':['a.example','*']}"},
        {"{'allow':['*.A.example'],'subnets':{'allow':['10.0.0.0/8'],'deny':['10.1.1.1','::/0']}}",
         "{'mode':'custom','allowedDomains':['*.A.example'],'allowedCIDRs':['10.0.0.0/8'],"
         "'deniedCIDRs':['10.1.1.1','::/0']}"},
    };
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        struct err e;
        AUTO_JSON json_t *request = json_of(cases[i / 2][i % 2]);
        AUTO_JSON json_t *expected = json_of(cases[i / 2][1]);
        AUTO(network_policy_clear) struct network_policy policy = {0};
        assert_int_equal(vercel_read_policy(request, &policy, &e), 0);
        AUTO_JSON json_t *shown = vercel_policy_json(&policy);
        assert_true(json_equal(shown, expected));
    }
}

static void refusals_name_their_cause(void **state)
{
    static const char *const cases[][2] = {
        {"'deny-all'", "must be an object"},
        {"{'mode':'default-allow'}", "not `default-allow`"},
        {"{'mode':7}", "must be a string"},
        {"{'mode':'allow-all','deniedCIDRs':['1.0.0.0/8']}", "takes no domains"},
        {"{'mode':'deny-all','allow':['a.example']}", "unknown field"},
        {"{'alow':[]}", "did you mean `allow`"},
        {"{'allow':[1]}", "a list of strings"},
        {"{'mode':'allow-all','strictDomains':true}", "takes no rules"},
        {"{'mode':'custom','forwardRules':[{}]}", "is required"},
        {"{'mode':'custom','injectionRules':[{'domain':'a.example','headerNames':['A']}]}",
         "was read back"},
        {"{'mode':'custom','responseRules':[{}]}", "only sums rules up"},
        {"{'allow':{'a.example':true}}", "list of rules"},
        {"{'allow':['https://a.example']}", "not a domain"},
        {"{'allow':['a*.example']}", "not a domain"},
        {"{'allow':['a..example']}", "not a domain"},
        {"{'allow':['']}", "not a domain"},
        {"{'allow':['192.0.2.1']}", "is an address"},
        {"{'subnets':{'deny':['10.0.0.0/33']}}", "not a CIDR"},
        {"{'subnets':{'deny':['10.0.0.0/']}}", "not a CIDR"},
        {"{'subnets':{'allow':['10.0.0.0/8 }']}}", "not a CIDR"},
        {"{'subnets':{'allow':['010.0.0.1']}}", "not a CIDR"},
        {"{'subnets':{'allow':['2001:db8::/32']}}", "no IPv6"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_JSON json_t *request = json_of(cases[i][0]);
        assert_refused(request, cases[i][1]);
    }
}

static void a_bad_rule_is_refused_by_its_domain_and_its_fault(void **state)
{
    static const char *const cases[][2] = {
        {"{}", "a rule for `a.example`: it needs exactly one of"},
        {"{'transform':[],'forwardURL':'https://b.example'}", "exactly one of"},
        {"{'transform':[{'headers':{'A':'b\\nc'}}]}", "`A` has a line break"},
        {"{'transform':[{'headers':{'A:':'b'}}]}", "not the name of a header"},
        {"{'transform':[{'headers':{'A':'b','a':'c'}}]}", "given twice"},
        {"{'transform':[{'headers':{'A':'<redacted>'}}]}", "was read back"},
        {"{'transform':[{'headers':{'host':'b.example'}}]}", "only be the domain itself"},
        {"{'transform':[{'headers':{'Content-Length':'0'}}]}", "proxy's own"},
        {"{'forwardURL':'http://b.example'}", "https://"},
        {"{'forwardURL':'https://b.example/?a'}", "no login, query or fragment"},
        {"{'forwardURL':'https://me@b.example'}", "no login"},
        {"{'forwardURL':'https://b.example/a b'}", "https://"},
        {"{'forwardURL':'https://[::1]'}", "IPv4"},
        {"{'response':{'statusCode':101}}", "200 to 599"},
        {"{'response':{'statusCode':200,'body':''}}", "needs a `contentType`"},
        {"{'response':{'statusCode':204,'body':'','contentType':'a/b'}}", "has no `body`"},
        {"{'response':{'statusCode':200,'contentType':'a\\r'}}", "line break"},
        {"{'response':{'statusCode':200,'headers':{'Upgrade':'a'}}}", "proxy's own"},
        {"{'transform':[],'match':{'path':{}}}", "`match.path` needs exactly one of"},
        {"{'transform':[],'match':{'path':{'regex':'(a)\\\\1'}}}", "not one that RE2 takes"},
        {"{'transform':[],'match':{'headers':[{'key':{'regex':'('}}]}}", "headers[0].key.regex"},
        {"{'transform':[],'match':{'methods':['GET']}}", "did you mean `method`"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_JSON json_t *request =
            json_pack("{s{s[o]}}", "allow", "a.example", json_of(cases[i][0]));
        assert_refused(request, cases[i][1]);
    }
}

static void rules_have_limits(void **state)
{
    AUTO_JSON json_t *request = json_of("{'allow':{'a.example':[]}}");
    json_t *rules = json_object_get(json_object_get(request, "allow"), "a.example");
    for (int i = 0; i < 17; i++)
        json_array_append_new(
            rules, json_pack("{so}", "forwardURL", json_sprintf("https://b.example/%d", i)));
    assert_refused(request, "17 URLs; the limit is 16");
    json_array_clear(rules);
    json_array_append_new(
        rules, json_pack("{s[{s{so}}]}", "transform", "headers", "A", json_sprintf("%08193d", 0)));
    assert_refused(request, "8193 bytes; the limit is 8192");
    for (int i = 0; i < 16; i++)
        json_array_append(rules, json_array_get(rules, 0));
    assert_refused(request, "the limit is 131072");
}

static void lists_have_limits(void **state)
{
    AUTO_JSON json_t *request = json_of("{'allow':[]}");
    json_t *domains = json_object_get(request, "allow");
    for (int i = 0; i < POLICY_MAX_ENTRIES; i++)
        json_array_append_new(domains, json_sprintf("%060d.example", i));
    assert_refused(request, "the limit is 48000");
    json_array_append_new(domains, json_string("a.example"));
    assert_refused(request, "0 to 1000 items");
}

static void wildcards_match_whole_labels_below_their_domain(void **state)
{
    assert_true(domain_matches("a.example", "A.Example"));
    assert_true(domain_matches("*.a.example", "b.a.example"));
    assert_true(domain_matches("*.a.example", "c.b.a.example"));
    assert_true(domain_matches("*", "example"));
    assert_false(domain_matches("a.example", "b.a.example"));
    assert_false(domain_matches("*.a.example", "a.example"));
    assert_false(domain_matches("*.a.example", "ba.example"));
    assert_false(domain_matches("*.a.example", "b.a.example.org"));
    assert_true(domain_matches("www.*.com", "www.a.com"));
    assert_true(domain_matches("*.a.*.com", "c.b.a.z.com"));
    assert_false(domain_matches("www.*.com", "www.a.b.com"));
    assert_false(domain_matches("www.*.com", "www.com"));
    assert_false(domain_matches("www.*.com", "a.www.b.com"));
}

/* Near both ends of the address space, where an off-by-one would wrap. */
static void range_sets_agree_with_a_bitmap(void **state)
{
    static const uint32_t bases[] = {0, UINT32_MAX - 63};
    unsigned seed = 1;
    for (size_t b = 0; b < COUNT_OF(bases); b++) {
        AUTO_RANGES struct range_set set = {0};
        bool model[64] = {0};
        for (int step = 0; step < 5000; step++) {
            uint32_t first = rand_r(&seed) % 64, last = first + rand_r(&seed) % 9;
            bool adding = rand_r(&seed) % 2;
            last = last > 63 ? 63 : last;
            memset(model + first, adding, last - first + 1);
            (adding ? range_set_add
                    : range_set_remove)(&set, (struct range){bases[b] + first, bases[b] + last});
            for (uint32_t i = 0; i < 64; i++)
                assert_int_equal(range_set_has(&set, bases[b] + i), model[i]);
            for (size_t i = 1; i < set.count; i++)
                assert_true(set.ranges[i].first - set.ranges[i - 1].last > 1);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(requests_become_responses_that_parse_to_themselves),
        cmocka_unit_test(refusals_name_their_cause),
        cmocka_unit_test(a_bad_rule_is_refused_by_its_domain_and_its_fault),
        cmocka_unit_test(rules_have_limits),
        cmocka_unit_test(lists_have_limits),
        cmocka_unit_test(wildcards_match_whole_labels_below_their_domain),
        cmocka_unit_test(range_sets_agree_with_a_bitmap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
