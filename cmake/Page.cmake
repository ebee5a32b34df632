# The run's page is compiled into the program. It takes each metric's meaning from the manual.

file(GLOB page_parts CONFIGURE_DEPENDS orchestrator/monitor/page/*)
add_custom_command(
  OUTPUT page_parts.c
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DCHART_JS=${CHART_JS} -DOUTPUT=page_parts.c -P
          ${PROJECT_SOURCE_DIR}/cmake/EmbedPage.cmake
  DEPENDS ${page_parts} ${CHART_JS} docs/metrics.md cmake/EmbedPage.cmake
  COMMENT "Embedding the page")
target_sources(baton_orchestrator PRIVATE ${PROJECT_BINARY_DIR}/page_parts.c)
