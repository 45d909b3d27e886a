# The file library. NPY, raw, PNM, MRC, SEG-Y and number tables need nothing else; a format that
# does is an option, on when its library is found.

add_library(gridwave_io_objects OBJECT
            axes.c block.c bytes.c crop.c feed.c formats.c mapping.c metadata.c notes.c npy.c
            output.c parts.c picture.c pnm.c raw.c read.c sink.c source.c text.c write.c
            mrc/mrc.c mrc/warp.c mrc/write.c
            segy/segy.c segy/warp.c segy/write.c
            table/brackets.c table/columns.c table/number.c table/rows.c table/table.c table/text.c
            table/units.c
            ../platform/files.c ../platform/libraries.c ../platform/pages.c ../platform/paths.c
            ../platform/text.c)
target_include_directories(gridwave_io_objects PRIVATE ${PROJECT_SOURCE_DIR}/include ..)
target_compile_definitions(gridwave_io_objects PRIVATE _GNU_SOURCE)
set(dependencies m ${CMAKE_DL_LIBS})
if(WIN32) # or zlib's offsets are 32 bits
  target_compile_definitions(gridwave_io_objects PRIVATE _LARGEFILE64_SOURCE _LFS64_LARGEFILE=1)
endif()

# add_format(NAME FOUND variable PACKAGE debian-name [SOURCES ...] [LIBRARIES ...] [INCLUDES ...])
function(add_format name)
  cmake_parse_arguments(format "" "FOUND;PACKAGE" "SOURCES;LIBRARIES;INCLUDES" ${ARGN})
  set(GRIDWAVE_${name} AUTO CACHE STRING "${name} files: ON, OFF or AUTO (if the library is found)")
  set(built 0)
  if(GRIDWAVE_${name} AND ${format_FOUND})
    set(built 1)
    target_sources(gridwave_io_objects PRIVATE ${format_SOURCES})
    target_include_directories(gridwave_io_objects SYSTEM PRIVATE ${format_INCLUDES})
    set(dependencies ${dependencies} ${format_LIBRARIES} PARENT_SCOPE)
  elseif(GRIDWAVE_${name} STREQUAL "AUTO")
    message(STATUS "${name} files are left out: they need ${format_PACKAGE}")
  elseif(GRIDWAVE_${name})
    message(FATAL_ERROR "GRIDWAVE_${name} needs ${format_PACKAGE}")
  endif()
  target_compile_definitions(gridwave_io_objects PRIVATE GW_WITH_${name}=${built})
endfunction()

find_package(ZLIB QUIET)
add_format(GZIP FOUND ZLIB_FOUND PACKAGE zlib1g-dev
           LIBRARIES ${ZLIB_LIBRARIES} INCLUDES ${ZLIB_INCLUDE_DIRS})

find_package(TIFF 4.1 QUIET)
find_package(EXPAT QUIET)
if(TIFF_FOUND AND EXPAT_FOUND)
  set(tiff_usable TRUE)
endif()
add_format(TIFF FOUND tiff_usable PACKAGE "libtiff-dev and libexpat1-dev"
           SOURCES tiff/describe.c tiff/files.c tiff/geotiff.c tiff/interpret.c tiff/ome.c
                   tiff/page.c tiff/series.c tiff/tags.c tiff/tiff.c tiff/write.c tiff/xml.c
           LIBRARIES ${TIFF_LIBRARIES} ${EXPAT_LIBRARIES}
           INCLUDES ${TIFF_INCLUDE_DIRS} ${EXPAT_INCLUDE_DIRS})

find_package(PNG 1.6.32 QUIET)
add_format(PNG FOUND PNG_FOUND PACKAGE libpng-dev SOURCES png.c
           LIBRARIES ${PNG_LIBRARIES} INCLUDES ${PNG_INCLUDE_DIRS})

find_package(JPEG QUIET)
add_format(JPEG FOUND JPEG_FOUND PACKAGE libjpeg-dev SOURCES jpeg.c
           LIBRARIES ${JPEG_LIBRARIES} INCLUDES ${JPEG_INCLUDE_DIRS})

# Only the header: the library is loaded when a FITS file is first read.
find_path(CFITSIO_INCLUDE_DIR fitsio.h PATH_SUFFIXES cfitsio)
add_format(FITS FOUND CFITSIO_INCLUDE_DIR PACKAGE libcfitsio-dev
           SOURCES fits/fits.c fits/cards.c fits/header.c fits/warp.c
           INCLUDES ${CFITSIO_INCLUDE_DIR})

# The same for libhdf5. A package that brings its own copy gives that name here.
find_path(HDF5_INCLUDE_DIR hdf5.h PATH_SUFFIXES hdf5/serial)
find_library(HDF5_LIBRARY NAMES hdf5_serial hdf5)
find_path(DEFLATE_INCLUDE_DIR libdeflate.h)
find_library(DEFLATE_LIBRARY deflate)
set(GRIDWAVE_HDF5_SONAME "" CACHE STRING "The name to load libhdf5 by (default: the found one's)")
if(HDF5_INCLUDE_DIR AND HDF5_LIBRARY AND DEFLATE_INCLUDE_DIR AND DEFLATE_LIBRARY)
  set(hdf5_found TRUE)
  # libhdf5.so.103 serves for any libhdf5.so.103.x.y.
  file(REAL_PATH ${HDF5_LIBRARY} hdf5_name)
  get_filename_component(hdf5_name ${hdf5_name} NAME)
  string(REGEX REPLACE "(\\.so\\.[0-9]+).*" "\\1" hdf5_name ${hdf5_name})
  string(REPLACE .dll.a .dll hdf5_name ${hdf5_name})
  if(GRIDWAVE_HDF5_SONAME)
    set(hdf5_name ${GRIDWAVE_HDF5_SONAME})
  endif()
  set_source_files_properties(hdf5/library.c PROPERTIES
                              COMPILE_DEFINITIONS GW_HDF5_SONAME="${hdf5_name}")
endif()
add_format(HDF5 FOUND hdf5_found PACKAGE "libhdf5-dev and libdeflate-dev"
           SOURCES hdf5/attributes.c hdf5/chunks.c hdf5/datasets.c hdf5/filters.c hdf5/hdf5.c
                   hdf5/library.c hdf5/write.c
           LIBRARIES ${DEFLATE_LIBRARY} Threads::Threads
           INCLUDES ${HDF5_INCLUDE_DIR} ${DEFLATE_INCLUDE_DIR})

find_path(NIFTI_INCLUDE_DIR nifti2_io.h PATH_SUFFIXES nifti)
find_library(NIFTI_LIBRARY nifti2)
if(NIFTI_INCLUDE_DIR AND NIFTI_LIBRARY)
  set(nifti_found TRUE)
endif()
if(NIFTI_LIBRARY MATCHES "\\.a$") # which does not bring its own libraries
  find_library(ZNZ_LIBRARY znz REQUIRED)
  set(nifti_needs ${ZNZ_LIBRARY} ${ZLIB_LIBRARIES})
endif()
add_format(NIFTI FOUND nifti_found PACKAGE libnifti2-dev SOURCES nifti/nifti.c nifti/warp.c
           LIBRARIES ${NIFTI_LIBRARY} ${nifti_needs} INCLUDES ${NIFTI_INCLUDE_DIR})

add_library(gridwave_io SHARED $<TARGET_OBJECTS:gridwave_io_objects>)
add_library(gridwave_io_static STATIC $<TARGET_OBJECTS:gridwave_io_objects>)
set_target_properties(gridwave_io PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0
                      INSTALL_RPATH $ORIGIN)
set_target_properties(gridwave_io gridwave_io_static PROPERTIES OUTPUT_NAME gridwave_io)
target_link_options(gridwave_io PRIVATE LINKER:--no-undefined)
target_link_libraries(gridwave_io PUBLIC gridwave PRIVATE ${dependencies})
target_link_libraries(gridwave_io_static PUBLIC gridwave_linked PRIVATE ${dependencies})
