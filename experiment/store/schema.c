/* The store's migrations, and the check that a database is a store that this Tutti can use. */
#include "schema.h"

#include "numbers.h"
#include "query.h"
#include "results/columns.h"
#include "results/row.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum { APPLICATION_ID = 0x54757474 }; /* "Tutt" */

/* A store of version N has had the first N migrations. A released one never changes, and each has a
 * fixture in tests/data. People and scripts read the view, which leaves the tables free to change.
 */
static const char *const migrations[] = {
    ("CREATE TABLE points (\n"
     "  id INTEGER PRIMARY KEY,\n"
     "  created TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ', 'now')),\n"
     "  experiment TEXT NOT NULL, backend TEXT NOT NULL, machine TEXT,\n"
     "  nodes INTEGER, gpus_per_node INTEGER, ranks INTEGER, racks INTEGER,\n"
     "  nodes_per_rack INTEGER, layout TEXT, topology TEXT,\n"
     "  fabric TEXT, placement TEXT, routing TEXT, oversubscription REAL, seed INTEGER,\n"
     "  overrides TEXT, net TEXT,\n"
     "  collective TEXT NOT NULL, root INTEGER, in_place INTEGER, registered INTEGER,\n"
     "  algo TEXT, chosen_by TEXT, params TEXT, proto TEXT, dtype TEXT, op TEXT,\n"
     "  bytes INTEGER NOT NULL, count INTEGER, chunk_bytes INTEGER, channels INTEGER,\n"
     "  iters INTEGER,\n"
     "  time_us REAL, time_min_us REAL, time_median_us REAL, time_max_us REAL,\n"
     "  algbw_gbs REAL, busbw_gbs REAL, bound_us REAL, cross_rack_bytes INTEGER,\n"
     "  engine TEXT, wrong INTEGER, status TEXT NOT NULL, detail TEXT,\n"
     "  hosts TEXT, hardware TEXT, gpus INTEGER, driver TEXT, nics TEXT,\n"
     "  machine_parameters TEXT, command TEXT, version TEXT NOT NULL\n"
     ");\n"
     "CREATE VIEW results AS SELECT * FROM points;\n"),

    ("ALTER TABLE points ADD COLUMN fingerprint TEXT;\n"
     "CREATE UNIQUE INDEX known_points ON points (experiment, fingerprint);\n"),

    ("ALTER TABLE points ADD COLUMN faults TEXT;\n"
     "ALTER TABLE points ADD COLUMN job TEXT;\n"
     "ALTER TABLE points ADD COLUMN operation TEXT;\n"
     "ALTER TABLE points ADD COLUMN communicator TEXT;\n"
     "ALTER TABLE points ADD COLUMN calls INTEGER;\n"
     "ALTER TABLE points ADD COLUMN exposed_us REAL;\n"
     "ALTER TABLE points ADD COLUMN alone_us REAL;\n"
     "ALTER TABLE points ADD COLUMN slowdown REAL;\n"
     "CREATE TABLE recalls (id INTEGER PRIMARY KEY, recency REAL NOT NULL);\n"
     "CREATE TABLE loads (fingerprint TEXT PRIMARY KEY, map TEXT NOT NULL);\n"
     "CREATE VIEW link_loads AS SELECT points.id, experiment, node.value AS node,\n"
     "  json_extract(link.value, '$[0]') AS kind, json_extract(link.value, '$[1]') AS source,\n"
     "  json_extract(link.value, '$[2]') AS target, json_extract(link.value, '$[3]') AS cable,\n"
     "  json_extract(link.value, '$[4]') AS bytes, json_extract(link.value, '$[5]') AS busy_us,\n"
     "  json_extract(link.value, '$[5]') / whole.value AS utilisation\n"
     "FROM points JOIN loads USING (fingerprint) CROSS JOIN json_each(map, '$.time_us') AS whole\n"
     "  CROSS JOIN json_each(map, '$.groups') AS alike,\n"
     "  json_each(alike.value, '$[0]') AS node, json_each(alike.value, '$[1]') AS link;\n"),

    /* Until this version no plugin or schedule was proved before use. The names are those of the
     * algorithms that were then built in. A step's row names no algorithm, but its operations do.
     * The fast engine gave no error, so that of its rows stays unknown.
     */
    ("ALTER TABLE points ADD COLUMN proof TEXT;\n"
     "UPDATE points SET proof = 'unproved' WHERE backend <> 'nccl' AND algo NOT IN (\n"
     "  'halving_doubling', 'hierarchical', 'nvls', 'nvls_tree', 'one_shot', 'pairwise', 'pat',\n"
     "  'rack_nvls_tree', 'rack_ring', 'rack_tree', 'ring', 'tree', 'two_shot');\n"
     "UPDATE points SET proof = 'unproved' WHERE collective = 'step' AND (experiment, command, "
     "job)\n"
     "  IN (SELECT experiment, command, job FROM points WHERE proof = 'unproved');\n"
     "ALTER TABLE points ADD COLUMN error_percent REAL;\n"
     "UPDATE points SET error_percent = 0\n"
     "  WHERE backend = 'sim' AND engine = 'exact' AND time_us IS NOT NULL;\n"
     "ALTER TABLE points ADD COLUMN model TEXT;\n"
     "ALTER TABLE points ADD COLUMN compute_us REAL;\n"
     "ALTER TABLE points ADD COLUMN bubble_us REAL;\n"
     "ALTER TABLE points ADD COLUMN tokens_per_s REAL;\n"
     "ALTER TABLE points ADD COLUMN mfu REAL;\n"
     "ALTER TABLE points ADD COLUMN memory_bytes INTEGER;\n"
     "ALTER TABLE points ADD COLUMN optimum_us REAL;\n"
     "ALTER TABLE points ADD COLUMN optimum_cut TEXT;\n"
     "ALTER TABLE points ADD COLUMN switches INTEGER;\n"
     "ALTER TABLE points ADD COLUMN cables INTEGER;\n"
     "ALTER TABLE points ADD COLUMN network_nics INTEGER;\n"
     "ALTER TABLE points ADD COLUMN fits_memory INTEGER;\n"),
};

static const char not_a_database[] = "not a Tutti store, nor any SQLite database; it is untouched";

typedef struct identity {
    int application, version, objects;
} identity;

static bool read_identity(sqlite3 *database, identity *identity)
{
    sqlite3_stmt *query = NULL;
    sqlite3_prepare_v2(database,
                       "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master) "
                       "FROM pragma_application_id, pragma_user_version",
                       -1, &query, NULL);
    const bool read = query && sqlite3_step(query) == SQLITE_ROW;
    if (read)
        *identity = (struct identity){sqlite3_column_int(query, 0), sqlite3_column_int(query, 1),
                                      sqlite3_column_int(query, 2)};
    sqlite3_finalize(query);
    return read;
}

static bool migrate(sqlite3 *database, int version)
{
    for (int i = version; i < COUNT_OF(migrations); i++)
        if (!execute(database, migrations[i]))
            return false;
    char stamp[96];
    sqlite3_snprintf(sizeof stamp, stamp, "PRAGMA application_id = %d; PRAGMA user_version = %d;",
                     APPLICATION_ID, COUNT_OF(migrations));
    return version == COUNT_OF(migrations) || execute(database, stamp);
}

/* Of a quota, a size limit or a full disk met while flushing, SQLite says only "disk I/O error". */
const char *database_error(sqlite3 *database)
{
    static _Thread_local char text[256];
    const int error = sqlite3_system_errno(database);
    if (sqlite3_errcode(database) != SQLITE_IOERR)
        return sqlite3_errmsg(database);
    snprintf(text, sizeof text, "%s: %s", sqlite3_errmsg(database),
             error ? strerror(error) : "the disk or a quota may be full");
    return text;
}

bool schema_reject(sqlite3 *database, status *status)
{
    if (sqlite3_errcode(database) == SQLITE_NOTADB)
        return reject(status, "%s", not_a_database);
    if (sqlite3_errcode(database) == SQLITE_FULL || sqlite3_errcode(database) == SQLITE_IOERR)
        return fail(status, "%s", database_error(database));
    return reject(status, "%s", database_error(database));
}

static bool check_columns(sqlite3 *database, status *status)
{
    json_t *found =
        query_rows(database, "SELECT name, type FROM pragma_table_info('points')", NULL, status);
    bool has_all = found;
    for (const column_definition *column = result_columns; has_all && column->name; column++) {
        const char *type = "";
        for (size_t i = 0; i < json_array_size(found); i++)
            if (strcmp(row_text(json_array_get(found, i), "name"), column->name) == 0)
                type = row_text(json_array_get(found, i), "type");
        has_all =
            strcmp(type, column->sql_type) == 0 ||
            reject(status, "the store's table 'points' lacks its %s column '%s'; it is untouched",
                   column->sql_type, column->name);
    }
    json_decref(found);
    return has_all;
}

/* Holds the write lock throughout, so that two processes cannot both migrate the store. */
bool schema_adopt(sqlite3 *database, status *status)
{
    identity found;
    /* SQLite takes a file of one byte for an empty one. */
    struct stat file;
    if (stat(sqlite3_db_filename(database, "main"), &file) == 0 && file.st_size == 1)
        return reject(status, "%s", not_a_database);
    if (sqlite3_db_readonly(database, "main") == 1)
        return reject(status, "the file is read-only");
    if (!execute(database, "BEGIN IMMEDIATE") || !read_identity(database, &found))
        return schema_reject(database, status);

    const bool is_empty = found.application == 0 && found.version == 0 && found.objects == 0;
    if (!is_empty && found.application != APPLICATION_ID)
        return reject(status, "not a Tutti store, but another program's database; it is untouched");
    if (found.version < 0 || found.version > COUNT_OF(migrations))
        return reject(
            status,
            "the store has schema version %d, and this Tutti knows only up to %d; it is untouched",
            found.version, COUNT_OF(migrations));
    return (migrate(database, found.version) || schema_reject(database, status)) &&
           check_columns(database, status);
}
