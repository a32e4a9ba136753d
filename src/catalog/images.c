#include "catalog/images.h"

#include <fcntl.h>
#include <openssl/crypto.h>
#include <string.h>

#include "base/clock.h"
#include "base/fields.h"
#include "base/text.h"
#include "guest/guest.h"
#include "image/config.h"
#include "service/service.h"
#include "snapshot/content.h"
#include "snapshot/layout.h"
#include "snapshot/record.h"

int image_check_name(const char *name, struct err *e)
{
    size_t length =
        strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-/:@");
    if (length == 0 || length >= IMAGE_NAME_SIZE || name[length] != '\0')
        return err_bad_request(e, "an image's name is 1 to 255 letters, digits and \"._-/:@\"");
    return 0;
}

static int check_config(const json_t *config, struct err *e)
{
    if (image_config_check(config, e) < 0)
        return err_code(e);
    return guest_check_env(json_object_get(config, "env"), e);
}

int image_check_settings(const json_t *config, struct err *e)
{
    if (image_config_check_own(config, e) < 0)
        return err_code(e);
    return guest_check_env(json_object_get(config, "env"), e);
}

static int describe(struct service *service, const struct image_row *image, json_t **out,
                    struct err *e)
{
    struct snapshot_record record;
    char checksum[CHECKSUM_SIZE];
    if (record_open(service->keyring, image->envelope, image->id, image->id, &record, e) < 0)
        return err_wrap(e, "image %s", image->name);
    *out =
        json_pack("{ss ss ss sI sI sO sI}", "id", image->id, "name", image->name, "checksum",
                  record_checksum(checksum, &record.root), "diskSize",
                  (json_int_t)record.root.disk_size, "storedBytes", (json_int_t)image->stored_bytes,
                  "config", image->config, "createdAt", (json_int_t)image->created_at);
    return *out ? 0 : err_no_memory(e);
}

static int add_size(void *total, const char *key, uint64_t size, struct err *e)
{
    *(int64_t *)total += (int64_t)size;
    return 0;
}

static void owner_wipe(struct owner *owner)
{
    OPENSSL_cleanse(owner, sizeof *owner);
}

/* Stores the packs and then the signed record. Fills in the row's envelope and size. */
static int store_content(struct service *service, struct image_row *image, int disk_fd,
                         struct err *e)
{
    AUTO(owner_wipe) struct owner owner = {0};
    AUTO_BUF struct buf envelope = {0};
    struct snapshot_record record = {
        .writer = WRITER_HOST_KERNEL, .frozen = true, .created_at = image->created_at};
    struct pack_tag tag;
    char key[STORE_KEY_SIZE];
    random_fill(&tag, sizeof tag);
    TEXT_COPY(owner.id, image->id);
    TEXT_COPY(record.owner, image->id);
    TEXT_COPY(record.id, image->id);
    TEXT_COPY(record.image, image->id);
    if (keyring_unwrap(service->keyring, image->id, image->wrapped_keys, &owner.keys, e) < 0 ||
        content_store_image(service->store, &owner, tag, disk_fd, &record.root, e) < 0)
        return err_code(e);
    record_checksum(record.image_checksum, &record.root);
    if (record_sign(service->keyring, &record, &envelope, e) < 0 ||
        store_put(service->store, layout_record_key(key, image->id, image->id), envelope.bytes,
                  envelope.length, e) < 0)
        return err_code(e);
    image->envelope = TAKE(envelope.bytes);
    return store_list(service->store, layout_owner_prefix(key, image->id), add_size,
                      &image->stored_bytes, e);
}

bool image_is_listed(const struct image_row *image)
{
    return *image->name && !text_after(image->name, IMAGE_HIDDEN_PREFIX);
}

int image_find(struct service *service, const char *name, struct image_row *out, struct err *e)
{
    return text_after(name, IMAGE_HIDDEN_PREFIX) ? 0 : image_find_hidden(service, name, out, e);
}

int image_find_hidden(struct service *service, const char *name, struct image_row *out,
                      struct err *e)
{
    return row_find(service->db, &image_table, "WHERE name = $1 AND name <> ''",
                    DB_ARGS(DB_STR(name)), out, e);
}

const char *image_provided_version(const struct image_row *image, const char *tool)
{
    return json_text(json_object_get(image->config, "provides"), tool);
}

/* The default image comes first, and then the newest. */
int image_find_for_alias(struct service *service, const struct image_alias *alias,
                         struct image_row *out, struct err *e)
{
    AUTO_ROWS struct rows images = {0};
    if (*alias->version && rows_select(service->db, &image_table,
                                       "WHERE name <> '' AND config LIKE '%\"provides\"%'"
                                       " ORDER BY name = $1 DESC, created_at DESC",
                                       DB_ARGS(DB_STR(DEFAULT_IMAGE)), &images, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < images.count; i++) {
        const struct image_row *image = rows_at(&images, i);
        if (text_equal(image_provided_version(image, alias->tool), alias->version))
            return image_find(service, image->name, out, e);
    }
    return image_find(service, DEFAULT_IMAGE, out, e);
}

static int release_name(struct service *service, const char *name, struct err *e)
{
    return db_exec(service->db, "UPDATE images SET name = '' WHERE name = $1 AND name <> ''",
                   DB_ARGS(DB_STR(name)), e);
}

static int publish(struct service *service, struct image_row *image, const char *name,
                   struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    struct image_row named = *image;
    TEXT_COPY(named.name, name);
    named.node_id[0] = '\0';
    if (transaction_begin_alone(&transaction, service->db, e) < 0)
        return err_code(e);
    /* If this host was taken for lost meanwhile, collection may have had the packs. */
    int still_ours = db_exec(service->db, "SELECT 1 FROM images WHERE id = $1 AND node_id = $2",
                             DB_ARGS(DB_STR(image->id), DB_STR(service->node)), e);
    if (still_ours == 0)
        return err_set(e, -ESTALE, "this host lost its lease during the import");
    if (still_ours < 0 || release_name(service, name, e) < 0 ||
        row_update(service->db, &image_table, &named, e) < 0 ||
        transaction_commit(&transaction, e) < 0)
        return err_code(e);
    *image = named;
    return 0;
}

static int add_image(struct service *service, const char *name, int disk_fd,
                     struct image_row *image, struct err *e)
{
    AUTO_BUF struct buf wrapped = {0};
    image->created_at = clock_wall_ms();
    id_mint(image->id, ID_IMAGE);
    TEXT_COPY(image->node_id, service->node);
    if (keyring_add_data_key(service->keyring, image->id, NULL, &wrapped, e) < 0)
        return err_code(e);
    image->wrapped_keys = TAKE(wrapped.bytes);

    /* The row comes first: while it names this host, collection leaves the new packs alone. */
    if (row_insert(service->db, &image_table, image, e) < 0)
        return err_code(e);
    if (store_content(service, image, disk_fd, e) < 0 || publish(service, image, name, e) < 0) {
        struct err ignored;
        db_exec(service->db, "UPDATE images SET node_id = '' WHERE id = $1",
                DB_ARGS(DB_STR(image->id)), &ignored);
        return err_wrap(e, "storing image %s", name);
    }
    return 0;
}

int image_register(struct service *service, const char *name, int disk_fd, const json_t *config,
                   json_t **out, struct err *e)
{
    AUTO(image_row_clear) struct image_row image = {0};
    image.config = config ? json_deep_copy(config) : json_object();
    if (image_check_name(name, e) < 0 || check_config(image.config, e) < 0 ||
        add_image(service, name, disk_fd, &image, e) < 0)
        return err_code(e);
    return describe(service, &image, out, e);
}

int image_register_hidden(struct service *service, const char *name, int disk_fd, struct err *e)
{
    AUTO(image_row_clear) struct image_row image = {.config = json_object()};
    return add_image(service, name, disk_fd, &image, e);
}

int images_list(struct service *service, json_t **out, struct err *e)
{
    AUTO_ROWS struct rows images = {0};
    AUTO_JSON json_t *list = json_array();
    if (rows_select(service->db, &image_table,
                    "WHERE name <> '' AND name NOT LIKE '" IMAGE_HIDDEN_PREFIX "%' ORDER BY name",
                    NULL, &images, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < images.count; i++) {
        json_t *image;
        if (describe(service, rows_at(&images, i), &image, e) < 0)
            return err_code(e);
        if (json_array_append_new(list, image) < 0)
            return err_no_memory(e);
    }
    *out = TAKE(list);
    return 0;
}

int image_remove(struct service *service, const char *name, struct err *e)
{
    int changed = image_check_name(name, e) < 0 ? err_code(e) : release_name(service, name, e);
    if (changed == 0)
        return err_not_found(e, "there is no image named %s; `firsthand image ls` lists them",
                             name);
    return changed < 0 ? changed : 0;
}

int image_open_scratch(struct service *service, struct err *e)
{
    int fd = openat(service->disks_fd, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    return fd < 0 ? err_sys(e, "making a scratch file in the data directory") : fd;
}
