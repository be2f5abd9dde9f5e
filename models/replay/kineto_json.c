/* Gathers the fields of each record from yajl's callbacks. */
#include "kineto_json.h"

#include "array.h"
#include "numbers.h"
#include "text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <yajl/yajl_parse.h>

/* These bound the memory that parsing takes. A list of a million ranks has 8 MB. */
enum { MAX_DEPTH = 64, MAX_VALUE_BYTES = 16 << 20, BLOCK_BYTES = 64 << 10 };

/* What an open object or list is. */
typedef enum scope {
    IN_NOTHING,
    IN_FILE,
    IN_EVENTS,
    IN_EVENT,
    IN_ARGS,
    IN_JOB,
    IN_GROUPS,
    IN_GROUP,
    IN_FIELD, /* a list that is the value of a field */
    IN_OTHER,
} scope;

typedef ARRAY(char) text_buffer;

typedef struct json_reader {
    record_visitor *visit;
    void *context;
    struct status *status;
    bool is_trace;

    scope scopes[MAX_DEPTH + 1];
    int depth;
    scope keyed_scope;  /* what the last key's value is, if it is an object or a list */
    text_buffer *field; /* that the last key names, or NULL */
    text_buffer fields[KINETO_FIELDS];
    size_t bytes_without_value;
} json_reader;

static bool append(json_reader *reader, const void *text, size_t bytes)
{
    text_buffer *field = reader->field;
    if ((size_t)field->count + bytes > MAX_VALUE_BYTES)
        return decline(reader->status, "a value is longer than %d MiB", MAX_VALUE_BYTES >> 20);
    while ((size_t)field->capacity <= (size_t)field->count + bytes)
        if (!array_grow(&field->items, &field->capacity, 1))
            return out_of_memory(reader->status);
    memcpy(field->items + field->count, text, bytes);
    field->count += (int)bytes;
    field->items[field->count] = '\0';
    return true;
}

static bool append_item(json_reader *reader, const void *text, size_t bytes)
{
    const text_buffer *field = reader->field;
    const bool follows_item = field->count && field->items[field->count - 1] != '[';
    return (!follows_item || append(reader, ",", 1)) && append(reader, text, bytes);
}

static int on_number(void *context, const char *text, size_t bytes)
{
    json_reader *reader = context;
    reader->bytes_without_value = 0;
    return !reader->field || append_item(reader, text, bytes);
}

static int on_string(void *context, const unsigned char *text, size_t bytes)
{
    return on_number(context, (const char *)text, bytes);
}

#define IS_KEY(literal) (bytes == sizeof(literal) - 1 && memcmp(key, literal, bytes) == 0)

static text_buffer *field_of_key(json_reader *reader, const unsigned char *key, size_t bytes)
{
#define RETURN_IF_KEY(constant, literal) \
    if (IS_KEY(literal))                 \
        return &reader->fields[constant];
    FOR_EACH_KINETO_FIELD(RETURN_IF_KEY)
#undef RETURN_IF_KEY
    return NULL;
}

static int on_key(void *context, const unsigned char *key, size_t bytes)
{
    json_reader *reader = context;
    const scope scope = reader->scopes[reader->depth];
    reader->keyed_scope = scope == IN_FILE && IS_KEY("traceEvents")       ? IN_EVENTS
                          : scope == IN_FILE && IS_KEY("distributedInfo") ? IN_JOB
                          : scope == IN_JOB && IS_KEY("pg_config")        ? IN_GROUPS
                          : scope == IN_EVENT && IS_KEY("args")           ? IN_ARGS
                                                                          : IN_OTHER;
    reader->is_trace |=
        scope == IN_FILE && (reader->keyed_scope != IN_OTHER || IS_KEY("deviceProperties"));
    const bool has_fields =
        scope == IN_EVENT || scope == IN_ARGS || scope == IN_JOB || scope == IN_GROUP;
    reader->field = has_fields ? field_of_key(reader, key, bytes) : NULL;
    if (reader->field && reader->field->count) /* the first of two equal keys counts */
        reader->field = NULL;
    return true;
}

static bool enter(json_reader *reader, scope scope)
{
    if (reader->depth == MAX_DEPTH)
        return decline(reader->status, "nested more than %d deep", MAX_DEPTH);
    reader->scopes[++reader->depth] = scope;
    reader->keyed_scope = IN_OTHER;
    reader->bytes_without_value = 0;
    return true;
}

static int on_object(void *context)
{
    json_reader *reader = context;
    const scope outer = reader->scopes[reader->depth], keyed = reader->keyed_scope;
    reader->field = NULL;
    return enter(reader, outer == IN_NOTHING                   ? IN_FILE
                         : outer == IN_EVENTS                  ? IN_EVENT
                         : outer == IN_GROUPS                  ? IN_GROUP
                         : keyed == IN_JOB || keyed == IN_ARGS ? keyed
                                                               : IN_OTHER);
}

static int on_list(void *context)
{
    json_reader *reader = context;
    const scope keyed = reader->keyed_scope;
    if (reader->field)
        return enter(reader, IN_FIELD) && append_item(reader, "[", 1);
    return enter(reader, keyed == IN_EVENTS || keyed == IN_GROUPS ? keyed : IN_OTHER);
}

static int on_list_end(void *context)
{
    json_reader *reader = context;
    reader->depth--;
    return !reader->field || append(reader, "]", 1);
}

/* A group's record lies inside the job's, so it takes only its own fields with it. */
static int on_object_end(void *context)
{
    json_reader *reader = context;
    const scope scope = reader->scopes[reader->depth--];
    reader->field = NULL;
    reader->keyed_scope = IN_OTHER;
    if (scope != IN_EVENT && scope != IN_JOB && scope != IN_GROUP)
        return true;
    kineto_record record;
    record.kind = scope == IN_EVENT ? RECORD_EVENT : scope == IN_JOB ? RECORD_JOB : RECORD_GROUP;
    for (int i = 0; i < KINETO_FIELDS; i++) {
        record.fields[i] = reader->fields[i].count ? reader->fields[i].items : "";
        if (scope != IN_GROUP || i >= FIELD_CONFIG_NAME)
            reader->fields[i].count = 0;
    }
    return reader->visit(reader->context, &record, reader->status);
}

static int64_t count_lines(const char *text, size_t bytes)
{
    int64_t lines = 0;
    for (const char *at = text; (at = memchr(at, '\n', bytes - (size_t)(at - text))); at++)
        lines++;
    return lines;
}

static bool parse_block(json_reader *reader, yajl_handle parser, const char *block, size_t bytes)
{
    if ((reader->bytes_without_value += bytes) > MAX_VALUE_BYTES)
        return decline(reader->status, "a value is longer than %d MiB", MAX_VALUE_BYTES >> 20);
    const yajl_status result = yajl_parse(parser, (const unsigned char *)block, bytes);
    if (result == yajl_status_error) {
        unsigned char *cause = yajl_get_error(parser, false, NULL, 0);
        status_set(reader->status, STATUS_BAD_INPUT, "not JSON: %s", text_trim((char *)cause));
        yajl_free_error(parser, cause);
    }
    return result == yajl_status_ok;
}

static bool parse_file(json_reader *reader, yajl_handle parser, trace_file *file)
{
    char block[BLOCK_BYTES + 1];
    int64_t line = 1;
    for (size_t bytes = 1; bytes;) {
        const int64_t offset = file->offset;
        if (!trace_file_read(file, block, BLOCK_BYTES, &bytes, reader->status))
            return false;
        block[bytes] = '\0';
        const char *text = offset ? block : text_after_mark(block);
        const size_t mark_bytes = (size_t)(text - block);
        if (!parse_block(reader, parser, text, bytes - mark_bytes)) {
            const size_t good_bytes = MIN(mark_bytes + yajl_get_bytes_consumed(parser), bytes);
            return add_context(reader->status, "line %" PRId64 ", byte %" PRId64,
                               line + count_lines(block, good_bytes), offset + (int64_t)good_bytes);
        }
        line += count_lines(block, bytes);
    }
    return yajl_complete_parse(parser) == yajl_status_ok ||
           reject(reader->status, "truncated at line %" PRId64 ", byte %" PRId64, line,
                  file->offset);
}

bool kineto_json_read(trace_file *file, record_visitor *visit, void *context, bool *is_trace,
                      status *status)
{
    static const yajl_callbacks callbacks = {
        .yajl_number = on_number,
        .yajl_string = on_string,
        .yajl_start_map = on_object,
        .yajl_map_key = on_key,
        .yajl_end_map = on_object_end,
        .yajl_start_array = on_list,
        .yajl_end_array = on_list_end,
    };
    json_reader reader = {visit, context, status, .keyed_scope = IN_OTHER};
    yajl_handle parser = yajl_alloc(&callbacks, NULL, &reader);
    if (!parser)
        return out_of_memory(status);
    yajl_config(parser, yajl_dont_validate_strings, true); /* kernels' names may not be UTF-8 */
    const bool read = parse_file(&reader, parser, file);
    *is_trace = reader.is_trace;
    yajl_free(parser);
    for (int i = 0; i < KINETO_FIELDS; i++)
        free(reader.fields[i].items);
    return read;
}

int64_t field_number(const kineto_record *record, kineto_field field, int64_t most)
{
    char *end = NULL;
    const int64_t number = strtoll(record->fields[field], &end, 10);
    const bool is_whole = !*end || strcmp(end, ".0") == 0; /* as pandas writes one */
    return end > record->fields[field] && is_whole && number >= 0 && number <= most ? number : -1;
}
