# A script for `cmake -P`. It fills each {{NAME}} of page.html with that file, and writes what comes before
# and after {{data}} to OUTPUT, as two C arrays.

set(folder ${ROOT}/orchestrator/monitor/page)
file(READ ${folder}/page.html page)

string(REGEX MATCHALL "{{[a-z_]+\\.[a-z]+}}" marks "${page}")
foreach(mark ${marks})
  string(REGEX REPLACE "[{}]" "" name ${mark})
  file(READ ${folder}/${name} part)
  string(REPLACE ${mark} "${part}" page "${page}")
endforeach()

file(READ ${ROOT}/docs/metrics.md manual)
string(FIND "${manual}" "\n## Every metric" start)
string(SUBSTRING "${manual}" ${start} -1 meanings)
string(REPLACE "{{meanings}}" "${meanings}" page "${page}")

file(READ ${CHART_JS} library) # which begins with its licence's notice
string(REPLACE "{{library}}" "${library}" page "${page}")

function(append_array name text)
  string(HEX "${text}" digits)
  string(REGEX REPLACE "(..)" "'\\\\x\\1'," bytes "${digits}")
  file(APPEND ${OUTPUT} "const char ${name}[] = {${bytes}0};\n")
endfunction()

string(FIND "${page}" "{{data}}" at)
string(SUBSTRING "${page}" 0 ${at} head)
string(REPLACE "${head}{{data}}" "" tail "${page}")
file(WRITE ${OUTPUT} "")
append_array(page_head "${head}")
append_array(page_tail "${tail}")
