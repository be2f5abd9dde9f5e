/* Comparing the simulated and the measured order of the algorithms, case by case. */
#include "ranking.h"

#include "results/row.h"
#include "store/query.h"
#include "store/schema.h"
#include "units.h"

#include <stdlib.h>
#include <string.h>

/* Runs of the same hardware differ by about this much, so closer times have no order. */
static const double tie = 1.05;

/* A case is one call on one cluster. A temporary database has a row for each algorithm of each,
 * because there may be too many for memory. */
struct ranking {
    sqlite3 *database;
    sqlite3_stmt *insert;
};

static const char create_table[] =
    "CREATE TABLE entries (case_key, algo, collective, ranks, bytes, measured_us, time_us,"
    "  error_percent, UNIQUE (case_key, algo)); BEGIN";

static const char insert_entry[] =
    "INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (case_key, algo) DO UPDATE SET"
    "  measured_us = min(measured_us, excluded.measured_us),"
    "  time_us = min(time_us, excluded.time_us),"
    "  error_percent = iif(excluded.time_us < time_us, excluded.error_percent, error_percent)";

/* Cases, and the algorithms of each, come in the order in which they were first added. */
static const char select_entries[] =
    "SELECT algo, collective, ranks, bytes, measured_us, time_us, error_percent, algorithms "
    "FROM entries JOIN (SELECT case_key, min(rowid) AS first, count(*) AS algorithms FROM entries"
    "  GROUP BY case_key) USING (case_key) WHERE algorithms > 1 ORDER BY first, entries.rowid";

typedef struct ranking_score {
    int cases, winners_right;
    int pairs, pairs_right, pairs_undecided;
} ranking_score;

ranking *ranking_create(status *status)
{
    ranking *ranking = calloc(1, sizeof *ranking);
    if ((ranking || out_of_memory(status)) &&
        ((sqlite3_open("", &ranking->database) == SQLITE_OK &&
          execute(ranking->database, create_table) &&
          sqlite3_prepare_v2(ranking->database, insert_entry, -1, &ranking->insert, NULL) ==
              SQLITE_OK) ||
         schema_reject(ranking->database, status)))
        return ranking;
    ranking_destroy(ranking);
    return NULL;
}

void ranking_destroy(ranking *ranking)
{
    if (!ranking)
        return;
    sqlite3_finalize(ranking->insert);
    sqlite3_close(ranking->database);
    free(ranking);
}

bool ranking_add(ranking *ranking, const json_t *pair, bounded_time simulated, status *status)
{
    static const char *const alike[] = {
        "experiment", "backend",   "hardware",  "nodes",      "ranks",   "racks",
        "layout",     "placement", "seed",      "collective", "root",    "in_place",
        "dtype",      "op",        "bytes",     "fabric",     "routing", "oversubscription",
        "faults",     "machine",   "overrides", "topology",   "net",     NULL};
    if (strcmp(row_text(pair, "status"), "ok") != 0 || row_is_unproved(pair) ||
        strcmp(row_text(pair, "backend"), "nccl") == 0)
        return true;
    char *key = row_key(pair, alike);
    if (!key)
        return out_of_memory(status);
    sqlite3_stmt *insert = ranking->insert;
    sqlite3_bind_text(insert, 1, key, -1, free);
    sqlite3_bind_text(insert, 2, row_text(pair, "algo"), -1, SQLITE_TRANSIENT);
    sqlite3_bind_text(insert, 3, row_text(pair, "collective"), -1, SQLITE_TRANSIENT);
    sqlite3_bind_double(insert, 4, row_number(pair, "ranks"));
    sqlite3_bind_double(insert, 5, row_number(pair, "bytes"));
    sqlite3_bind_double(insert, 6, row_number(pair, "measured_us"));
    sqlite3_bind_double(insert, 7, simulated.us);
    sqlite3_bind_double(insert, 8, simulated.error_percent);
    sqlite3_step(insert);
    return sqlite3_reset(insert) == SQLITE_OK || schema_reject(ranking->database, status);
}

/* ---- Scoring. A case is an array of its entries. ---- */

static double measured_us(const json_t *entry)
{
    return row_number(entry, "measured_us");
}

/* Whether only the fast engine's errors keep the simulator from ordering the two. */
static bool is_undecided(const json_t *first, const json_t *second)
{
    const bounded_time a = row_time(first), b = row_time(second);
    return a.error_percent + b.error_percent > 0 && is_tie(a, b);
}

static const json_t *fastest(const json_t *entries, const char *time)
{
    const json_t *best = NULL;
    for (size_t i = 0; i < json_array_size(entries); i++)
        if (!best || row_number(json_array_get(entries, i), time) < row_number(best, time))
            best = json_array_get(entries, i);
    return best;
}

static void score_pairs(const json_t *entries, ranking_score *score)
{
    for (size_t i = 0; i < json_array_size(entries); i++) {
        for (size_t j = 0; j < json_array_size(entries); j++) {
            const json_t *first = json_array_get(entries, i), *second = json_array_get(entries, j);
            if (measured_us(first) * tie >= measured_us(second))
                continue;
            score->pairs++;
            score->pairs_right += is_clearly_faster(row_time(first), row_time(second));
            score->pairs_undecided += is_undecided(first, second);
        }
    }
}

/* The simulator picks the winner only if no algorithm that it calls a tie is slower on the
 * hardware. */
static void score_winner(const json_t *entries, ranking_score *score, FILE *file)
{
    const json_t *winner = fastest(entries, "measured_us"), *pick = fastest(entries, "time_us");
    const bool ties_with_winner = pick == winner || is_undecided(pick, winner);
    const json_t *slowest = pick;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        if (is_undecided(pick, entry) && measured_us(entry) > measured_us(slowest))
            slowest = entry;
    }
    const bool is_wrong_pick = !ties_with_winner && measured_us(pick) / measured_us(winner) > tie;
    const json_t *named = is_wrong_pick ? pick : slowest;
    const double cost = measured_us(named) / measured_us(winner);
    score->cases++;
    score->winners_right += cost <= tie;
    if (cost > tie)
        fprintf(file,
                "# At %s, for %s on %.0f ranks, %s is fastest. The simulator %s %s, which takes "
                "%.0f%% longer.\n",
                format_size((int64_t)row_number(pick, "bytes")).text, row_text(pick, "collective"),
                row_number(pick, "ranks"), row_text(winner, "algo"),
                is_wrong_pick ? "picks" : "has a tie for first place that includes",
                row_text(named, "algo"), 100 * (cost - 1));
}

static bool score_cases(sqlite3 *database, ranking_score *score, FILE *file, status *status)
{
    sqlite3_stmt *query = NULL;
    sqlite3_prepare_v2(database, select_entries, -1, &query, NULL);
    json_t *entries = json_array();
    int step = SQLITE_ERROR;
    while (query && (step = sqlite3_step(query)) == SQLITE_ROW &&
           json_array_append_new(entries, query_row(query)) == 0) {
        if (json_array_size(entries) < (size_t)row_number(json_array_get(entries, 0), "algorithms"))
            continue;
        score_pairs(entries, score);
        score_winner(entries, score, file);
        json_array_clear(entries);
    }
    const bool scored =
        step == SQLITE_DONE ||
        (step == SQLITE_ROW ? out_of_memory(status) : schema_reject(database, status));
    json_decref(entries);
    sqlite3_finalize(query);
    return scored;
}

bool ranking_print(ranking *ranking, FILE *file, status *status)
{
    ranking_score score = {0};
    if (!score_cases(ranking->database, &score, file, status))
        return false;
    if (!score.cases) {
        fputs("# Ranking: no size was measured with two named algorithms.\n", file);
        return true;
    }
    const bool has_wrong_pair = score.pairs_right + score.pairs_undecided < score.pairs;
    fprintf(file,
            "# Ranking: %s the hardware's. The simulator picks the winner in %d of %d cases, and "
            "orders %d of %d pairs alike.\n# Measured times within %.0f%% are ties.\n",
            has_wrong_pair          ? "not the same as"
            : score.pairs_undecided ? "consistent with"
                                    : "the same as",
            score.winners_right, score.cases, score.pairs_right, score.pairs, 100 * (tie - 1));
    if (score.pairs_undecided)
        fprintf(file,
                "# In %d of the pairs the simulated times are a tie, being within their errors. "
                "--tolerance 0 or --engine exact may order them.\n",
                score.pairs_undecided);
    return true;
}
