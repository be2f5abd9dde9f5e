/* Reading and checking an MSCCL schedule. */
#include "files.h"
#include "msccl.h"
#include "numbers.h"
#include "plan/plan.h"
#include "plan/view.h"
#include "text.h"

#include <errno.h>
#include <expat.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const int64_t max_file_bytes = 64 * MIB, usual_max_bytes = 128 * MIB;

static const msccl_verb verbs[] = {
    {"s", .reads_source = true, .sends = true},
    {"r", .receives = true, .writes_target = true},
    {"rcs", .receives = true, .writes_target = true, .sends = true},
    {"rrs", .receives = true, .reads_source = true, .sends = true},
    {"rrc", .receives = true, .reads_source = true, .writes_target = true},
    {"rrcs", .receives = true, .reads_source = true, .writes_target = true, .sends = true},
    {"cpy", .reads_source = true, .writes_target = true},
    {"re", .reads_source = true, .reads_target = true, .writes_target = true},
    {.name = "nop"},
};

typedef struct reader {
    XML_Parser parser;
    schedule *schedule;
    status *status;
    const char **attributes; /* of the element being read */
    int depth, line, rank;
    index_map blocks; /* by rank and id, in step with the schedule's */
} reader;

/* ---- Attributes ---- */

static const char *attribute(const reader *reader, const char *name)
{
    for (const char **pair = reader->attributes; *pair; pair += 2)
        if (name_matches(pair[0], name))
            return pair[1];
    return NULL;
}

static bool read_text(const reader *reader, const char *name, const char **text)
{
    *text = attribute(reader, name);
    return *text || reject(reader->status, "the attribute %s is missing", name);
}

static bool read_large(const reader *reader, const char *name, int64_t least, int64_t most,
                       int64_t *number)
{
    const char *text;
    char *end;
    if (!read_text(reader, name, &text))
        return false;
    errno = 0;
    *number = strtoll(text, &end, 10);
    if (errno || end == text || end[strspn(end, " ")] || *number < least || *number > most)
        return reject(reader->status, "%s is '%s'; it must be a whole number from %lld to %lld",
                      name, text, (long long)least, (long long)most);
    return true;
}

static bool read_number(const reader *reader, const char *name, int least, int most, int *number)
{
    int64_t large = 0;
    const bool read = read_large(reader, name, least, most, &large);
    *number = (int)large;
    return read;
}

static bool read_choice(const reader *reader, const char *name, name_list *choices, int *index)
{
    const char *text;
    return read_text(reader, name, &text) && name_find(name, text, choices, index, reader->status);
}

/* ---- Elements ---- */

static const char *coll_name(int collective)
{
    return collective <= ALLTOALL ? collective_name(collective) : NULL;
}

static call call_of(const schedule *schedule)
{
    return (call){.collective = schedule->required_shape.collective,
                  .ranks = schedule->required_shape.ranks,
                  .root = schedule->required_shape.root};
}

static bool read_modes(const reader *reader, schedule *schedule)
{
    int in_place, out_of_place;
    if (!read_number(reader, "inplace", 0, 1, &in_place))
        return false;
    out_of_place = !in_place;
    schedule->required_shape.max_bytes = usual_max_bytes;
    if ((attribute(reader, "outofplace") &&
         !read_number(reader, "outofplace", 0, 1, &out_of_place)) ||
        (attribute(reader, "minBytes") &&
         !read_large(reader, "minBytes", 0, TIB, &schedule->least_bytes)) ||
        (attribute(reader, "maxBytes") &&
         !read_large(reader, "maxBytes", 0, INT64_MAX, &schedule->required_shape.max_bytes)))
        return false;
    schedule->required_shape.in_place = in_place;
    schedule->required_shape.out_of_place = out_of_place;
    schedule->required_shape.max_bytes =
        schedule->required_shape.max_bytes ? schedule->required_shape.max_bytes : INT64_MAX;
    if (schedule->least_bytes > schedule->required_shape.max_bytes)
        return reject(reader->status, "minBytes is %lld, but maxBytes is %lld%s",
                      (long long)schedule->least_bytes,
                      (long long)schedule->required_shape.max_bytes,
                      attribute(reader, "maxBytes") ? "" : " when it is left out");
    return in_place || out_of_place ||
           reject(reader->status, "it is neither in place nor out of place");
}

static bool read_algo(reader *reader)
{
    schedule *schedule = reader->schedule;
    const char *coll = attribute(reader, "coll");
    if (coll && name_matches(coll, "custom"))
        return reject(reader->status,
                      "custom collectives are not supported: nothing says what their result is");
    int collective;
    if (!read_choice(reader, "coll", coll_name, &collective) ||
        !read_number(reader, "ngpus", 1, MAX_RANKS, &schedule->required_shape.ranks) ||
        !read_number(reader, "nchunksperloop", 1, MAX_BLOCKS, &schedule->chunks) ||
        !read_modes(reader, schedule))
        return false;
    schedule->required_shape.collective = (enum collective)collective;
    /* MSCCL has no such attribute, and passes over it. */
    if (collective_has_root(schedule->required_shape.collective) && attribute(reader, "root") &&
        !read_number(reader, "root", 0, schedule->required_shape.ranks - 1,
                     &schedule->required_shape.root))
        return false;
    const call call = call_of(schedule);
    if (schedule->chunks % call_max_segments(&call) != 0)
        return reject(reader->status, "%d chunks cannot be dealt to %d GPUs", schedule->chunks,
                      call.ranks);
    schedule->gpus = calloc((size_t)call.ranks, sizeof(msccl_gpu));
    return schedule->gpus || out_of_memory(reader->status);
}

static bool read_gpu(reader *reader)
{
    schedule *schedule = reader->schedule;
    if (!read_number(reader, "id", 0, schedule->required_shape.ranks - 1, &reader->rank))
        return false;
    msccl_gpu *gpu = &schedule->gpus[reader->rank];
    if (gpu->described)
        return reject(reader->status, "GPU %d is described twice", reader->rank);
    *gpu = (msccl_gpu){true, 0, schedule->blocks.count, schedule->blocks.count};
    return read_number(reader, "s_chunks", 0, MAX_BLOCKS, &gpu->scratch_chunks);
}

static const msccl_block *find_block(const reader *reader, int rank, int id)
{
    const int index = index_map_find(&reader->blocks, pair_key(rank, id));
    return index < 0 ? NULL : &reader->schedule->blocks.items[index];
}

static bool read_block(reader *reader)
{
    enum { MAX_ID = 4095 };
    schedule *schedule = reader->schedule;
    const int last_rank = schedule->required_shape.ranks - 1;
    msccl_block block = {.first_step = schedule->steps.count, .end_step = schedule->steps.count};
    if (!read_number(reader, "id", 0, MAX_ID, &block.id) ||
        !read_number(reader, "send", MSCCL_NONE, last_rank, &block.sends_to) ||
        !read_number(reader, "recv", MSCCL_NONE, last_rank, &block.receives_from) ||
        !read_number(reader, "chan", 0, MAX_TAGS - 1, &block.channel))
        return false;
    if (find_block(reader, reader->rank, block.id))
        return reject(reader->status, "GPU %d has two thread blocks with id %d", reader->rank,
                      block.id);
    schedule->gpus[reader->rank].end_block++;
    return (index_map_get(&reader->blocks, pair_key(reader->rank, block.id)) >= 0 &&
            array_append(&schedule->blocks, block)) ||
           out_of_memory(reader->status);
}

static const char *verb_name(int index)
{
    return index < COUNT_OF(verbs) ? verbs[index].name : NULL;
}

static const char *buffer_name(int index)
{
    static const char *const names[BUFFER_COUNT + 1] = {"i", "o", "s"};
    return names[index];
}

static bool read_chunks(const reader *reader, const char *buffer_key, const char *offset_key,
                        int count, msccl_chunks *chunks)
{
    const schedule *schedule = reader->schedule;
    const call call = call_of(schedule);
    int buffer;
    if (!read_choice(reader, buffer_key, buffer_name, &buffer) ||
        !read_number(reader, offset_key, 0, MAX_BLOCKS, &chunks->first))
        return false;
    chunks->buffer = (enum buffer)buffer;
    const int size = buffer == BUFFER_SCRATCH
                         ? schedule->gpus[reader->rank].scratch_chunks
                         : schedule->chunks / call_max_segments(&call) *
                               call_segments(&call, reader->rank, chunks->buffer);
    if (chunks->first + count > size)
        return reject(reader->status, "out of bounds: %s %d with cnt %d, in a buffer of %d chunks",
                      offset_key, chunks->first, count, size);
    return true;
}

static bool read_step(reader *reader)
{
    schedule *schedule = reader->schedule;
    msccl_block *block = &schedule->blocks.items[schedule->blocks.count - 1];
    const int position = block->end_step - block->first_step;
    msccl_step step = {.line = reader->line, .first_waiter = MSCCL_NONE};
    int index, type;
    if (!read_number(reader, "s", 0, INT32_MAX, &index) ||
        !read_choice(reader, "type", verb_name, &type) ||
        !read_number(reader, "depid", MSCCL_NONE, INT32_MAX, &step.awaited_block) ||
        !read_number(reader, "deps", MSCCL_NONE, INT32_MAX, &step.awaited_step))
        return false;
    if (index != position)
        return reject(reader->status, "step %d stands where step %d should", index, position);

    const msccl_verb *verb = step.verb = &verbs[type];
    if ((verb->sends && block->sends_to == MSCCL_NONE) ||
        (verb->receives && block->receives_from == MSCCL_NONE))
        return reject(reader->status, "a step of type %s, in a thread block with no peer for it",
                      verb->name);
    if (((verb->reads_source || verb->writes_target) &&
         !read_number(reader, "cnt", 0, MAX(schedule->chunks, MSCCL_MAX_SCRATCH_COUNT),
                      &step.count)) ||
        (verb->reads_source &&
         !read_chunks(reader, "srcbuf", "srcoff", step.count, &step.source)) ||
        (verb->writes_target && !read_chunks(reader, "dstbuf", "dstoff", step.count, &step.target)))
        return false;
    block->end_step++;
    return array_append(&schedule->steps, step) || out_of_memory(reader->status);
}

/* ---- The document ---- */

static void open_element(void *context, const char *name, const char **attributes)
{
    static const struct {
        const char *name;
        bool (*read)(reader *reader);
    } levels[] = {{"algo", read_algo}, {"gpu", read_gpu}, {"tb", read_block}, {"step", read_step}};

    reader *reader = context;
    const int depth = reader->depth++;
    reader->attributes = attributes;
    reader->line = (int)XML_GetCurrentLineNumber(reader->parser);
    const bool expected = depth < COUNT_OF(levels) && name_matches(name, levels[depth].name);
    if (!expected)
        status_set(reader->status, STATUS_BAD_INPUT,
                   "unexpected <%s>; a schedule nests <algo>, <gpu>, <tb> and <step>", name);
    if (!expected || !levels[depth].read(reader))
        XML_StopParser(reader->parser, XML_FALSE);
}

static void close_element(void *context, const char *name)
{
    (void)name;
    ((reader *)context)->depth--;
}

/* Entities and default attributes would let a small file stand for a huge one. */
static void refuse_definitions(void *context, const char *name, const char *system,
                               const char *public, int has_definitions)
{
    (void)name, (void)system, (void)public;
    reader *reader = context;
    if (!has_definitions)
        return;
    reader->line = (int)XML_GetCurrentLineNumber(reader->parser);
    status_set(reader->status, STATUS_BAD_INPUT,
               "a DOCTYPE may not define entities or anything else");
    XML_StopParser(reader->parser, XML_FALSE);
}

/* Whether the block sends more chunks than a connection holds and then receives, and could do the
 * two side by side because no step does both. */
static bool sends_far_ahead(const schedule *schedule, const msccl_block *block)
{
    bool is_far_ahead = false;
    int64_t ahead = 0;
    for (int i = block->first_step; i < block->end_step; i++) {
        const msccl_step *step = &schedule->steps.items[i];
        if (step->verb->sends && step->verb->receives)
            return false;
        is_far_ahead |= step->verb->receives && ahead > SLOTS;
        ahead = step->verb->receives ? 0 : ahead + (step->verb->sends ? step->count : 0);
    }
    return is_far_ahead;
}

/* `tags` is how many the GPU's signals have taken so far. */
static void set_sends_apart(const schedule *schedule, const msccl_gpu *gpu, int tags)
{
    for (int i = gpu->first_block; i < gpu->end_block && tags + 2 <= MAX_TAGS; i++) {
        msccl_block *block = &schedule->blocks.items[i];
        block->sends_apart = sends_far_ahead(schedule, block);
        if (block->sends_apart) {
            block->start_tag = tags++;
            block->finish_tag = tags++;
        }
    }
}

/* Lists each step among the waiters of the one that it awaits. */
static bool link_dependencies(reader *reader, int rank)
{
    const schedule *schedule = reader->schedule;
    const msccl_gpu *gpu = &schedule->gpus[rank];
    if (!gpu->described)
        return reject(reader->status, "GPU %d is not described", rank);
    if (gpu->first_block == gpu->end_block)
        return true;

    const int end = schedule->blocks.items[gpu->end_block - 1].end_step;
    int tags = 0;
    for (int i = schedule->blocks.items[gpu->first_block].first_step; i < end; i++) {
        msccl_step *step = &schedule->steps.items[i];
        if (step->awaited_block == MSCCL_NONE)
            continue;
        const msccl_block *block = find_block(reader, rank, step->awaited_block);
        reader->line = step->line;
        if (!block || step->awaited_step < 0 ||
            step->awaited_step >= block->end_step - block->first_step)
            return reject(reader->status,
                          "it awaits step %d of thread block %d, which is not there",
                          step->awaited_step, step->awaited_block);
        if (tags == MAX_TAGS)
            return reject(reader->status, "GPU %d has more than %d dependencies", rank, MAX_TAGS);
        msccl_step *awaited = &schedule->steps.items[block->first_step + step->awaited_step];
        step->tag = tags++;
        step->next_waiter = awaited->first_waiter;
        awaited->first_waiter = i;
    }
    set_sends_apart(schedule, gpu, tags);
    return true;
}

/* Expat would take in all of an element's attributes before it showed any. Each has an equals sign,
 * and none can hold a '<'. */
static bool check_attributes(reader *reader, const char *text)
{
    enum { MAX_ATTRIBUTES = 1 << 16 };
    reader->line = 1;
    for (int signs = 0; *text; text++) {
        reader->line += *text == '\n';
        signs = *text == '<' ? 0 : signs + (*text == '=');
        if (signs > MAX_ATTRIBUTES)
            return reject(reader->status, "an element has more than %d attributes", MAX_ATTRIBUTES);
    }
    return true;
}

static bool parse(reader *reader, const char *text, size_t bytes)
{
    XML_SetUserData(reader->parser, reader);
    XML_SetElementHandler(reader->parser, open_element, close_element);
    XML_SetStartDoctypeDeclHandler(reader->parser, refuse_definitions);
    if (!check_attributes(reader, text))
        return false;
    if (XML_Parse(reader->parser, text, (int)bytes, XML_TRUE) != XML_STATUS_OK) {
        const enum XML_Error error = XML_GetErrorCode(reader->parser);
        if (error == XML_ERROR_ABORTED)
            return false;
        reader->line = (int)XML_GetCurrentLineNumber(reader->parser);
        return reject(reader->status, "not valid XML: %s", XML_ErrorString(error));
    }
    for (int rank = 0; rank < reader->schedule->required_shape.ranks; rank++)
        if (!link_dependencies(reader, rank))
            return false;
    return true;
}

bool msccl_read(const char *path, schedule *schedule, status *status)
{
    size_t bytes;
    char *text = file_read(path, max_file_bytes, &bytes, status);
    if (!text)
        return false;
    reader reader = {.parser = XML_ParserCreate(NULL), .schedule = schedule, .status = status};
    const bool read =
        (reader.parser || out_of_memory(status)) &&
        (parse(&reader, text, bytes) || add_context(status, "%s:%d", path, reader.line));
    XML_ParserFree(reader.parser);
    index_map_free(&reader.blocks);
    free(text);
    return read;
}
