/* An offset is a wall-clock time less the time since boot, so only a jump changes it. */
#include "base/clock_guard.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"

#define NOTE_FILE "clock"
#define NOTE_EVERY (10 * MINUTE_MS)
#define FOLLOW_AFTER (5 * MINUTE_MS)
#define HOLD_FOR DAY_MS
/* After a reboot, a gap up to this long is taken for the time that the machine was down. */
#define PLAUSIBLE_GAP HOUR_MS
/* Larger numbers in a note mean that it is damaged, and could overflow. */
#define LARGEST_TIME (INT64_C(1) << 53)

enum { NOTE_LIMIT = 512, BOOT_ID_SIZE = 40 };

/* The times here are since boot. */
static struct {
    char boot_id[BOOT_ID_SIZE];
    int64_t offset;             /* of the time that is in use */
    int64_t former, hold_until; /* of the time before a jump that was followed; else as `offset` */
    int64_t ignored, follow_at; /* of a jump that is not followed yet, if `follow_at` is set */
    int64_t next_note;
} guard;

static bool agree(int64_t one, int64_t other)
{
    return llabs(one - other) <= CLOCK_TOLERANCE_MS;
}

static int write_note(int dir_fd, int64_t now, struct err *e)
{
    AUTO_BUF struct buf text = {0};
    AUTO_JSON json_t *note =
        json_pack("{ss sI sI sI sI}", "bootId", guard.boot_id, "at", (json_int_t)now, "offset",
                  (json_int_t)guard.offset, "formerOffset", (json_int_t)guard.former, "holdFor",
                  (json_int_t)MAX(guard.hold_until - now, 0));
    json_append(&text, note);
    if (buf_check(&text, e) < 0 ||
        file_replace(dir_fd, NOTE_FILE, text.bytes, text.length, 0600, e) < 0)
        return err_wrap(e, "noting the time");
    guard.next_note = now + NOTE_EVERY;
    return 0;
}

struct clock_note {
    bool of_this_boot;
    json_int_t at, offset, former, hold_for;
};

static bool is_time(json_int_t value)
{
    return value > -LARGEST_TIME && value < LARGEST_TIME;
}

static bool read_note(int dir_fd, struct clock_note *out)
{
    AUTO_BUF struct buf text = {0};
    AUTO_JSON json_t *note = NULL;
    const char *boot_id;
    struct err e;
    if (file_read(dir_fd, NOTE_FILE, NOTE_LIMIT, &text, &e) < 0 ||
        json_parse(text.bytes, text.length, &note, &e) < 0 ||
        json_unpack(note, "{ss sI sI sI sI}", "bootId", &boot_id, "at", &out->at, "offset",
                    &out->offset, "formerOffset", &out->former, "holdFor", &out->hold_for) < 0)
        return false;
    out->of_this_boot = *boot_id && text_equal(boot_id, guard.boot_id);
    return is_time(out->at) && is_time(out->offset) && is_time(out->former) &&
           is_time(out->hold_for);
}

/* Without a boot id, every start is taken for one after a reboot. */
static void read_boot_id(void)
{
    AUTO_BUF struct buf text = {0};
    struct err e;
    if (file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", BOOT_ID_SIZE - 1, &text, &e) == 0)
        TEXT_COPY(guard.boot_id, buf_text(&text));
}

/* All that is known after a reboot is that the time cannot be earlier than the note's. */
static void start_after_reboot(const struct clock_note *note, int64_t now)
{
    int64_t noted = note->at + note->offset - now, gap = clock_system_offset() - noted;
    bool was_held = note->hold_for > 0;
    guard.offset = noted + MAX(gap, 0);
    guard.former = was_held ? note->at + note->former - now : guard.offset;
    guard.hold_until = was_held ? now + note->hold_for : 0;
    if (gap <= PLAUSIBLE_GAP)
        return;
    /* A hold is resumed, since a new one would never end on a machine that is off at night. */
    guard.hold_until = now + (was_held ? MAX(note->hold_for, PLAUSIBLE_GAP) : HOLD_FOR);
    guard.former = MIN(guard.former, noted);
    char last[CLOCK_TEXT_SIZE];
    log_warning("the system clock is %" PRId64 " s past the last time that was noted, %s; in case"
                " it is wrong, that gap counts towards no expiry for up to a day",
                gap / SECOND_MS, clock_format(last, note->at + note->offset));
}

void clock_guard_start(int dir_fd, int64_t last_known)
{
    struct clock_note note;
    int64_t now = clock_boot_ms();
    read_boot_id();
    if (!read_note(dir_fd, &note))
        note = (struct clock_note){.offset = last_known ? last_known : clock_wall_ms()};
    if (note.of_this_boot) {
        guard.offset = note.offset;
        guard.former = note.former;
        guard.hold_until = note.hold_for > 0 ? note.at + note.hold_for : 0;
    } else {
        start_after_reboot(&note, now);
    }
    struct err e;
    if (clock_guard_check(dir_fd, &e) < 0)
        log_error("%s", e.text);
}

static void follow(int64_t system, int64_t now, bool is_return)
{
    log_warning("following the system clock, %jd s %s; for a day, nothing expires that"
                " would not have without the jump",
                imaxabs(system - guard.offset) / SECOND_MS,
                system > guard.offset ? "ahead" : "back");
    /* What was written while the time was too early must not expire the moment that it is right. */
    if (!guard.hold_until || (is_return && system > guard.offset))
        guard.former = guard.offset;
    guard.offset = system;
    guard.hold_until = now + HOLD_FOR;
    guard.follow_at = guard.next_note = 0;
}

static void handle_jump(int64_t system, int64_t now)
{
    bool is_return = guard.hold_until &&
                     system >= MIN(guard.former, guard.offset) - CLOCK_TOLERANCE_MS &&
                     system <= MAX(guard.former, guard.offset) + CLOCK_TOLERANCE_MS;
    if (!is_return && !(guard.follow_at && agree(system, guard.ignored))) {
        guard.ignored = system;
        guard.follow_at = now + FOLLOW_AFTER;
        log_warning("the system clock has jumped %jd s %s; it is ignored unless it lasts"
                    " for five minutes",
                    imaxabs(system - guard.offset) / SECOND_MS,
                    system > guard.offset ? "ahead" : "back");
    }
    if (is_return || now >= guard.follow_at)
        follow(system, now, is_return);
}

int clock_guard_check(int dir_fd, struct err *e)
{
    int64_t system = clock_system_offset(), now = clock_boot_ms();
    if (guard.hold_until && now >= guard.hold_until) {
        log_info("the system clock has been steady for a day, and expiry goes by it again");
        guard.hold_until = guard.next_note = 0;
    }
    if (agree(system, guard.offset)) {
        if (guard.follow_at)
            log_info("the system clock has come back");
        guard.offset = system;
        guard.follow_at = 0;
    } else {
        handle_jump(system, now);
    }
    if (!guard.hold_until)
        guard.former = guard.offset;
    clock_set_offsets(guard.offset, guard.former);
    return now >= guard.next_note ? write_note(dir_fd, now, e) : 0;
}
