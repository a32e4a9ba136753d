/* firsthand image import | pull | ls | rm */
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "base/account.h"
#include "base/text.h"
#include "catalog/images.h"
#include "cli/image_private.h"
#include "client/remote_build.h"
#include "command/output.h"
#include "command/progress.h"
#include "image/config.h"
#include "image/pull.h"
#include "image/upload.h"

#define IMAGES_PATH "/operator/images"

static const struct column list_columns[] = {
    {"name", "name", CELL_PLAIN},        {"id", "id", CELL_PLAIN},
    {"disk", "diskSize", CELL_SIZE},     {"stored", "storedBytes", CELL_SIZE},
    {"created", "createdAt", CELL_TIME}, {0},
};

static const struct column image_columns[] = {
    {"name", "name", CELL_PLAIN},
    {"id", "id", CELL_PLAIN},
    {"checksum", "checksum", CELL_PLAIN},
    {"disk", "diskSize", CELL_SIZE},
    {"stored", "storedBytes", CELL_SIZE},
    {"user", "config.user", CELL_PLAIN},
    {"workdir", "config.workdir", CELL_PLAIN},
    {"env", "config.env", CELL_PLAIN},
    {"start", "config.start", CELL_PLAIN},
    {"ready", "config.ready", CELL_PLAIN},
    {"provides", "config.provides", CELL_PLAIN},
    {0},
};

/* The progress line of the current stage. Each stage replaces the one before. */
struct stages {
    struct progress *progress;
    const char *label;
};

struct sending {
    struct image_sender sender;
    struct progress *progress;
};

static volatile sig_atomic_t interrupted;

static void note_interruption(int signal_number)
{
    interrupted = 1;
}

static void on_interruption(void (*handler)(int))
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

static void stages_end(struct stages *stages)
{
    progress_end(TAKE(stages->progress));
}

static int advance(struct stages *stages, const char *label, enum progress_unit unit,
                   uint64_t bytes, struct err *e)
{
    if (!text_equal(stages->label, label)) {
        stages_end(stages);
        *stages = (struct stages){.progress = progress_start(label, unit, 0), .label = label};
    }
    progress_add(stages->progress, bytes);
    return interrupted ? err_set(e, -EINTR, "interrupted") : 0;
}

static int advance_reading(void *stages, uint64_t bytes, struct err *e)
{
    const char *current = ((struct stages *)stages)->label;
    if (bytes == 0 && !text_equal(current, "Reading"))
        return advance(stages, "Waiting for the source", PROGRESS_TIME, 0, e);
    return advance(stages, "Reading", PROGRESS_BYTES, bytes, e);
}

static int advance_writing(void *stages, uint64_t bytes, struct err *e)
{
    return advance(stages, "Writing the disk", PROGRESS_BYTES, bytes, e);
}

static int read_overrides(const struct call *call, json_t *config, struct err *e)
{
    static const char *const settings[] = {"user", "workdir", "start", "ready"};
    static const char *const maps[] = {"env", "provides"};
    const char *value;
    for (const char *const *map = maps; map < maps + COUNT_OF(maps); map++)
        for (size_t i = 0; (value = call_value_at(call, *map, i)); i++)
            if (image_config_assign(config, *map, value, e) < 0)
                return err_wrap(e, "--%s", *map);
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        if ((value = call_value(call, settings[i])) &&
            json_object_set_new(config, settings[i], json_string(value)) < 0)
            return err_set(e, -EINVAL, "--%s must be UTF-8 text", settings[i]);
    return image_config_check(config, e);
}

static int parse_disk_size(const char *text, uint64_t *out, struct err *e)
{
    if (size_parse(text, out, e) < 0)
        return err_code(e);
    /* A fraction such as 1.3G is seldom a whole number of MiB. */
    if (strchr(text, '.'))
        *out = (*out + MIB - 1) / MIB * MIB;
    return image_check_disk_size(*out, e);
}

static int read_recipe(const struct call *call, struct image_recipe *recipe, struct err *e)
{
    const char *size = call_value(call, "disk-size");
    struct err why;
    if (size && parse_disk_size(size, &recipe->disk_size, &why) < 0)
        return err_wrong_call(e, "--disk-size: %s", why.text);
    if (image_check_name(call->operands[0], &why) < 0 ||
        read_overrides(call, recipe->overrides, &why) < 0)
        return err_wrong_call(e, "%s", why.text);
    if (recipe->is_private && call_has(call, "provides"))
        return err_wrong_call(e, "--provides is only for the operator's images");
    if (!recipe->is_private && call_has(call, "registry-auth"))
        return err_wrong_call(e, "--registry-auth needs --private; the operator's pulls use the "
                                 "logins of `skopeo login`");
    return 0;
}

static ssize_t send_piece(void *state, void *out, size_t size, struct err *e)
{
    struct sending *sending = state;
    ssize_t count = image_sender_read(&sending->sender, out, size, e);
    if (count > 0) {
        progress_add(sending->progress, (uint64_t)count);
    } else {
        progress_end(sending->progress);
        sending->progress = progress_start("Storing", PROGRESS_TIME, 0);
    }
    return count;
}

static int upload(struct client *client, const char *name, const struct built_image *image,
                  json_t **reply, struct err *e)
{
    struct stat disk;
    if (fstat(image->disk_fd, &disk) < 0)
        return err_sys(e, "measuring the new disk");
    struct sending sending = {
        .sender = {.image = image},
        .progress = progress_start("Sending", PROGRESS_BYTES, (uint64_t)disk.st_blocks * 512),
    };
    struct client_request request = {
        .method = "PUT",
        .path = API_PATH(IMAGES_PATH "?name=%s", name),
        .headers = (const char *const[]){"Content-Type: application/octet-stream", NULL},
        .state = &sending,
        .send = send_piece,
    };
    int result = client_perform(client, &request, reply, e);
    progress_end(sending.progress);
    image_sender_free(&sending.sender);
    return result;
}

typedef int image_maker(const struct call *call, struct image_recipe *recipe,
                        struct built_image *out, struct err *e);

static int make_from_path(const struct call *call, struct image_recipe *recipe,
                          struct built_image *out, struct err *e)
{
    recipe->tag = call_value(call, "tag");
    if (image_build(recipe, out, e) < 0)
        return err_wrap(e, "importing %s",
                        text_equal(recipe->source, "-") ? "standard input" : recipe->source);
    return 0;
}

static int make_from_registry(const struct call *call, struct image_recipe *recipe,
                              struct built_image *out, struct err *e)
{
    /* Only a pull catches signals, because it has a child to end and a download to remove. */
    on_interruption(note_interruption);
    int result = image_pull(recipe, call_has(call, "insecure"), out, e);
    on_interruption(SIG_DFL);
    if (result == 0 && interrupted)
        result = err_set(e, -EINTR, "interrupted");
    return result < 0 ? err_wrap(e, "pulling %s", recipe->source) : 0;
}

/* Listing the images checks that a daemon answers before the long work begins. */
static int connect_early(const struct call *call, bool is_private, struct client **out,
                         struct err *e)
{
    if ((is_private ? client_open : client_open_operator)(call, out, e) < 0)
        return err_code(e);
    return client_call(*out, "GET", is_private ? "/v1/images?limit=1" : IMAGES_PATH, NULL, NULL, e);
}

static int add_image(const struct call *call, image_maker *make, struct err *e)
{
    AUTO_JSON json_t *overrides = json_object(), *reply = NULL;
    AUTO(stages_end) struct stages stages = {0};
    struct image_recipe recipe = {
        .source = call->operands[call->operand_count - 1],
        .disk_size = IMAGE_DISK_DEFAULT,
        .overrides = overrides,
        .keeps_ids = call_has(call, "keep-ids"),
        .is_private = image_call_is_private(call),
        .reading = {&stages, advance_reading},
        .writing = {&stages, advance_writing},
    };
    AUTO_CLIENT struct client *client = NULL;
    AUTO(built_image_free) struct built_image image = {.disk_fd = -1};
    if (read_recipe(call, &recipe, e) < 0)
        return err_code(e);
    if (recipe.is_private && make == make_from_registry)
        return private_image_pull(call, &recipe, e);
    if (connect_early(call, recipe.is_private, &client, e) < 0 ||
        make(call, &recipe, &image, e) < 0)
        return err_code(e);
    stages_end(&stages);
    if (image.folded.count)
        print_notice("warning: a container has no user or group id above %u, so higher ones are "
                     "folded, such as %u to %u (%zu in all). --keep-ids leaves them, for VMs.",
                     ACCOUNT_MAX_ID, image.folded.example, account_fold_id(image.folded.example),
                     image.folded.count);
    if (recipe.is_private)
        return private_image_import(call, client, &image, e);
    if (upload(client, call->operands[0], &image, &reply, e) < 0)
        return err_code(e);
    return print_result(call, image_columns, json_object_get(reply, "image"), e);
}

static int run_import(const struct call *call, struct err *e)
{
    return add_image(call, make_from_path, e);
}

static int run_pull(const struct call *call, struct err *e)
{
    return add_image(call, make_from_registry, e);
}

static int run_list(const struct call *call, struct err *e)
{
    AUTO_CLIENT struct client *client = NULL;
    AUTO_JSON json_t *reply = NULL;
    if (image_call_is_private(call))
        return private_images_list(call, e);
    if (client_open_operator(call, &client, e) < 0 ||
        client_call(client, "GET", IMAGES_PATH, NULL, &reply, e) < 0)
        return err_code(e);
    return print_result(call, list_columns, json_object_get(reply, "images"), e);
}

static int run_remove(const struct call *call, struct err *e)
{
    AUTO_CLIENT struct client *client = NULL;
    if (image_call_is_private(call))
        return private_images_remove(call, e);
    if (client_open_operator(call, &client, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < call->operand_count; i++) {
        const char *path = API_PATH(IMAGES_PATH "?name=%s", call->operands[i]);
        if (client_call(client, "DELETE", path, NULL, NULL, e) < 0)
            return err_code(e);
    }
    return 0;
}

static const struct flag image_flags[] = {
    {"disk-size", "SIZE", .help = "the size of each sandbox's disk (default 32G)"},
    {"env", "NAME=VALUE", .help = "set a variable for commands; may be repeated",
     .repeatable = true},
    {"user", "USER[:GROUP]", .help = "who runs commands, by name or number"},
    {"workdir", "DIR", .help = "where commands start; made if it is missing"},
    {"start", "COMMAND", .help = "run this with sh at every boot"},
    {"ready", "COMMAND", .help = "repeat this at every boot until it succeeds"},
    {"provides", "TOOL=VERSION", .help = "answer to stock names, such as node=22 (repeatable)",
     .repeatable = true},
    {"keep-ids", .help = "do not fold ids above 65,535, which only a VM can use"},
    FLAG_JSON,
    {0},
};

static const struct flag owner_flags[] = {
    {"private", .help = "work in the token's project, and not as the operator"},
    FLAG_URL,
    FLAG_TOKEN,
    FLAG_DATA_DIR,
    {0},
};

static const struct flag import_flags[] = {
    {"tag", "TAG", .help = "which image, if PATH holds several"},
    {0},
};

static const struct flag pull_flags[] = {
    {"insecure", .help = "allow plain HTTP, and certificates that do not verify"},
    FLAG_REGISTRY_AUTH,
    {0},
};

static const struct command commands[] = {
    {
        .name = "image import",
        .operands = "NAME PATH",
        .summary = "Add an image from a directory or an archive",
        .details = "PATH is a root filesystem, an OCI layout or the output of `docker save`: a\n"
                   "directory, a tar archive (compressed or not), or - for standard input.\n"
                   "A sandbox that names no image gets the one called \"default\". Importing a\n"
                   "name again affects only the sandboxes that are created afterwards.\n"
                   "With --private, or with only a URL and a token, the image is the project's.",
        .flags = {image_flags, import_flags, owner_flags},
        .min_operands = 2,
        .max_operands = 2,
        .run = run_import,
    },
    {
        .name = "image pull",
        .operands = "[NAME] REFERENCE",
        .summary = "Add an image from a container registry",
        .details =
            "The image is named after REFERENCE unless NAME is given. skopeo fetches it,\n"
            "with the credentials of `skopeo login` or `docker login`.\n"
            "In a project the daemon fetches it through a sandbox, and the only credentials\n"
            "are those of --registry-auth.",
        .flags = {image_flags, pull_flags, owner_flags},
        .min_operands = 1,
        .max_operands = 2,
        .run = run_pull,
    },
    {
        .name = "image ls",
        .summary = "List the images",
        .flags = {owner_flags, json_flags},
        .run = run_list,
    },
    {
        .name = "image rm",
        .operands = "NAME...",
        .summary = "Remove images' names",
        .details = "Sandboxes and snapshots that were made from an image go on working.",
        .flags = {owner_flags},
        .min_operands = 1,
        .max_operands = ANY_NUMBER,
        .run = run_remove,
    },
    {0},
};
REGISTER_COMMANDS(commands);
