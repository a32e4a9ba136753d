/* Network policies, and the DNS messages of guests and of upstream servers. */
#include "api/vercel/policy.h"
#include "net/dns.h"
#include "net/rules.h"
#include "tests/fuzz/fuzz.h"

#define QUESTION "\3www\7example\4test\0\0\1\0\1"
#define CUSTOM_POLICY                                                                              \
    "{\"mode\": \"custom\", \"allowedDomains\": [\"*.example.test\", \"A.test\"],"                 \
    " \"allowedCIDRs\": [\"192.0.2.0/24\"], \"deniedCIDRs\": [\"::1\", \"192.0.2.7\"]}"

static bool parse_network_policy(const uint8_t *bytes, size_t length)
{
    AUTO_JSON json_t *request = NULL;
    AUTO(network_policy_clear) struct network_policy policy = {0}, again = {0};
    if (json_parse(bytes, length, &request, &fuzz_error) < 0)
        return false;
    if (vercel_read_policy(request, &policy, &fuzz_error) < 0) {
        EXPECT(fuzz_error.reason);
        return false;
    }
    AUTO_JSON json_t *shown = vercel_policy_json(&policy);
    EXPECT(json_array_size(policy.rules) == json_array_size(policy.open_rules));
    if (!policy.rules) { /* Rules are shown without their values, and cannot be sent again. */
        EXPECT(vercel_read_policy(shown, &again, &fuzz_error) == 0);
        AUTO_JSON json_t *shown_again = vercel_policy_json(&again);
        EXPECT(json_equal(shown, shown_again));
    }
    AUTO_BUF struct buf packed = {0};
    AUTO(rules_free) struct rules rules = {0};
    EXPECT(network_policy_pack(&policy, NULL, &packed, &fuzz_error) == 0);
    EXPECT(rules_unpack(packed.bytes, packed.length, &rules, &fuzz_error) == 0);
    return true;
}

static void seed_network_policy(void)
{
    SEED(CUSTOM_POLICY);
    SEED("{\"mode\": \"deny-all\"}");
    SEED("{\"secrets\": [\"KEY\"], \"strictDomains\": false, \"allow\": {\"a.*.test\": ["
         "{\"match\": {\"path\": {\"regex\": \"^/a+\"}, \"method\": [\"GET\"], \"headers\": "
         "[{\"key\": {\"exact\": \"A\"}}]}, \"transform\": [{\"headers\": {\"Key\": \"k\"}}]},"
         "{\"forwardURL\": \"https://b.test:8443/c/\"},"
         "{\"response\": {\"statusCode\": 403, \"body\": \"no\", \"contentType\": \"a/b\"}}]}}");
    SEED("{\"allow\": [\"example.test\"], \"subnets\": {\"deny\": [\"10.0.0.0/8\"]}}");
}
FUZZ_TARGET(network_policy)

static bool parse_packed_rules(const uint8_t *bytes, size_t length)
{
    AUTO(rules_free) struct rules rules = {0};
    if (rules_unpack(bytes, length, &rules, &fuzz_error) < 0)
        return false;
    const struct range *ranges = rules.allowed.ranges;
    for (size_t i = 0; i < rules.allowed.count; i++) {
        EXPECT(i == 0 || ranges[i].first > (uint64_t)ranges[i - 1].last + 1);
        EXPECT(range_set_has(&rules.allowed, ranges[i].last));
    }
    range_set_remove_all(&rules.allowed, &rules.denied);
    for (size_t i = 0; i < rules.denied.count; i++)
        EXPECT(!range_set_has(&rules.allowed, rules.denied.ranges[i].first) &&
               !range_set_has(&rules.allowed, rules.denied.ranges[i].last));
    EXPECT(rules.domains.length > 0 || !rules_allow_name(&rules, "www.example.test"));
    return true;
}

static void seed_packed_rules(void)
{
    AUTO_JSON json_t *request = json_loads(CUSTOM_POLICY, 0, NULL);
    AUTO(network_policy_clear) struct network_policy policy = {0};
    EXPECT(vercel_read_policy(request, &policy, &fuzz_error) == 0);
    AUTO_BUF struct buf packed = {0};
    EXPECT(network_policy_pack(&policy, NULL, &packed, &fuzz_error) == 0);
    fuzz_seed_from(&packed);
}
FUZZ_TARGET(packed_rules)

static bool parse_dns_query(const uint8_t *bytes, size_t length)
{
    struct dns_query query;
    int code = dns_read_query(bytes, length, &query);
    if (code < 0)
        return false;
    AUTO_BUF struct buf reply = {0};
    dns_write_reply(&reply, &query, &(struct dns_answer){.code = (ns_rcode)code}, NS_PACKETSZ);
    EXPECT(reply.length <= length);
    EXPECT(code != ns_r_noerror || domain_is_valid(query.name));
    return code == ns_r_noerror;
}

static void seed_dns_query(void)
{
    SEED("id\1\0\0\1\0\0\0\0\0\0" QUESTION);
}
FUZZ_TARGET(dns_query)

/* The question is taken from the answer, so that any name and type can be reached. */
static bool parse_dns_answer(const uint8_t *bytes, size_t length)
{
    AUTO_BUF struct buf asked = {0}, reply = {0};
    struct dns_query query;
    struct dns_answer answer, again;
    buf_add(&asked, bytes, length);
    if (length < NS_HFIXEDSZ)
        return false;
    asked.bytes[2] = 0;
    if (dns_read_query(asked.bytes, length, &query) != ns_r_noerror ||
        dns_read_answer(bytes, length, &query, &answer) < 0)
        return false;
    dns_write_reply(&reply, &query, &answer, NS_PACKETSZ);
    EXPECT(reply.length <= NS_PACKETSZ);
    EXPECT(dns_read_answer(reply.bytes, reply.length, &query, &again) == 0);
    EXPECT(memcmp(again.addresses, answer.addresses, again.address_count * sizeof(uint32_t)) == 0);
    return true;
}

static void seed_dns_answer(void)
{
    SEED("id\201\200\0\1\0\2\0\0\0\0" QUESTION "\300\14\0\5\0\1\0\0\0\74\0\4\1a\300\20"
         "\1a\300\20\0\1\0\1\0\0\1\0\0\4\300\0\2\1");
}
FUZZ_TARGET(dns_answer)
