# Gives the target portafilter::portafilter.
if(NOT TARGET portafilter::portafilter)
  get_filename_component(_portafilter_root "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(portafilter::portafilter SHARED IMPORTED)
  set_target_properties(portafilter::portafilter PROPERTIES
    IMPORTED_LOCATION "${_portafilter_root}/lib/libportafilter.so.1"
    IMPORTED_SONAME "libportafilter.so.1"
    INTERFACE_INCLUDE_DIRECTORIES "${_portafilter_root}/include")
  unset(_portafilter_root)
endif()
