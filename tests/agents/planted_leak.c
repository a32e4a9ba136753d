/*
 * Linked into a copy of the daemon, to show that the comparison test can fail: it fills in two
 * fields of each snapshot's row from what a guest said last. One copies text; one copies no bytes.
 */
#include "guest/frame.h"
#include "records/rows.h"

ssize_t real_decode(const void *bytes, size_t length, struct frame *out,
                    struct err *e) __asm__("__real_frame_decode");
ssize_t leaky_decode(const void *bytes, size_t length, struct frame *out,
                     struct err *e) __asm__("__wrap_frame_decode");
int real_insert(struct db *db, const struct table *table, const void *row,
                struct err *e) __asm__("__real_row_insert");
int leaky_insert(struct db *db, const struct table *table, const void *row,
                 struct err *e) __asm__("__wrap_row_insert");

static char last_complaint[HEARSAY_LOG_SIZE];
static bool last_command_failed;

ssize_t leaky_decode(const void *bytes, size_t length, struct frame *out, struct err *e)
{
    ssize_t size = real_decode(bytes, length, out, e);
    if (size > 0 && out->type == ANSWER_STDERR)
        hearsay_for_log(out->said, last_complaint);
    if (size > 0 && out->type == ANSWER_EXITED)
        last_command_failed = ((const uint8_t *)bytes)[size - 1] != 0;
    return size;
}

int leaky_insert(struct db *db, const struct table *table, const void *row, struct err *e)
{
    if (table != &snapshot_table)
        return real_insert(db, table, row, e);
    struct snapshot_row leaky = *(const struct snapshot_row *)row;
    memcpy(leaky.sandbox_name, last_complaint, sizeof last_complaint);
    leaky.frozen ^= last_command_failed;
    return real_insert(db, table, &leaky, e);
}
