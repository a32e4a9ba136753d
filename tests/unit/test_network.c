/*
 * The network library as its supervisor sees it. This program moves into a network namespace of its
 * own, with no route out, and is the host, the supervisor, the guest and the far end all at once.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <arpa/inet.h>
#include <cmocka.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "api/vercel/policy.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "net/address_plan.h"
#include "net/allowed_set.h"
#include "net/firewall.h"
#include "net/gateway.h"
#include "net/network.h"

#define FAR_END "198.51.100.7"
#define NOBODY 65534
#define must(call)                                                                                 \
    do {                                                                                           \
        if ((call) < 0)                                                                            \
            fail_msg("%s: %s", #call, e.text);                                                     \
    } while (0)

static struct err e;
static int host = -1, guest = -1, listener = -1;
static struct network *network;

static void run(const char *script)
{
    struct process shell;
    const struct process_spec spec = {.argv = (const char *[]){"sh", "-ec", script, NULL},
                                      .fds = (int[]){-1, 2, 2},
                                      .fd_count = 3};
    must(process_start(&spec, &shell, &e));
    assert_int_equal(process_wait(&shell, PROCESS_NO_DEADLINE, &e), 0);
}

static int new_namespace(void)
{
    assert_int_equal(unshare(CLONE_NEWNET), 0);
    return open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
}

static struct sockaddr_in far_end(void)
{
    return (struct sockaddr_in){AF_INET, htons(80), .sin_addr = {inet_addr(FAR_END)}};
}

static int set_up(void **state)
{
    struct network_config config;
    struct sockaddr_in address = far_end();
    if (geteuid() != 0)
        return 0;
    host = new_namespace();
    run("ip link set lo up; ip address add " FAR_END " dev lo");
    listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_int_equal(bind(listener, (struct sockaddr *)&address, sizeof address), 0);
    assert_int_equal(listen(listener, 64), 0);
    guest = new_namespace();
    assert_int_equal(setns(host, CLONE_NEWNET), 0);
    must(network_config_parse((const char *[]){FAR_END, NULL}, NULL, NULL, &config, &e));
    must(network_open(&(struct network_options){&config, NOBODY, NOBODY}, &network, &e));
    must(network_attach_namespace(network, guest, &e));
    assert_int_equal(setns(guest, CLONE_NEWNET), 0);
    run("ip address add " ADDRESS_PLAN_GUEST "/30 dev eth0; ip link set eth0 up;"
        "ip route add default via " ADDRESS_PLAN_GATEWAY);
    return setns(host, CLONE_NEWNET);
}

static int tear_down(void **state)
{
    if (network)
        network_close(TAKE(network));
    fd_drop(&listener);
    fd_drop(&guest);
    fd_drop(&host);
    return 0;
}

static void needs_root(void)
{
    if (geteuid() != 0)
        skip();
}

static void pack(json_t *taken, struct buf *out)
{
    AUTO_JSON json_t *request = taken;
    AUTO(network_policy_clear) struct network_policy policy = {0};
    must(vercel_read_policy(request, &policy, &e));
    must(network_policy_pack(&policy, NULL, out, &e));
}

static void set_policy(json_t *taken)
{
    AUTO_BUF struct buf packed = {0};
    pack(taken, &packed);
    must(network_set_policy(network, packed.bytes, packed.length, NULL, &e));
}

/* Serves the network until the guest's attempt has ended. Returns its errno. */
static int guest_connects(void)
{
    struct sockaddr_in address = far_end();
    assert_int_equal(setns(guest, CLONE_NEWNET), 0);
    AUTO_FD int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    assert_int_equal(setns(host, CLONE_NEWNET), 0);
    int failure = connect(fd, (struct sockaddr *)&address, sizeof address) < 0 ? errno : 0;
    if (failure != EINPROGRESS)
        return failure;
    struct pollfd fds[] = {{fd, POLLOUT, 0}, {network_fd(network), POLLIN, 0}};
    while (!fds[0].revents) {
        assert_true(poll(fds, COUNT_OF(fds), (int)MINUTE_MS) > 0);
        network_serve(network);
    }
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
    return failure;
}

static int note_child(void *child, int proc, const char *name, struct err *error)
{
    AUTO_BUF struct buf status = {0};
    char path[300], parent[32];
    uint64_t pid;
    TEXT_FORMAT(path, "%s/status", name);
    TEXT_FORMAT(parent, "\nPPid:\t%d\n", getpid());
    if (text_to_u64(name, &pid) && file_read(proc, path, 65536, &status, error) == 0 &&
        strstr(buf_text(&status), parent))
        *(pid_t *)child = (pid_t)pid;
    return 0;
}

static pid_t our_child(void)
{
    pid_t child = 0;
    AUTO_FD int proc = open("/proc", O_RDONLY | O_CLOEXEC);
    must(dir_each(proc, note_child, &child, &e));
    return child;
}

static void nothing_passes_and_nothing_runs_until_a_policy_allows_it(void **state)
{
    needs_root();
    assert_int_equal(guest_connects(), ECONNREFUSED);
    assert_int_equal(our_child(), 0);
    set_policy(json_pack("{ss}", "mode", "allow-all"));
    assert_int_equal(our_child(), 0);
    assert_int_equal(guest_connects(), 0);
    assert_int_not_equal(our_child(), 0);
}

static void a_malformed_policy_leaves_the_earlier_one(void **state)
{
    static const struct {
        const char *bytes;
        size_t length;
    } cases[] = {
        {"", 0},
        {"\0\0\0\1\0\2\0\0\0\1\0\0\0\0\0", 15}, /* a range that runs backwards */
        {"\0\0\0\0\0\0\0a.example", 16},        /* no NUL */
        {"\0\0\0\0\0\0\0a; b\0", 12},
        {"\0\0\0\xff\xff", 5},
        {"\0\xff\xff", 3},
        {"\3\0\0\0\0\0\0", 7},
        {"\1\0\0\0\0\0\0", 7}, /* a proxy with no settings */
    };
    needs_root();
    set_policy(json_pack("{ss}", "mode", "allow-all"));
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(network_set_policy(network, cases[i].bytes, cases[i].length, NULL, &e),
                         -EBADMSG);
    assert_int_equal(guest_connects(), 0);
}

static void the_largest_policy_applies_whole(void **state)
{
    needs_root();
    json_t *allowed = json_pack("[s]", FAR_END), *denied = json_array(), *domains = json_array();
    for (int i = 1; i < POLICY_MAX_ENTRIES; i++) {
        json_array_append_new(allowed, json_sprintf("11.%d.%d.0/24", i / 100, i % 100 * 2));
        json_array_append_new(denied, json_sprintf("11.%d.%d.9", i / 100, i % 100 * 2));
        json_array_append_new(domains, json_sprintf("%040d.example", i));
    }
    AUTO_JSON json_t *policy =
        json_pack("{so s{soso}}", "allow", domains, "subnets", "allow", allowed, "deny", denied);
    set_policy(json_incref(policy));
    assert_int_equal(guest_connects(), 0);
    json_array_append_new(denied, json_string(FAR_END));
    set_policy(json_incref(policy));
    assert_int_equal(guest_connects(), ECONNREFUSED);
}

static void kill_helper(void)
{
    pid_t helper = our_child();
    assert_int_not_equal(helper, 0);
    kill(helper, SIGKILL);
    while (kill(helper, 0) == 0) {
        assert_int_equal(poll(&(struct pollfd){network_fd(network), POLLIN, 0}, 1, 60000), 1);
        network_serve(network);
    }
}

static void a_helper_that_dies_is_replaced_but_not_for_ever(void **state)
{
    AUTO_BUF struct buf packed = {0};
    needs_root();
    pack(json_pack("{ss}", "mode", "allow-all"), &packed);
    for (int i = 0; i < 10; i++) {
        must(network_set_policy(network, packed.bytes, packed.length, NULL, &e));
        if (i < 2)
            assert_int_equal(guest_connects(), 0);
        kill_helper();
    }
    assert_int_equal(network_set_policy(network, packed.bytes, packed.length, NULL, &e), -ENETDOWN);
    assert_int_equal(our_child(), 0);
}

static void the_names_looked_up_longest_ago_are_forgotten(void **state)
{
    AUTO(gateway_close) struct gateway gateway = {-1, -1, -1, -1, -1, -1, -1, -1, -1};
    AUTO(allowed_set_free) struct allowed_set allowed = {0};
    AUTO_BUF struct buf packed = {0};
    struct lookup lookup = {"a.example", .count = LOOKUP_MAX_ADDRESSES};
    struct lookup_reply reply;
    needs_root();
    must(gateway_open(&gateway, NOBODY, NOBODY, &e));
    allowed.firewall = gateway.firewall;
    pack(json_pack("{s[s]}", "allow", "a.example"), &packed);
    AUTO(rules_free) struct rules rules = {0};
    must(rules_unpack(packed.bytes, packed.length, &rules, &e));
    must(allowed_set_apply_rules(&allowed, &rules, &e));
    for (uint32_t next = 0; next <= ALLOWED_SET_MAX_RESOLVED;) {
        for (size_t i = 0; i < lookup.count; i++)
            lookup.addresses[i] = IPV4(11, 0, 0, 0) + next++;
        must(allowed_set_handle_lookup(&allowed, &lookup, &reply, &e));
        assert_int_equal(reply.count, lookup.count);
    }
    assert_int_equal(setns(gateway.namespace, CLONE_NEWNET), 0);
    run("set=$(nft list set inet firsthand addresses); echo $set | grep -qwF 11.0.16.31;"
        "echo $set | grep -qwF 11.0.8.0; ! echo $set | grep -qwF 11.0.7.255");
    assert_int_equal(setns(host, CLONE_NEWNET), 0);

    memset(lookup.name, 'a', sizeof lookup.name);
    assert_int_equal(allowed_set_handle_lookup(&allowed, &lookup, &reply, &e), -EBADMSG);
}

static void an_opened_range_lifts_only_the_closed_ones_around_it(void **state)
{
    AUTO_RANGES struct range_set closed = {0};
    struct network_config config;
    const struct range own[] = {cidr_range(IPV4(10, 1, 0, 5), 32),
                                cidr_range(IPV4(10, 1, 0, 6), 32)};
    must(network_config_parse((const char *[]){"10.1.0.0/16", "10.1.0.6", "0.0.0.0/0", NULL},
                              (const char *[]){"10.1.0.7", "11.0.0.0/24", "::1", NULL}, NULL,
                              &config, &e));
    network_config_closed(&config, own, COUNT_OF(own), &closed);
    assert_false(range_set_has(&closed, IPV4(10, 1, 0, 4)));
    assert_true(range_set_has(&closed, IPV4(10, 1, 0, 5)));
    assert_false(range_set_has(&closed, IPV4(10, 1, 0, 6)));
    assert_true(range_set_has(&closed, IPV4(10, 1, 0, 7)));
    assert_true(range_set_has(&closed, IPV4(10, 2, 0, 0)));
    assert_true(range_set_has(&closed, IPV4(11, 0, 0, 255)));
    assert_false(range_set_has(&closed, IPV4(11, 0, 1, 0)));
    assert_true(range_set_has(&closed, IPV4(169, 254, 0, 1)));
}

static void bad_operator_settings_are_refused(void **state)
{
    static const char *const ranges[] = {"10.0.0.0/40", "fd00::/8", "127.0.0.1", "192.0.0.0/24"};
    static const char *const resolvers[] = {"dns.example", "10.0.0.1:0", "10.0.0.1:65536", ":53"};
    struct network_config config;
    for (size_t i = 0; i < COUNT_OF(ranges); i++) {
        assert_int_equal(
            network_config_parse((const char *[]){ranges[i], NULL}, NULL, NULL, &config, &e),
            -EINVAL);
        assert_non_null(strstr(e.text, ranges[i]));
        assert_int_equal(network_config_parse(NULL, NULL, resolvers[i], &config, &e), -EINVAL);
        assert_non_null(strstr(e.text, resolvers[i]));
    }
}

#define network_test(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        network_test(nothing_passes_and_nothing_runs_until_a_policy_allows_it),
        network_test(a_malformed_policy_leaves_the_earlier_one),
        network_test(the_largest_policy_applies_whole),
        network_test(a_helper_that_dies_is_replaced_but_not_for_ever),
        network_test(the_names_looked_up_longest_ago_are_forgotten),
        cmocka_unit_test(an_opened_range_lifts_only_the_closed_ones_around_it),
        cmocka_unit_test(bad_operator_settings_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
