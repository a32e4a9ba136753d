/* What an image brings: its paths and links, its manifest, and its upload. */
#include "base/units.h"
#include "image/manifest.h"
#include "image/upload.h"
#include "snapshot/format.h"
#include "tests/fuzz/fuzz.h"

static void put(struct rootfs *fs, const char *path, mode_t type, const char *target)
{
    AUTO_NODE struct node *node = node_new(type | 0755);
    node->target = type == S_IFLNK ? strdup(target) : NULL;
    (void)rootfs_put(fs, path, node, &fuzz_error);
}

static void put_again(struct rootfs *fs, const char *path, struct node *node)
{
    AUTO_NODE struct node *held = node;
    held->link_count++;
    (void)rootfs_put(fs, path, held, &fuzz_error);
}

static void apply_entry(struct rootfs *fs, char kind, const char *path, const char *target)
{
    struct node *found = kind == 'h' ? rootfs_find(fs, target) : rootfs_resolve(fs, path);
    bool is_directory = found && S_ISDIR(found->attributes.mode);
    if (kind == 'd' || kind == 'f' || (kind == 'l' && *target))
        put(fs, path, kind == 'd' ? S_IFDIR : kind == 'f' ? S_IFREG : S_IFLNK, target);
    else if (kind == 'h' && found && !is_directory)
        put_again(fs, path, found);
    else if (kind == 'w' && is_directory)
        rootfs_white_out(fs, found, *target ? target : NULL);
    else if (kind == '+')
        fs->layer++;
}

static void expect_plain_names(const struct node *directory)
{
    const struct rootfs_entry *child;
    TAILQ_FOREACH(child, &directory->children, siblings)
    {
        EXPECT(*child->name && !strchr(child->name, '/'));
        EXPECT(!text_equal(child->name, ".") && !text_equal(child->name, ".."));
        if (!S_ISDIR(child->node->attributes.mode))
            continue;
        EXPECT(child->node->parent == directory && child->node->depth == directory->depth + 1);
        expect_plain_names(child->node);
    }
}

/* libarchive reads the tar format, so the input is what it would give: "KIND PATH TARGET" lines. */
static bool parse_layers(const uint8_t *bytes, size_t length)
{
    AUTO_FREE char *text = fuzz_text(bytes, length);
    AUTO(rootfs_free) struct rootfs fs = {0};
    EXPECT(rootfs_init(&fs, &(struct spool){.fd = -1}, &fuzz_error) == 0);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        const char *kind = strsep(&line, " "), *path = strsep(&line, " ");
        apply_entry(&fs, *kind, path ? path : "", line ? line : "");
    }
    expect_plain_names(fs.root);
    return !TAILQ_EMPTY(&fs.root->children);
}

static void seed_layers(void)
{
    SEED("d a/b\nf a/b/c\nl up ../..\nl abs /a\nf abs/d\nh e a/b/c\nl loop loop\nf loop/x\n"
         "+\nw a b\nf up/g\nf a\nh a/h e\nw .\n");
}
FUZZ_TARGET(layers)

static bool parse_manifest(const uint8_t *bytes, size_t length)
{
    AUTO_FD int fd = fuzz_file(bytes, length);
    AUTO(rootfs_free) struct rootfs fs = {0};
    AUTO_NODE struct node *file = node_new(S_IFREG | 0644);
    file->content = (struct span){.fd = fd, .length = length};
    EXPECT(rootfs_init(&fs, &(struct spool){.fd = -1}, &fuzz_error) == 0);
    EXPECT(rootfs_put(&fs, "manifest.json", file, &fuzz_error) == 0);
    EXPECT(rootfs_put(&fs, "index.json", file, &fuzz_error) == 0);
    const struct bundle bundle = {.unpacked = &fs, .directory_fd = -1};
    AUTO(manifest_free) struct manifest manifest = {0};
    if (manifest_find(&bundle, length % 2 ? "a:1" : NULL, &manifest, &fuzz_error) < 0)
        return fuzz_error.code == -ENOENT; /* an index leads to a file that is not there */
    EXPECT(manifest.layer_count <= MANIFEST_MAX_LAYERS);
    for (size_t i = 0; i < manifest.layer_count; i++)
        EXPECT(!*manifest.layers[i].digest || digest_is_valid(manifest.layers[i].digest) ||
               bundle_open(&bundle, manifest.layers[i], &(struct span){0}, &fuzz_error) < 0);
    return true;
}

static void seed_manifest(void)
{
    SEED("[{\"Config\":\"" SAMPLE_HEX SAMPLE_HEX ".json\",\"RepoTags\":[\"a:1\"],"
         "\"Layers\":[\"b/layer.tar\",\"blobs/sha256/" SAMPLE_HEX SAMPLE_HEX "\"]}]");
    SEED("{\"manifests\":[{\"digest\":\"sha256:" SAMPLE_HEX SAMPLE_HEX "\",\"size\":1,"
         "\"platform\":{\"os\":\"linux\",\"architecture\":\"" IMAGE_ARCHITECTURE "\"},"
         "\"annotations\":{\"org.opencontainers.image.ref.name\":\"a:1\"}}]}");
}
FUZZ_TARGET(manifest)

static bool parse_image_upload(const uint8_t *bytes, size_t length)
{
    AUTO(image_receiver_free) struct image_receiver receiver;
    image_receiver_init(&receiver, fuzz_file("", 0));
    size_t half = length / 2;
    if (image_receiver_write(&receiver, bytes, half, &fuzz_error) < 0 ||
        image_receiver_write(&receiver, bytes + half, length - half, &fuzz_error) < 0 ||
        image_receiver_finish(&receiver, &fuzz_error) < 0)
        return false;
    EXPECT(json_is_object(receiver.image.config) && receiver.image.disk_size % BLOCK_BYTES == 0);
    return true;
}

static void seed_image_upload(void)
{
    AUTO_BUF struct buf body = {0};
    buf_add_text(&body, "{\"env\":{\"A\":\"b\"},\"user\":\"1:2\",\"workdir\":\"/w\"}\n");
    sparse_encode_header(&body, GIB);
    sparse_encode_data(&body, 0, "data", 4);
    sparse_encode_end(&body, GIB);
    fuzz_seed_from(&body);
}
FUZZ_TARGET(image_upload)
