#include "predicting.h"

#include "text.h"

#include <math.h>
#include <stdio.h>

shape single_gpus(int nodes)
{
    return (shape){.nodes = nodes, .gpus_per_node = 1, .nodes_per_rack = nodes};
}

bool try_predict(const setup *setup, engine engine, prediction *prediction, status *status)
{
    machine machine;
    CHECK_OK(machine_load(&machine, setup->machine ? setup->machine : "ideal", status), status);
    for (int i = 0; i < COUNT_OF(setup->set) && setup->set[i]; i++) {
        char name[32], value[32];
        sscanf(setup->set[i], "%31[^=]=%31s", name, value);
        CHECK_OK(machine_set(&machine, name_index(name, machine_parameter_name), value, status),
                 status);
    }

    cluster cluster = cluster_of(setup->shape);
    call call = {.collective = setup->collective,
                 .ranks = cluster.view->ranks,
                 .type = TYPE_FLOAT32,
                 .algorithm = setup->algorithm,
                 .protocol = setup->protocol,
                 .channels = setup->channels,
                 .chunk_bytes = setup->chunk_bytes};
    call_set_bytes(&call, setup->bytes);
    const question question = {{&machine, &cluster.layout, setup->shape.topology,
                                setup->fabric ? (fabric_kind)name_index(setup->fabric, fabric_name)
                                              : (fabric_kind)machine.fabric,
                                setup->routing, MAX(setup->oversubscription, 1), setup->shape.seed},
                               call,
                               !setup->algorithm,
                               .engine = engine};
    const bool predicted = simulate(&question, prediction, status);
    cluster_free(&cluster);
    return predicted;
}

prediction predict(const setup *setup, engine engine)
{
    prediction prediction;
    status status;
    CHECK_OK(try_predict(setup, engine, &prediction, &status), &status);
    CHECK_BETWEEN(prediction.time_us, prediction.bound_us * (1 - exactly), INFINITY);
    return prediction;
}

setup ideal_ring(int nodes, int64_t block_bytes)
{
    return (setup){.shape = single_gpus(nodes),
                   .algorithm = algorithm_named("ring"),
                   .bytes = nodes * block_bytes,
                   .chunk_bytes = block_bytes,
                   .channels = 1};
}
