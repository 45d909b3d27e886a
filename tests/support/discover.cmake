# CTest runs this. It makes an entry for each test of each of `programs`, so that one test that skips
# is not hidden among those of its program that pass.
set(found FALSE)
foreach(program ${programs})
  get_filename_component(name ${program} NAME)
  string(REGEX REPLACE "^test_" "" name ${name})
  set(ENV{GRIDWAVE_TEST_LIST} 1)
  execute_process(COMMAND ${program} OUTPUT_VARIABLE listed RESULT_VARIABLE status ERROR_QUIET)
  unset(ENV{GRIDWAVE_TEST_LIST})
  if(NOT status EQUAL 0)
    add_test(${name} ${program}) # fails again, and shows why
    set(found TRUE)
    continue()
  endif()
  string(REGEX MATCHALL "[^\n]+" tests "${listed}")
  foreach(test ${tests})
    add_test(${name}.${test} ${program})
    set_tests_properties(${name}.${test} PROPERTIES ENVIRONMENT GRIDWAVE_TEST_FILTER=${test}
                         SKIP_RETURN_CODE 77)
    if(test MATCHES "^a_full_gpu") # it takes all the memory for a moment
      set_tests_properties(${name}.${test} PROPERTIES RUN_SERIAL ON)
    endif()
    set(found TRUE)
  endforeach()
endforeach()
if(NOT found)
  message(FATAL_ERROR "GRIDWAVE_TEST_FILTER is \"$ENV{GRIDWAVE_TEST_FILTER}\", which matches no test")
endif()
