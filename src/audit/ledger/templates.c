#include "audit/ledger/templates.h"

#include "audit/print.h"

struct vendor_question {
    const char *name, *text;
};

/* The questions about each value. None holds a quotation mark, which keeps the CSV simple. */
static const struct vendor_question keys[] = {
    {"stored_in", "Where does the host write it down?"},
    {"used_for", "What does anything but the reporting sandbox do with it? Any of: locate (a path, "
                 "URL, address or key), authorize (an owner or scope), verify (a size or checksum "
                 "that is trusted later), decide (billing, quotas, merging, scoring, scheduling), "
                 "observe (the operator's logs and charts), display (shown to the same tenant)."},
    {"guard", "What stops a tenant who is root in the guest from choosing it? One of: derived (the "
              "host works it out and never asks), signed, rerun (the work is done again outside "
              "the tenant's control), validated, secret (others' values are hard to guess), none, "
              "unknown."},
    {"affects", "What is the most that a chosen value could reach? One of: own-sandbox, "
                "own-tenant, other-tenants (the default), host."},
    {"claim", "Could only doing the work again confirm it? Yes or no; required with decide."},
    {"bound_to_tenant", "Is the located object or granted scope tied to the tenant that made it? "
                        "Yes or no."},
    {"value_from_guest", "Did the guest choose what the host signs or derives it from? Yes or no."},
    {"key_in_guest", "Can the guest reach the signing key? Yes or no; required with signed."},
    {"bounded", "Does the host cap its size and the wait for it? Yes or no."},
    {"evidence", "Which test or code shows the guard? Required with rerun."},
    {"note", "Anything else."},
};

static const struct vendor_question values[] = {
    {"snapshot.storage_url",
     "Who decides where a snapshot is stored, and so what a restore reads?"},
    {"snapshot.size", "Who measures a snapshot's size?"},
    {"snapshot.checksum", "Who computes the checksum that a restore trusts?"},
    {"snapshot.owner", "How does the host know whose snapshot it is, and which is its parent?"},
    {"sandbox.id", "When a report arrives, how does the host know which sandbox sent it?"},
    {"sandbox.address", "Where do the address and ports that traffic is routed to come from?"},
    {"sandbox.ready", "What does the host do on the guest's word that it is ready or has flushed?"},
    {"sandbox.idle", "Who decides that a sandbox is idle or healthy?"},
    {"usage.*", "Who measures the CPU time, memory and traffic that are billed or limited?"},
    {"command.exit_code", "Does an exit code or test result decide a merge, score or retry?"},
    {"command.output", "Is output capped, and is it ever parsed for control messages?"},
    {"artifact.path", "Do paths or archive entries from the guest name files on the host?"},
    {"cache.key", "Who names an entry in a cache that later sandboxes read?"},
    {"telemetry.*", "Which counters or progress figures can a guest publish, and who reads them?"},
};

#define PREAMBLE                                                                                   \
    "Assume that a tenant is root in their sandbox and has replaced your agent. Please answer "    \
    "the "                                                                                         \
    "questions below for each value. Remove a value that your service does not have, and add "     \
    "every other value that leaves a sandbox."

static void comment_on_keys(struct buf *out)
{
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        AUTO_BUF struct buf lead = {0};
        buf_format(&lead, "#   %-17s ", keys[i].name);
        print_wrapped(out, buf_text(&lead), "#                     ", keys[i].text);
    }
}

void template_starter(struct buf *out)
{
    buf_add_text(out,
                 "# Every value that leaves a sandbox, and what stops a tenant from choosing it.\n"
                 "# `firsthand audit check` judges this file. `firsthand audit mark` and `scan` "
                 "find the values.\n#\n");
    comment_on_keys(out);
    buf_add_text(
        out, "#   read_by           What reads it? Drawn on the HTML page.\n"
             "#   accepted          Why a defect may stay for now, with accepted_until: "
             "YYYY-MM-DD.\n\n"
             "harness: my-harness\n"
             "tenancy: multi  # or single: no second account's data is reachable\n"
             "fields:\n"
             "  # A later request resolves against this, so the host must make it.\n"
             "  - name: snapshot.storage_url\n"
             "    stored_in: snapshots.url\n"
             "    used_for: [locate]\n"
             "    guard: unknown\n\n"
             "  # A claim: harmless while it is only shown. Add decide if anything acts on it.\n"
             "  - name: command.exit_code\n"
             "    used_for: [display]\n"
             "    claim: yes\n"
             "    bounded: yes\n\n"
             "  # A name may end in * for open-ended keys.\n"
             "  - name: telemetry.*\n"
             "    used_for: [display]\n"
             "    bounded: yes\n");
}

void questions_yaml(struct buf *out)
{
    print_wrapped(out, "# ", "# ", PREAMBLE);
    buf_add_text(out, "#\n");
    comment_on_keys(out);
    buf_add_text(out, "\nharness:  # the name of your service\ntenancy: multi\nfields:\n");
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        buf_format(out, "%s  # %s\n  - name: %s\n", i ? "\n" : "", values[i].text, values[i].name);
        for (size_t k = 0; k < COUNT_OF(keys); k++)
            buf_format(out, "    %s:\n", keys[k].name);
    }
}

void questions_csv(struct buf *out)
{
    buf_add_text(out, "\"" PREAMBLE "\"\n");
    for (size_t k = 0; k < COUNT_OF(keys); k++)
        buf_format(out, "%s:,\"%s\"\n", keys[k].name, keys[k].text);
    buf_add_text(out, "\nname,question");
    for (size_t k = 0; k < COUNT_OF(keys); k++)
        buf_format(out, ",%s", keys[k].name);
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        buf_format(out, "\n%s,\"%s\"", values[i].name, values[i].text);
        for (size_t k = 0; k < COUNT_OF(keys); k++)
            buf_add_text(out, ",");
    }
    buf_add_text(out, "\n");
}

void questions_json(struct buf *out)
{
    json_t *legend = json_object(), *fields = json_array();
    for (size_t k = 0; k < COUNT_OF(keys); k++)
        json_object_set_new(legend, keys[k].name, json_string(keys[k].text));
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        json_t *field = json_pack("{ss ss}", "name", values[i].name, "question", values[i].text);
        for (size_t k = 0; k < COUNT_OF(keys); k++)
            json_object_set_new(field, keys[k].name, json_null());
        json_array_append_new(fields, field);
    }
    print_document(out, json_pack("{ss so ss ss so}", "x-instructions", PREAMBLE, "x-keys", legend,
                                  "harness", "", "tenancy", "multi", "fields", fields));
}
