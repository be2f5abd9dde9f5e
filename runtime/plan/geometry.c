#include "geometry.h"

#include "numbers.h"

static cut cut_into(int64_t grains, int64_t parts)
{
    return (cut){grains / parts, grains % parts};
}

geometry geometry_of(int64_t bytes, int blocks, int channels, int64_t chunk_bytes, int widest)
{
    const int64_t buffer = divide_up(bytes, GRAIN_BYTES), chunk = chunk_bytes / GRAIN_BYTES;
    const int64_t block = divide_up(buffer, blocks), share = divide_up(block, channels);
    const int64_t rounds = MAX(divide_up(share, chunk), 1);
    const int64_t piece = MAX(divide_up(share, rounds), 1);

    return (geometry){
        .bytes = bytes,
        .blocks = blocks,
        .channels = channels,
        .rounds = rounds,
        .into_blocks = cut_into(buffer, blocks),
        .into_shares = cut_into(block, channels),
        .into_pieces = cut_into(share, rounds),
        .piece_bytes = piece * GRAIN_BYTES,
        .pieces_per_message = (int)MIN(chunk / piece, widest),
    };
}

int step_passes(const geometry *geometry, const step *step)
{
    return (int)divide_up(step->width, geometry->pieces_per_message);
}

static int64_t share_bytes(const geometry *geometry, int64_t block, int channel)
{
    const extent share = share_of(geometry, (int)(block % geometry->blocks), channel);
    return share.end - share.start;
}

/* A channel's bytes in blocks 0 .. end - 1, going round as often as that takes. Blocks differ only
 * in having an extra grain or not, and in holding the buffer's last grain, which may be partial. */
static int64_t bytes_before(const geometry *geometry, int channel, int64_t end)
{
    const int64_t blocks = geometry->blocks, extra = geometry->into_blocks.extra;
    const int64_t last = geometry->into_blocks.each ? blocks - 1 : MAX(extra - 1, 0);
    const int64_t edges[] = {0, MIN(extra, last), last, last + 1, blocks};
    const int64_t laps = end / blocks, rest = end % blocks;

    int64_t bytes = 0;
    for (int i = 0; i + 1 < COUNT_OF(edges); i++) {
        const int64_t alike = edges[i + 1] - edges[i];
        const int64_t visits = laps * alike + MIN(MAX(rest - edges[i], 0), alike);
        if (visits)
            bytes += visits * share_bytes(geometry, edges[i], channel);
    }
    return bytes;
}

/* A channel's bytes in the `count` blocks first, first + step, and so on. */
static int64_t bytes_along(const geometry *geometry, int channel, int64_t first, int64_t step,
                           int64_t count)
{
    if (count == 1 || step == 0)
        return count * share_bytes(geometry, first, channel);
    if (step == 1 || step == geometry->blocks - 1) {
        const int64_t lowest = (step == 1 ? first : first + (count - 1) * step) % geometry->blocks;
        return bytes_before(geometry, channel, lowest + count) -
               bytes_before(geometry, channel, lowest);
    }
    int64_t bytes = 0;
    for (int64_t i = 0; i < count; i++)
        bytes += share_bytes(geometry, first + i * step, channel);
    return bytes;
}

int64_t step_row_bytes(const geometry *geometry, int channel, const step *step, int row)
{
    const int64_t first = step->first_block + (int64_t)row * step->block_step;
    const int repeats = step->rotates ? 1 : step->repeats;
    if (step->width == 1)
        return bytes_along(geometry, channel, first, step->block_step, repeats);

    int64_t bytes = 0;
    for (int64_t repeat = 0; repeat < repeats; repeat++)
        bytes += bytes_along(geometry, channel, first + repeat * step->block_step, step->stride,
                             step->width);
    return bytes;
}
