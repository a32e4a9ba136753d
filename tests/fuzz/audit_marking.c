/* The formats that `audit mark` rewrites, with marks and with a probe's alterations. */
#include <expat.h>
#include <yaml.h>

#include "audit/mark/filter.h"
#include "audit/mark/formats.h"
#include "audit/mark/request.h"
#include "audit/probe/alteration.h"
#include "tests/fuzz/fuzz.h"

/* Appends the marked text, and returns false if it is not of the format. */
typedef bool rewriter(struct marker *marker, const struct buf *text, struct buf *out);
/* Appends what marking must leave as it was, and returns false if the text is not valid. */
typedef bool outliner(const struct buf *text, struct buf *out);

static void start_probe(struct marker *marker, json_t *replacements)
{
    AUTO_JSON json_t *plan =
        json_pack("{si so ss}", "version", MARKS_PROBE_VERSION, "alter", replacements, "run", "1");
    EXPECT(marks_add(&marker->marks, plan, &fuzz_error) == 1);
}

static json_t *alter_everything(json_t *reported, int which)
{
    json_t *replacements = json_object(), *values, *pair;
    const char *name;
    size_t i;
    json_object_foreach (reported, name, values) {
        json_t *by_kind = json_pack("[nnnnnnn]");
        json_array_foreach (values, i, pair) {
            enum value_kind kind = (enum value_kind)json_integer_value(json_array_get(pair, 0));
            struct mark mark = {0};
            if (alter_value(json_string_value(json_array_get(pair, 1)), kind, which, true, &mark))
                json_array_set_new(by_kind, kind,
                                   json_string_lossy(buf_text(&mark.text), mark.text.length));
            EXPECT(strstr(buf_text(&mark.text), mark.token) && (!*mark.token || mark.token[3]));
            buf_free(&mark.text);
        }
        json_object_set_new(replacements, name, by_kind);
    }
    return replacements;
}

static void expect_each_mark_in(const struct marks *marks, const struct buf *text)
{
    const char *token;
    json_t *name;
    json_object_foreach (marks->names, token, name)
        EXPECT(memmem(text->bytes, text->length, token, strlen(token)));
}

/* An honest run changes no byte, and neither marks nor alterations make a valid text invalid. */
static bool check_format(const uint8_t *bytes, size_t length, rewriter *rewrite, outliner *outline)
{
    AUTO_BUF struct buf text = {0}, same = {0}, before = {0};
    AUTO(marker_close) struct marker honest = {.fd = -1};
    buf_add(&text, bytes, length);
    start_probe(&honest, json_object());
    if (!rewrite(&honest, &text, &same))
        return false;
    EXPECT(same_bytes(&same, bytes, length));
    bool is_valid = outline && outline(&text, &before);
    for (int which = -1; which < ALTERATIONS; which++) {
        AUTO(marker_close) struct marker marker = {.fd = -1};
        AUTO(marks_free) struct marks saved = {0};
        AUTO_BUF struct buf marked = {0}, after = {0};
        if (which >= 0)
            start_probe(&marker, alter_everything(honest.marks.reported, which));
        EXPECT(rewrite(&marker, &text, &marked) && !marked.failed && !marker.unsaved.failed);
        EXPECT(marks_parse(&saved, buf_text(&marker.unsaved), marker.unsaved.length, &fuzz_error) ==
               0);
        EXPECT(which >= 0 || json_object_size(saved.names) == marker.replaced);
        if (!memmem(bytes, length, "\x1f\x8b\x08", 3)) /* a body is compressed again */
            expect_each_mark_in(&saved, &marked);
        EXPECT(!is_valid || outline(&marked, &after));
        EXPECT(which >= 0 || !is_valid || same_bytes(&after, buf_text(&before), before.length));
    }
    return honest.marks.reported;
}

#define FORMAT_TARGET(name, outline)                                                               \
    static bool parse_##name(const uint8_t *bytes, size_t length)                                  \
    {                                                                                              \
        return check_format(bytes, length, rewrite_##name, outline);                               \
    }                                                                                              \
    FUZZ_TARGET(name)

static bool rewrite_reports(struct marker *marker, const struct buf *text, struct buf *out)
{
    AUTO(filter_free) struct filter filter = {.marker = marker};
    AUTO_BUF struct buf half = {0};
    buf_add(&half, buf_text(text), text->length / 2);
    size_t used = filter_text(&filter, buf_text(&half), half.length, INPUT_GOES_ON, out);
    size_t rest = text->length - used;
    EXPECT(filter_text(&filter, buf_text(text) + used, rest, INPUT_ENDED, out) == rest);
    return true;
}

static bool outline_json(const struct buf *text, struct buf *out)
{
    AUTO_JSON json_t *parsed =
        json_loadb(buf_text(text), text->length, JSON_DECODE_INT_AS_REAL, NULL);
    /* What is nested past the limit is taken line by line. */
    size_t cost;
    return parsed && json_check_size(text->bytes, text->length, &cost, &fuzz_error) == 0;
}

static void seed_reports(void)
{
    SEED("{\"a\": {\"url\": \"s3://b/k.img?v=1\", \"size\": 1048576, \"ok\": true}, \"r\": [0.5, "
         "1e3],"
         " \"sum\": \"sha256:" SAMPLE_HEX
         "\", \"in\": \"{\\\"b\\\": \\\"c\\\"}\", \"e\": [{}, null]}");
    SEED("at=2030-01-02T03:04:05.5Z ip='10.0.0.1:80' to=a@b.test\nkey = "
         "aGVsbG8sIHdvcmxkIGFnYWluIQ==\n");
    SEED(
        "# a\nb: c\n...\n12:00 RESULT: {\n\"a\": 1}\n<a b='c'>d</a>\n---\n- passed\nINFO: a=yes\n");
}
FORMAT_TARGET(reports, outline_json)

static bool rewrite_xml_report(struct marker *marker, const struct buf *text, struct buf *out)
{
    struct rewrite r = {marker, buf_text(text), out, 0};
    if (mark_xml(&r, "", buf_text(text), text->length, mark_text) < 0)
        return false;
    rewrite_up_to(&r, buf_text(text) + text->length);
    return true;
}

static void outline_element(void *out, const char *name, const char **attributes)
{
    buf_format(out, "<%s", name);
    for (; *attributes; attributes += 2)
        buf_format(out, " %s", *attributes);
}

static bool outline_xml(const struct buf *text, struct buf *out)
{
    XML_Parser parser = XML_ParserCreate(NULL);
    XML_SetUserData(parser, out);
    XML_SetStartElementHandler(parser, outline_element);
    bool is_valid = XML_Parse(parser, buf_text(text), (int)text->length, true) == XML_STATUS_OK;
    XML_ParserFree(parser);
    return is_valid;
}

static void seed_xml_report(void)
{
    SEED("<?xml version='1.0' encoding='ISO-8859-1'?><!DOCTYPE a SYSTEM 'b'><a xmlns='c' t=\"0.5\" "
         "n='\xe9&apos;'> x &lt; y<!-- c --><b/><![CDATA[ ]]]]><![CDATA[>]]><?p i?>{\"j\": 1}</a>");
    SEED("<a><b c=\"&#10;\"><![CDATA[<?xml version='1.0'?><i>t</i>]]></b>\r\n\xc3\xa9</a>");
}
FORMAT_TARGET(xml_report, outline_xml)

static bool rewrite_yaml_report(struct marker *marker, const struct buf *text, struct buf *out)
{
    struct rewrite r = {marker, buf_text(text), out, 0};
    if (!mark_yaml(&r, buf_text(text), text->length))
        return false;
    rewrite_up_to(&r, buf_text(text) + text->length);
    return true;
}

static bool outline_yaml(const struct buf *text, struct buf *out)
{
    AUTO(yaml_parser_delete) yaml_parser_t parser = {0};
    yaml_parser_initialize(&parser);
    yaml_parser_set_input_string(&parser, (const unsigned char *)buf_text(text), text->length);
    for (;;) {
        AUTO(yaml_event_delete) yaml_event_t event = {0};
        if (!yaml_parser_parse(&parser, &event) || event.type == YAML_STREAM_END_EVENT)
            return event.type == YAML_STREAM_END_EVENT;
        buf_add_u8(out, (uint8_t)event.type);
    }
}

static void seed_yaml_report(void)
{
    SEED("%YAML 1.1\n---\n\xc3\xa9: &a !!str b # c\r\nd: [1.5, {e: 'f', g: }, *a, []]\nh: |+\n  "
         "i\n\n"
         "j:\n- >\n  k\n-\n- \"\\u00e9\n  l\"\n? m\n: yes\n...\n");
}
FORMAT_TARGET(yaml_report, outline_yaml)

static bool rewrite_ci_message(struct marker *marker, const struct buf *text, struct buf *out)
{
    AUTO_JSON json_t *named = NULL;
    struct rewrite r = {marker, buf_text(text), out, 0};
    if (strcspn(r.copied, "\r\n") < text->length || !mark_ci_message(&r, r.copied, &named))
        return false;
    rewrite_up_to(&r, buf_text(text) + text->length);
    return true;
}

static bool outline_ci_message(const struct buf *text, struct buf *out)
{
    return line_has_ci_message(buf_text(text)) && !strpbrk(buf_text(text), "\r\n");
}

static void seed_ci_message(void)
{
    SEED("::error file=a%2Cb,line=1::c%0Ad");
    SEED("12:00 ##vso[task.setvariable variable=a;isOutput=true]b%AZP25");
    SEED("##teamcity[testFinished name='a|'|0x00e9' duration='1234']");
    SEED("##teamcity[buildNumber '1.2']");
}
FORMAT_TARGET(ci_message, outline_ci_message)

static bool rewrite_marked_target(struct marker *marker, const struct buf *text, struct buf *out)
{
    if (strlen(buf_text(text)) < text->length)
        return false;
    mark_target(marker, buf_text(text), true, out);
    return true;
}

static void seed_marked_target(void)
{
    SEED("/api/v1/jobs/a%2F17/log?url=%2Fa%2Fb&size=1048576&text=x+y&flag");
}
FORMAT_TARGET(marked_target, NULL)

/* The first line is the Content-Type. */
static bool rewrite_marked_body(struct marker *marker, const struct buf *text, struct buf *out)
{
    size_t line = strcspn(buf_text(text), "\n");
    if (line == text->length || !text->bytes[line])
        return false;
    AUTO_FREE char *type = strndup(text->bytes, line);
    buf_add(out, text->bytes, line + 1);
    mark_body(marker,
              &(struct body){"body", type, "", text->bytes + line + 1, text->length - line - 1},
              out);
    return true;
}

static void seed_marked_body(void)
{
    SEED("application/x-www-form-urlencoded\na=b&c=%7B%22d%22%3A1%7D");
    SEED(
        "multipart/form-data; boundary=\"x\"\n--x\r\nContent-Disposition: form-data; "
        "name=a\r\n\r\nb\r\n"
        "--x\r\nContent-Disposition: form-data; name=\"c\"; filename=\"d.xml\"\r\nContent-Length: 8"
        "\r\nX-E: f\r\n\r\n<g>h</g>\r\n--x--\r\n");
    /* A gzip member that holds "a=b". */
    SEED("\n\x1f\x8b\x08\x00\x00\x00\x00\x00\x02\x03\x4b\xb4\x4d\x02\x00\xcf\x30\x00\x7f\x03\x00"
         "\x00\x00");
}
FORMAT_TARGET(marked_body, NULL)
