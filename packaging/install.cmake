# What a wheel holds beside the Python sources. The extension and the tool share one copy of the
# library, most of which is GPU code.
set(GRIDWAVE_BUNDLE "" CACHE PATH "A folder of further files for the package, such as licences")

set(programs gridwave gridwave_python)
if(GRIDWAVE_TOOL)
  list(APPEND programs gridwave_tool)
endif()
set_target_properties(${programs} PROPERTIES INSTALL_RPATH $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>)
install(TARGETS ${programs} LIBRARY DESTINATION gridwave COMPONENT python
        RUNTIME DESTINATION gridwave COMPONENT python)
install(FILES python/gridwave_command.py DESTINATION . COMPONENT python)
if(GRIDWAVE_BUNDLE)
  install(DIRECTORY ${GRIDWAVE_BUNDLE}/ DESTINATION gridwave COMPONENT python)
endif()
add_custom_target(gridwave_wheel DEPENDS ${programs})
