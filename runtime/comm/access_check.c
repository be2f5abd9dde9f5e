/* Writing, copying and verifying the known data. */
#include "access_check.h"

#include "numbers.h"

/* A page. What breaks these paths, such as an IOMMU or a wrong mapping, breaks whole pages. */
enum { AREA_VALUES = 1024 };

typedef struct area {
    float values[AREA_VALUES];
} area;

size_t access_check_bytes(int ranks)
{
    return (size_t)(1 + ranks) * sizeof(area);
}

/* Whole numbers above 0, and so small that a float holds the sum of 512 ranks' exactly. */
static void add_data_of(const access_check *check, int place, area *sum)
{
    for (int i = 0; i < AREA_VALUES; i++)
        sum->values[i] += (float)(1 + hash_in(check->seed, pair_key(place, i)) % (1 << 15));
}

bool access_check_fill(const access_check *check, status *status)
{
    area own = {{0}};
    add_data_of(check, check->place, &own);
    return check->device->backend->copy(check->device, check->memory, &own, sizeof own, status);
}

bool access_check_copy(const access_check *check, char *reached, status *status)
{
    area *areas = (area *)reached;
    return check->device->backend->copy_in_kernel(check->device, &areas[1 + check->place], areas,
                                                  sizeof(area), check->by_multicast, status);
}

static int count_wrong(const area *seen, const area *expected)
{
    int wrong = 0;
    for (int i = 0; i < AREA_VALUES; i++)
        wrong += seen->values[i] != expected->values[i];
    return wrong;
}

bool access_check_verify(const access_check *check, status *status)
{
    const area *areas = (const area *)check->memory;
    area expected = {{0}}, seen;
    for (int place = 0; place < check->node.size; place++)
        if (check->by_multicast || place == check->place)
            add_data_of(check, place, &expected);
    for (int place = 0; place < check->node.size; place++) {
        if (!check->by_multicast && place == check->place)
            continue;
        if (!check->device->backend->copy(check->device, &seen, &areas[1 + place], sizeof seen,
                                          status))
            return false;
        const int wrong = count_wrong(&seen, &expected);
        if (wrong)
            return fail(status, "%d of the %d values that rank %d wrote to rank %d are wrong",
                        wrong, AREA_VALUES, check->node.members[place],
                        check->node.members[check->place]);
    }
    return true;
}
