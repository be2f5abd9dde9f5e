pkg_check_modules(libraries REQUIRED IMPORTED_TARGET GLOBAL cminpack jansson sqlite3)

# Looks at git and the sources on every build, and touches version.c only when they have changed.
set(version_c ${CMAKE_CURRENT_BINARY_DIR}/version.c)
add_custom_target(tutti_version
    COMMAND ${CMAKE_COMMAND} -DVERSION=${PROJECT_VERSION} -DOUTPUT=${version_c}
            -DSIMGRID=$<$<TARGET_EXISTS:PkgConfig::simgrid>:${simgrid_VERSION}>
            -P ${CMAKE_CURRENT_SOURCE_DIR}/version.cmake
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    BYPRODUCTS ${version_c})

add_library(tutti_analysis STATIC
    experiment/casting.c experiment/command_line.c experiment/counts.c experiment/experiment.c
    experiment/fingerprint.c experiment/options.c experiment/point.c experiment/scenario.c
    experiment/script.c experiment/settings.c
    sweep/batch.c sweep/evaluator.c sweep/job_rows.c sweep/loads.c sweep/output.c
    sweep/output_jobs.c sweep/progress.c sweep/row.c sweep/share.c sweep/sketch.c sweep/sweep.c
    sweep/verdicts.c sweep/workers.c
    real/buffers.c real/census.c real/company.c real/crew.c real/launch.c real/outline.c
    real/party.c real/party_layout.c real/pattern.c real/rehearsal.c real/rig.c real/stopwatch.c
    real/team.c real/tracing.c real/trial.c real/turns.c
    store/import.c store/merge.c store/nccl_json.c store/nccl_log.c store/nccl_text.c store/query.c
    store/schema.c store/selection.c store/store.c
    calibrate/calibration.c calibrate/comparison.c calibrate/errors.c calibrate/fit.c
    calibrate/ranking.c calibrate/twins.c
    tune/advice.c tune/candidate.c tune/search.c tune/tune.c
    explain/explanation.c explain/listing.c explain/remedies.c explain/trace.c
    report/axes.c report/charts.c report/drawing.c report/gnuplot.c report/maps.c report/page.c
    report/tables.c
    ${version_c})
add_dependencies(tutti_analysis tutti_version)
target_include_directories(tutti_analysis PUBLIC .)
target_link_libraries(tutti_analysis PUBLIC tutti_sim PkgConfig::libraries)
set(report ${CMAKE_CURRENT_SOURCE_DIR}/report)
embed(tutti_analysis report_scripts
    current ${report}/current.sql points ${report}/points.sql marks ${report}/marks.sql)
