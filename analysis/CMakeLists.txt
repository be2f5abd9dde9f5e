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
    advice.c batch.c buffers.c calibration.c candidate.c casting.c census.c command_line.c company.c
    comparison.c counts.c crew.c errors.c evaluator.c experiment.c explanation.c fingerprint.c fit.c
    import.c job_rows.c launch.c listing.c loads.c merge.c nccl_json.c nccl_log.c nccl_text.c
    options.c outline.c output.c output_jobs.c party.c party_layout.c pattern.c point.c progress.c
    query.c ranking.c rehearsal.c remedies.c rig.c row.c scenario.c schema.c script.c search.c
    selection.c settings.c share.c sketch.c stopwatch.c store.c sweep.c team.c trace.c tracing.c
    trial.c tune.c twins.c verdicts.c workers.c report/axes.c report/charts.c report/drawing.c
    report/gnuplot.c report/maps.c report/page.c report/tables.c ${version_c})
add_dependencies(tutti_analysis tutti_version)
target_include_directories(tutti_analysis PUBLIC .)
target_link_libraries(tutti_analysis PUBLIC tutti_sim PkgConfig::libraries)
set(report ${CMAKE_CURRENT_SOURCE_DIR}/report)
embed(tutti_analysis report_scripts
    current ${report}/current.sql points ${report}/points.sql marks ${report}/marks.sql)
