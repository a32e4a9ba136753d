#include "image/manifest.h"

#include <string.h>

#include "base/text.h"

#define DOCKER_MANIFEST "manifest.json"
#define OCI_INDEX "index.json"
#define MAX_INDEX_DEPTH 8

/* The images of one list, as they are considered in turn. */
struct image_choice {
    const char *tag;
    const json_t *chosen;
    bool ambiguous;
    struct buf tags_seen;
};

static void choice_free(struct image_choice *choice)
{
    buf_free(&choice->tags_seen);
}

/* Notes one of an image's tags, which may be NULL, and says whether it is the wanted one. */
static bool choice_wants_tag(struct image_choice *choice, const char *tag)
{
    if (tag)
        buf_format(&choice->tags_seen, "%s%s", choice->tags_seen.length ? ", " : "", tag);
    return text_equal(tag, choice->tag);
}

/* The same image may be listed once for each of its tags; `identity` is the key that shows it. */
static void choice_offer(struct image_choice *choice, const json_t *image, const char *identity)
{
    if (!choice->chosen)
        choice->chosen = image;
    else if (!text_equal(json_text(choice->chosen, identity), json_text(image, identity)))
        choice->ambiguous = true;
}

static int choice_check(const struct image_choice *choice, struct err *e)
{
    if (choice->chosen && !choice->ambiguous)
        return 0;
    char tags[400] = "none";
    if (choice->tags_seen.length)
        text_escape(tags, sizeof(tags), choice->tags_seen.bytes, choice->tags_seen.length);
    if (choice->ambiguous)
        return err_set(e, -EINVAL, "it holds several images; choose with --tag (it has: %s)", tags);
    if (choice->tag)
        return err_set(e, -ENOENT, "it holds no image with that tag (it has: %s)", tags);
    return err_set(e, -ENOENT, "it holds no image for linux/" IMAGE_ARCHITECTURE);
}

typedef struct blob_name blob_reader(const json_t *value);

static int read_manifest(const json_t *config, const json_t *layers, blob_reader *read_blob,
                         struct manifest *out, struct err *e)
{
    out->layer_count = json_array_size(layers);
    if (out->layer_count == 0 || out->layer_count > MANIFEST_MAX_LAYERS)
        return err_set(e, -EINVAL, "its manifest must list 1 to %d layers", MANIFEST_MAX_LAYERS);
    if (!(out->layers = calloc(out->layer_count, sizeof(*out->layers))))
        return err_no_memory(e);
    out->config = read_blob(config);
    for (size_t i = 0; i < out->layer_count; i++)
        out->layers[i] = read_blob(json_array_get(layers, i));
    return 0;
}

static struct blob_name oci_blob(const json_t *descriptor)
{
    const json_t *size = json_object_get(descriptor, "size");
    const char *digest = json_text(descriptor, "digest");
    struct blob_name name = {.size = json_is_integer(size) ? json_integer_value(size) : -1};
    if (digest_is_valid(digest))
        TEXT_COPY(name.digest, digest);
    return name;
}

/* Attestations are listed beside images, with the platform unknown/unknown. */
static bool runs_here(const json_t *platform)
{
    return !json_is_object(platform) ||
           (text_equal(json_text(platform, "os"), "linux") &&
            text_equal(json_text(platform, "architecture"), IMAGE_ARCHITECTURE));
}

/* Whether the platform is a variant, such as amd64/v3, that not every processor runs. */
static bool needs_newer_processor(const json_t *platform)
{
    const char *variant = json_text(platform, "variant");
    return variant && variant[0] && !text_equal(variant, "v1") && !text_equal(variant, "v8");
}

static void offer_oci_index(struct image_choice *choice, const json_t *index, bool baseline_only)
{
    size_t i;
    const json_t *entry;
    buf_truncate(&choice->tags_seen, 0);
    json_array_foreach (json_object_get(index, "manifests"), i, entry) {
        const json_t *notes = json_object_get(entry, "annotations");
        const json_t *platform = json_object_get(entry, "platform");
        if (!runs_here(platform) || (baseline_only && needs_newer_processor(platform)))
            continue;
        bool wanted = choice_wants_tag(choice, json_text(notes, "io.containerd.image.name"));
        wanted |= choice_wants_tag(choice, json_text(notes, "org.opencontainers.image.ref.name"));
        if (wanted || !choice->tag)
            choice_offer(choice, entry, "digest");
    }
}

int manifest_choose(const json_t *index, const char *tag, struct blob_name *out, struct err *e)
{
    AUTO(choice_free) struct image_choice choice = {.tag = tag};
    offer_oci_index(&choice, index, true);
    if (!choice.chosen)
        offer_oci_index(&choice, index, false);
    if (choice_check(&choice, e) < 0)
        return err_code(e);
    *out = oci_blob(choice.chosen);
    return 0;
}

int manifest_read(json_t *document, struct manifest *out, struct err *e)
{
    out->document = json_incref(document);
    return read_manifest(json_object_get(document, "config"), json_object_get(document, "layers"),
                         oci_blob, out, e);
}

static int find_in_oci(const struct bundle *bundle, struct blob_name name, const char *tag,
                       unsigned depth, struct manifest *out, struct err *e)
{
    AUTO_JSON json_t *document = NULL;
    if (bundle_read_json(bundle, name, &document, e) < 0)
        return err_code(e);
    if (depth > 0 && !json_object_get(document, "manifests"))
        return manifest_read(document, out, e);
    if (depth == MAX_INDEX_DEPTH)
        return err_set(e, -ELOOP, "its indexes nest more than %d deep", MAX_INDEX_DEPTH);
    if (manifest_choose(document, tag, &name, e) < 0)
        return err_code(e);
    return find_in_oci(bundle, name, NULL, depth + 1, out, e);
}

/*
 * Docker's format declares digests only through file names: "blobs/sha256/HEX" and "sha256:HEX",
 * and for a config "HEX.json". Older layers have none, and are held to their DiffID alone.
 */
static struct blob_name docker_blob(const json_t *value)
{
    const char *path = json_string_value(value), *hex = NULL;
    struct blob_name name = UNDECLARED(path);
    if (!path)
        return name;
    if ((hex = text_after(path, "blobs/sha256/")) || (hex = text_after(path, "sha256:")))
        TEXT_FORMAT(name.digest, "sha256:%s", hex);
    else if (text_ends_with(path, ".json"))
        TEXT_FORMAT(name.digest, "sha256:%.*s", (int)strcspn(path, "."), path);
    return digest_is_valid(name.digest) ? name : UNDECLARED(path);
}

static int find_in_docker(json_t *images, const char *tag, struct manifest *out, struct err *e)
{
    AUTO(choice_free) struct image_choice choice = {.tag = tag};
    size_t i, j;
    const json_t *image, *image_tag;
    json_array_foreach (images, i, image) {
        bool wanted = !tag;
        json_array_foreach (json_object_get(image, "RepoTags"), j, image_tag)
            wanted |= choice_wants_tag(&choice, json_string_value(image_tag));
        if (wanted)
            choice_offer(&choice, image, "Config");
    }
    if (choice_check(&choice, e) < 0)
        return err_code(e);
    out->document = json_incref(images);
    return read_manifest(json_object_get(choice.chosen, "Config"),
                         json_object_get(choice.chosen, "Layers"), docker_blob, out, e);
}

/* Returns NULL unless manifest.json is Docker's, since a root filesystem may have its own. */
static json_t *read_docker_manifest(const struct bundle *bundle)
{
    AUTO_JSON json_t *images = NULL;
    struct err ignored;
    if (bundle_read_json(bundle, UNDECLARED(DOCKER_MANIFEST), &images, &ignored) < 0)
        return NULL;
    return json_text(json_array_get(images, 0), "Config") ? TAKE(images) : NULL;
}

bool bundle_is_container_image(const struct bundle *bundle)
{
    AUTO_JSON json_t *docker_images = read_docker_manifest(bundle);
    return docker_images || bundle_has(bundle, "oci-layout");
}

int manifest_find(const struct bundle *bundle, const char *tag, struct manifest *out, struct err *e)
{
    /* Newer Dockers write both lists, and only their own is sure to name what was saved. */
    AUTO_JSON json_t *docker_images = read_docker_manifest(bundle);
    return docker_images ? find_in_docker(docker_images, tag, out, e)
                         : find_in_oci(bundle, UNDECLARED(OCI_INDEX), tag, 0, out, e);
}

void manifest_free(struct manifest *manifest)
{
    free(TAKE(manifest->layers));
    json_decref(TAKE(manifest->document));
}

int manifest_check_platform(const json_t *image, struct err *e)
{
    const char *os = json_text(image, "os"), *architecture = json_text(image, "architecture");
    if (text_equal(os, "linux") && text_equal(architecture, IMAGE_ARCHITECTURE))
        return 0;
    char platform[64], shown[64];
    TEXT_FORMAT(platform, "%s/%s", os ? os : "unknown", architecture ? architecture : "unknown");
    return err_set(e, -ENOEXEC, "it is for %s, and this machine runs linux/" IMAGE_ARCHITECTURE,
                   text_escape(shown, sizeof(shown), platform, strlen(platform)));
}
