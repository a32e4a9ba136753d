/* boundary_rows.h: the two halves of the boundary table. Other files use boundary_row. */
#pragma once

#include "guest/boundary.h"

/* The files of the tests that rows cite. */
#define BUILDS "tests/e2e/test_builds.py::"
#define CHANNEL "tests/unit/test_channel.c::"
#define CLEAN_RUNS "tests/e2e/test_clean_runs.py::"
#define COMMANDS "tests/e2e/test_commands.py::"
#define DEADLINES "tests/e2e/test_deadlines.py::"
#define DRIVES "tests/e2e/test_drives.py::"
#define E2B_LIES "tests/e2e/test_e2b_misreporting.py::"
#define E2B_TEMPLATES "tests/e2e/test_e2b_templates.py::"
#define FIRECRACKER "tests/kvm/test_firecracker.py::"
#define FIRECRACKER_LIES "tests/unit/test_firecracker.c::"
#define MEMORY_SNAPSHOTS "tests/e2e/test_memory_snapshots.py::"
#define MEMORY_STORAGE "tests/e2e/test_memory_storage.py::"
#define MISREPORTING "tests/e2e/test_misreporting.py::"
#define NETWORK "tests/e2e/test_network.py::"
#define NETWORK_LOG "tests/e2e/proxy/test_network_log.py::"
#define PORTS "tests/e2e/test_ports.py::"
#define PULLS "tests/e2e/test_pulls.py::"
#define RUNTIMES "tests/e2e/test_runtimes.py::"
#define REQUEST_RULES "tests/e2e/proxy/test_request_rules.py::"
#define SECRETS "tests/e2e/proxy/test_secrets.py::"
#define SEARCH "tests/e2e/test_search.py::"
#define TAKEOVER "tests/e2e/test_takeover.py::"
#define USAGE "tests/e2e/test_usage.py::"
#define SHELL "tests/e2e/test_shell.py::"
#define SNAPSHOT_FILES "tests/e2e/test_snapshot_files.py::"

#define SEARCH_OF_AGENTS SEARCH "test_no_answer_of_an_agent_changes_platform_state"
#define SEARCH_OF_DISK_SERVERS SEARCH "test_no_report_of_a_disk_server_changes_platform_state"

#define LYING_STEP                                                                                 \
    MISREPORTING "test_a_lying_step_chooses_no_setting_and_no_key_and_misleads_only_its_own_"      \
                 "project"

#define LYING_TEMPLATE E2B_LIES "test_a_lying_step_chooses_nothing_of_a_template"

#define LYING_PAUSE                                                                                \
    MISREPORTING "test_a_record_is_of_the_disk_and_the_memory_as_the_test_reads_them"

#define CHANGES(...) ((const char *const[]){__VA_ARGS__, NULL})

extern const struct crossing reported_rows[], derived_rows[];
extern const size_t reported_row_count, derived_row_count;
