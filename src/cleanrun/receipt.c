#include "cleanrun/receipt.h"

#include <openssl/sha.h>
#include <string.h>

#include "base/hex.h"
#include "base/text.h"
#include "net/request_rules.h"
#include "snapshot/envelope.h"

#define RECEIPT_VERSION 1
#define PREDICATE_TYPE "urn:firsthand:clean-run"

int receipt_note_input(struct run_facts *facts, const struct buf *input, struct err *e)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    char digits[HEX_SIZE(sizeof digest)];
    if (!SHA256((const uint8_t *)buf_text(input), input->length, digest))
        return err_set(e, -EIO, "hashing a run's input failed");
    TEXT_FORMAT(facts->input_digest, "sha256:%s", hex_encode(digits, digest, sizeof digest));
    return 0;
}

static json_t *describe_subject(const struct snapshot_record *record)
{
    char url[STORAGE_URL_SIZE], checksum[CHECKSUM_SIZE];
    record_checksum(checksum, &record->root);
    return json_pack("{ss s{ss}}", "name", record_storage_url(url, record->owner, record->id),
                     "digest", DIGEST_NAME, text_after(checksum, DIGEST_NAME ":"));
}

static bool was_copied_from_earlier(const struct run_facts *facts, size_t index)
{
    bool seen = text_equal(facts->base.id, facts->copied[index].id);
    for (size_t i = 0; i < index; i++)
        seen |= text_equal(facts->copied[i].id, facts->copied[index].id);
    return seen;
}

/* Lists the base, and then each snapshot that was copied from. Returns NULL if memory ran out. */
static json_t *describe_subjects(const struct run_plan *plan, const struct run_facts *facts)
{
    AUTO_JSON json_t *subjects = json_pack("[o]", describe_subject(&facts->base));
    for (size_t i = 0; i < plan->copy_count; i++) {
        if (!was_copied_from_earlier(facts, i) &&
            json_array_append_new(subjects, describe_subject(&facts->copied[i])) < 0)
            return NULL;
    }
    return TAKE(subjects);
}

static json_t *describe_copies(const struct run_plan *plan, const struct run_facts *facts)
{
    AUTO_JSON json_t *copies = json_array();
    for (size_t i = 0; i < plan->copy_count; i++) {
        char checksum[CHECKSUM_SIZE];
        json_t *copy = json_pack("{ss ss ss ss sO*}", "snapshotId", facts->copied[i].id, "checksum",
                                 record_checksum(checksum, &facts->copied[i].root), "path",
                                 plan->copies[i].path, "target", plan->copies[i].target, "exclude",
                                 plan->copies[i].exclude);
        if (json_array_append_new(copies, copy) < 0)
            return NULL;
    }
    return TAKE(copies);
}

static json_t *describe_policy(const struct network_policy *policy)
{
    /* These words are those of version 1 of the receipt. */
    static const char *const keys[] = {"allowedDomains", "allowedCIDRs", "deniedCIDRs"};
    AUTO_JSON json_t *shown = network_policy_to_json(policy, keys);
    return policy->rules &&
                   json_object_set_new(shown, "rules", request_rules_outline(policy->rules)) < 0
               ? NULL
               : TAKE(shown);
}

static json_t *describe_run(struct service *service, const struct receipt_subject *run,
                            const char *key_id)
{
    /* These words are those of version 1 of the receipt. */
    static const char *const causes[] = {
        [CAUSE_TIMEOUT] = "timeout", [CAUSE_KILL] = "kill", [CAUSE_STOP] = "stop"};
    const struct run_plan *plan = run->plan;
    const struct run_facts *facts = run->facts;
    const struct command_facts *command = run->command;
    char checksum[CHECKSUM_SIZE];
    const struct session_row *session = &run->sandbox->session;
    const struct runtime_traits *traits = runtime_traits(service->runtime);
    const struct sandbox_settings *settings = &run->sandbox->sandbox.settings;
    /* Nothing can signal an exclusive sandbox's command, so a cause is always the host's own. */
    bool exited = run->status->state == COMMAND_EXITED;
    /* clang-format off */
    return json_pack(
        "{si ss ss s{ss ss} so s{ss sO ss sO sb ss?} s{sI sI sI} s{so sb} s{ss sb}"
        " sI sI sI ss? s{so?} sO* ss}",
        "formatVersion", RECEIPT_VERSION,
        "owner", session->project_id,
        "sessionId", session->id,
        "base", "id", facts->base.id, "checksum", record_checksum(checksum, &facts->base.root),
        "copies", describe_copies(plan, facts),
        "command", "name", command->program,
                   "args", command->args,
                   "cwd", command->cwd,
                   "env", settings->env,
                   "sudo", plan->command.sudo,
                   "stdin", plan->command.attach_stdin ? facts->input_digest : NULL,
        "limits", "vcpus", (json_int_t)session->vcpus, "memory", (json_int_t)session->memory_mb,
                  "timeout", (json_int_t)plan->command.timeout_ms,
        "policy", "network", describe_policy(&session->network_policy),
                  "noSudo", settings->no_sudo == TOGGLE_ON,
        "runtime", "name", traits->name, "hardwareIsolation", traits->hardware_isolation,
        "requestedAt", (json_int_t)facts->requested_at,
        "startedAt", (json_int_t)command->started_at,
        "endedAt", (json_int_t)command->started_at + (json_int_t)run->status->duration_ms,
        "terminatedBy", exited ? NULL : causes[run->status->cause],
        "guestReported", "exitCode", exited ? json_integer(run->status->reported_exit_code) : NULL,
        "hostReceived", run->received,
        "keyId", key_id);
    /* clang-format on */
}

int receipt_sign(struct service *service, const struct receipt_subject *run, json_t **out,
                 struct err *e)
{
    const char *key_id = keyring_current_key(service->keyring);
    AUTO_BUF struct buf payload = {0}, envelope = {0};
    AUTO_JSON json_t *statement =
        json_pack("{ss so ss so}", "_type", STATEMENT_TYPE, "subject",
                  describe_subjects(run->plan, run->facts), "predicateType", PREDICATE_TYPE,
                  "predicate", describe_run(service, run, key_id));
    if (!statement)
        return err_no_memory(e);
    json_append(&payload, statement);
    if (envelope_sign(service->keyring, key_id, &payload, &envelope, e) < 0)
        return err_code(e);
    return json_parse(envelope.bytes, envelope.length, out, e);
}
